//! Finding the conversation that `resume` names, and adding a turn to it.
//!
//! The records of a conversation form a chain: each names the spawn that came next. A follow-up
//! always joins at the end, under the ledger's lock. So only one turn runs at a time, and each knows
//! what the conversation had cost before it, whichever of the ids the caller gave.

use std::path::Path;

use crate::error::{CallError, ErrorKind, Retry};
use crate::spawn::request::{Isolation, SpawnRequest};
use crate::spawn::store::{
    self, CostSource, SavedConversation, SpawnRecord, SpawnState, SpawnStore, Turn,
};

/// The store keeps no more records than this, so a longer chain is a loop.
const MAX_TURNS: usize = 1_000;

/// The conversation that a spawn continues.
pub struct Resumed {
    /// The id that the caller gave.
    pub spawn_id: String,
    /// The turn with that id.
    pub turn: Turn,
    /// The conversation as its last turn left it.
    pub conversation: SavedConversation,
    pub worktree_id: Option<String>,
    last_spawn_id: String,
    later_run_id: Option<String>,
}

/// Where the chain of a spawn's record leads.
struct ChainEnd {
    last: SpawnRecord,
    /// The worktree that the conversation is in.
    worktree_id: Option<String>,
    /// The last of the later spawns whose agent ran. One that failed before that added no turn.
    later_run_id: Option<String>,
}

impl Resumed {
    /// The conversation that `request` resumes, if it resumes one. The arguments that `request`
    /// leaves out are set to those of the spawn that it names.
    pub fn find(
        request: &mut SpawnRequest,
        client: Option<&str>,
        root: &Path,
        store: &SpawnStore<'_>,
    ) -> Result<Option<Self>, CallError> {
        let Some(spawn_id) = request.resume.clone() else { return Ok(None) };
        let named = match store.load(&spawn_id) {
            Some(record) if Some(record.client.as_str()) == client => record,
            _ => return Err(store::not_found(&spawn_id)),
        };
        let ChainEnd { last, worktree_id, later_run_id } = follow_chain(named.clone(), store)?;
        let (Some(turn), Some(last_turn)) = (named.turn, last.turn) else {
            return Err(refuse(
                &spawn_id,
                "it was never admitted, or an older version of skillgate made it",
            ));
        };
        let Some(conversation) = last_turn.conversation else {
            let reason = format!("its runner `{}` reported no conversation", turn.runner);
            return Err(refuse(&spawn_id, &reason));
        };
        // The conversation is about the files of that folder, and runners look for it by the folder.
        if worktree_id.is_none()
            && Path::new(&last_turn.root) != Path::new(&*root.to_string_lossy())
        {
            let reason = format!("it ran in another checkout, {}", last_turn.root);
            return Err(refuse(&spawn_id, &reason));
        }

        request.agent_name = request.agent_name.take().or_else(|| turn.agent_name.clone());
        request.access = request.access.or(turn.access);
        request.model = request.model.take().or_else(|| turn.model.clone());
        if worktree_id.is_some() {
            request.isolation = Some(Isolation::Worktree);
        }
        let last_spawn_id = last.spawn_id;
        Ok(Some(Self { spawn_id, turn, conversation, worktree_id, last_spawn_id, later_run_id }))
    }

    pub fn check_runner(&self, runner: &str) -> Result<(), CallError> {
        if runner == self.turn.runner {
            return Ok(());
        }
        let reason = format!("only its own runner, `{}`, has its conversation", self.turn.runner);
        Err(refuse(&self.spawn_id, &reason))
    }

    /// Says so if the agent remembers more than the turns up to the one that the caller named.
    pub fn warning(&self) -> Option<String> {
        let later_run_id = self.later_run_id.as_ref()?;
        Some(format!(
            "the conversation had gone on since {}, so this follows its last turn, {later_run_id}",
            self.spawn_id
        ))
    }

    /// The record of the last turn, unless another has been added since [`Self::find`]. Call this
    /// and [`link`] under one hold of the ledger's lock.
    pub fn last_record(&self, store: &SpawnStore<'_>) -> Result<SpawnRecord, CallError> {
        let Some(record) = store.load(&self.last_spawn_id) else {
            return Err(store::not_found(&self.last_spawn_id));
        };
        match next_spawn_id(&record) {
            Some(next) => Err(busy(next)),
            None => Ok(record),
        }
    }
}

/// Makes the spawn `next` the turn after `last`.
pub fn link(mut last: SpawnRecord, next: &str, store: &SpawnStore<'_>) -> Result<(), CallError> {
    if let Some(turn) = &mut last.turn {
        turn.next_spawn_id = Some(next.to_owned());
    }
    store.save(&last).map_err(|error| {
        let hint = format!("The record of the spawn {} can't be saved: {error}", last.spawn_id);
        CallError::new(ErrorKind::Internal, hint)
    })
}

/// The end of the chain that `record` is in, if that spawn has finished.
fn follow_chain(mut record: SpawnRecord, store: &SpawnStore<'_>) -> Result<ChainEnd, CallError> {
    let mut worktree_id = record.worktree_id.clone();
    let mut later_run_id = None;
    let named_id = record.spawn_id.clone();
    for _ in 0..MAX_TURNS {
        let Some(next) = next_spawn_id(&record) else {
            // A spawn that is being settled has its result already, and saves its record once more.
            if record.state == SpawnState::Running || store.is_claimed(&record.spawn_id) {
                return Err(busy(&record.spawn_id));
            }
            return Ok(ChainEnd { last: record, worktree_id, later_run_id });
        };
        let Some(next) = store.load(next) else { break };
        // Gemini CLI can't take a conversation to another folder. A failed try mustn't leave it there.
        if next.cost.source != CostSource::None {
            worktree_id.clone_from(&next.worktree_id);
            later_run_id = Some(next.spawn_id.clone());
        }
        record = next;
    }
    Err(refuse(&named_id, "the record of a later turn is gone, and with it the cost so far"))
}

fn next_spawn_id(record: &SpawnRecord) -> Option<&str> {
    record.turn.as_ref()?.next_spawn_id.as_deref()
}

fn refuse(spawn_id: &str, reason: &str) -> CallError {
    let hint = format!(
        "The spawn {spawn_id} can't be resumed: {reason}. Spawn a new agent, with what it must know in the prompt."
    );
    CallError::new(ErrorKind::NotResumable, hint)
}

fn busy(spawn_id: &str) -> CallError {
    let hint = format!(
        "A conversation has one turn at a time, and the spawn {spawn_id} has this one. Wait for it with get_spawn, then call again."
    );
    CallError::new(ErrorKind::NotResumable, hint).retry(Retry::AfterWait(None))
}

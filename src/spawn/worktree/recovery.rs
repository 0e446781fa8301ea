//! Committing the work that a spawn left in its worktree, because its server died or was stopped,
//! or the commit failed.

use std::time::Duration;

use super::close::{self, Closed};
use super::steps::{StepContext, Steps};
use crate::spawn::context::{LedgerWriter, SpawnContext};
use crate::spawn::store::WorktreeLock;

/// Longer than the agent of a killed server has to clear up.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Recovery {
    spawn_id: String,
    /// The monotonic time at which it gives up waiting for the spawn's claim.
    deadline: Duration,
    steps: Steps<Closed>,
    /// The result of the steps, until it is in the spawn's record.
    closed: Option<Closed>,
    writer: LedgerWriter,
    lock: Option<WorktreeLock>,
}

impl Recovery {
    /// Takes over the worktree `id`, if it is unfinished and no process is in charge of it.
    pub fn start(id: &str, context: &SpawnContext<'_>) -> Option<Self> {
        let step_context = StepContext::new(context);
        let lock = step_context.worktrees.try_lock(id).ok()??;
        let record = match step_context.worktrees.load(id) {
            Ok(Some(record)) if lock.was_unfinished => record,
            Ok(_) => {
                lock.finish();
                return None;
            }
            Err(error) => {
                tracing::warn!("the work in worktree {id} can't be recovered: {error}");
                return None;
            }
        };
        context.poller.wake_now();
        Some(Self {
            spawn_id: record.spawn_id.clone(),
            deadline: context.now().monotonic + CLAIM_TIMEOUT,
            steps: Steps::new(close::close(record, step_context)),
            closed: None,
            writer: LedgerWriter::default(),
            lock: Some(lock),
        })
    }

    /// Returns true once it is done.
    pub fn advance(&mut self, context: &SpawnContext<'_>) -> bool {
        // The agent of a server that was killed has a moment to save its work. A server that lives
        // keeps its claim while it can't save the spawn's record.
        if context.store().is_claimed(&self.spawn_id) {
            context.wake_to_retry_lock();
            return context.now().monotonic >= self.deadline;
        }
        if self.closed.is_none() {
            self.closed = self.steps.advance();
        }
        let Some(closed) = &self.closed else { return false };
        let update_record = || {
            let Some(mut record) = context.store().load(&self.spawn_id) else { return true };
            closed.add_to(&mut record);
            context.store().save_or_warn(&record)
        };
        // A follow-up changes the same record, under the ledger's lock.
        let is_saved = match self.writer.try_update(context, |_| Ok(update_record())) {
            Ok(Some(is_saved)) => is_saved,
            Ok(None) => return false,
            // Without the ledger no follow-up is admitted.
            Err(_) => update_record(),
        };
        if let Some(lock) = self.lock.take()
            && closed.is_finished
            && is_saved
        {
            lock.finish();
        }
        true
    }
}

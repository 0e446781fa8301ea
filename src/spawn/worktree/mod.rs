//! `isolation: worktree`: an agent works in a Git worktree of its own, and its changes end up on a
//! branch.
//!
//! `create` makes the worktree, `commit` puts what the agent did on the branch, and `close` reports
//! that and removes the worktree. A spawn has a [`SpawnWorktree`] for these steps, and [`recover`]
//! takes the last two for one whose server didn't get to them.
//!
//! `filters` and `history` pick the files and the agent's own commits that must stay off the
//! branch, and `leftovers` removes what an interrupted `git` has left.

mod close;
mod commit;
mod create;
mod filters;
mod git;
mod history;
mod leftovers;

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use self::close::Closed;
pub use self::create::check_repository;
use self::create::{ReadyWorktree, WorktreeRequest};
use super::admission::SpawnSpec;
use super::context::{LedgerWriter, SpawnContext};
use super::executor::{Task, until};
use super::store::{WorktreeLock, WorktreeStore};
use crate::error::CallError;
use crate::platform::clock::Clock;
use crate::platform::env::Environment;
use crate::platform::poll::Poller;
use crate::util::text;

/// Longer than the agent of a killed server has to clear up.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);

/// The worktree of one spawn of this process, from before its agent starts until after it ends.
pub struct SpawnWorktree {
    id: String,
    spawn_id: String,
    root: PathBuf,
    commit_message: String,
    context: StepContext,
    lock: Option<WorktreeLock>,
    /// It is kept here so that it can be wound up if [`Self::open`] is dropped.
    opening: Option<Pin<Box<dyn Future<Output = io::Result<ReadyWorktree>>>>>,
}

impl SpawnWorktree {
    /// `None` for a spawn that works in the user's checkout.
    pub fn for_spawn(spec: &SpawnSpec, context: &SpawnContext<'_>) -> Option<Self> {
        let (spawn_id, subject) = (&spec.spawn_id, spec.request.one_line_description());
        let subject = text::escape_controls(&subject);
        Some(Self {
            id: spec.worktree_id()?.to_owned(),
            spawn_id: spawn_id.clone(),
            root: spec.root.clone(),
            commit_message: format!("{subject}\n\nSkillgate-Spawn: {spawn_id}"),
            context: StepContext::new(context),
            lock: None,
            opening: None,
        })
    }

    /// Makes the worktree ready. Call [`Self::close`] even if this fails, or is dropped halfway.
    pub async fn open(&mut self) -> Result<ReadyWorktree, CallError> {
        // The changes of the spawn that this one resumes may still be being committed.
        let try_lock = || self.context.worktrees.try_lock(&self.id).transpose();
        let lock = self.context.retry_for(TIMEOUT, try_lock).await;
        let lock =
            lock.unwrap_or_else(|| Err(io::Error::other("another process is using the worktree")));
        let lock = self.lock.insert(lock.map_err(|error| create::refusal(&error))?);
        let request = WorktreeRequest {
            id: self.id.clone(),
            spawn_id: self.spawn_id.clone(),
            root: self.root.clone(),
            commit_message: self.commit_message.clone(),
            is_unfinished: lock.was_unfinished,
        };
        let opening = self.opening.insert(Box::pin(create::open(request, self.context.clone())));
        let opened = opening.await;
        self.opening = None;
        opened.map_err(|error| create::refusal(&error))
    }

    /// Commits the agent's changes, or clears away what an `open` that didn't succeed has made.
    /// Returns `None` if this spawn never touched the worktree.
    pub async fn close(mut self) -> Option<Closed> {
        if let Some(opening) = self.opening {
            self.context.is_cancelled.set(true);
            drop(opening.await);
            self.context.is_cancelled = Rc::default();
        }
        let lock = self.lock?;
        let Some(record) = self.context.worktrees.unfinished(&self.id, &self.spawn_id) else {
            if !lock.was_unfinished {
                lock.finish();
            }
            return None;
        };
        Some(close::close(record, lock, self.context).await)
    }
}

/// Commits the work that a spawn left in the worktree `id`, because its server died or was stopped,
/// or the commit failed. Returns `None` if there is none, or a process is in charge of it.
pub fn recover(id: &str, context: &SpawnContext<'_>) -> Option<Task> {
    let steps = StepContext::new(context);
    let lock = steps.worktrees.try_lock(id).ok()??;
    let worktree = match steps.worktrees.load(id) {
        Ok(Some(worktree)) if lock.was_unfinished => worktree,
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
    let state_dir = context.project.state_dir.clone();
    Some(Task::new(|server| async move {
        let spawn_id = worktree.spawn_id.clone();
        // The agent of a server that was killed has a moment to save its work. A server that lives
        // keeps its claim while it can't save the spawn's record.
        let store = super::SpawnStore::new(&state_dir);
        let is_free = || (!store.is_claimed(&spawn_id)).then_some(());
        let Some(()) = steps.retry_for(CLAIM_TIMEOUT, is_free).await else { return };

        let mut closed = Some(close::close(worktree, lock, steps).await);
        let mut writer = LedgerWriter::default();
        let save = move |context: &mut SpawnContext<'_>| {
            let update_record = || {
                let Some(mut record) = context.store().load(&spawn_id) else { return true };
                if let Some(closed) = &closed {
                    closed.add_to(&mut record);
                }
                context.store().save_or_warn(&record)
            };
            // A follow-up changes the same record, under the ledger's lock. Without the ledger, no
            // follow-up is admitted.
            let updated = writer.try_update(context, |_| Ok(update_record()));
            let is_saved = updated.unwrap_or_else(|_| Some(update_record()))?;
            closed.take().map(|closed| closed.release(is_saved))
        };
        server.until(save).await;
    }))
}

/// The limit for one `git`, and for a wait for a lock. A large checkout takes minutes.
pub const TIMEOUT: Duration = Duration::from_secs(300);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// What the `git` commands for one worktree share. Unlike a [`SpawnContext`], it can be kept from one
/// turn of the loop to the next.
#[derive(Clone)]
pub struct StepContext {
    pub worktrees: WorktreeStore,
    pub environment: Environment,
    pub poller: Poller,
    pub clock: Clock,
    /// The locks that are held until this is dropped and each `git` that it started has ended.
    pub locks: Vec<Rc<File>>,
    /// Once this is set, the steps start no more `git` and wait for no lock, but fail.
    pub is_cancelled: Rc<Cell<bool>>,
}

impl StepContext {
    pub fn new(context: &SpawnContext<'_>) -> Self {
        Self {
            worktrees: WorktreeStore::new(&context.project.state_dir),
            environment: context.environment.clone(),
            poller: context.poller.clone(),
            clock: context.clock,
            locks: Vec::new(),
            is_cancelled: Rc::default(),
        }
    }

    /// Waits for the lock that `attempt` tries, and returns a context that holds it too.
    pub async fn with_lock(
        &self,
        attempt: impl Fn(&WorktreeStore) -> io::Result<Option<File>>,
    ) -> io::Result<Self> {
        let locked = self.retry_for(TIMEOUT, || {
            self.check_not_cancelled().and_then(|()| attempt(&self.worktrees)).transpose()
        });
        let Some(lock) = locked.await.transpose()? else {
            return Err(io::Error::other("another process holds the worktrees' lock"));
        };
        let mut context = self.clone();
        context.locks.push(Rc::new(lock));
        Ok(context)
    }

    /// The first value that `attempt` gives within `time`.
    pub async fn retry_for<T>(
        &self,
        time: Duration,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let deadline = (self.clock)().monotonic + time;
        until(|| {
            let (result, now) = (attempt(), (self.clock)().monotonic);
            if result.is_some() || now >= deadline {
                return Some(result);
            }
            self.poller.wake_at(now + LOCK_RETRY_INTERVAL);
            None
        })
        .await
    }

    pub fn check_not_cancelled(&self) -> io::Result<()> {
        if self.is_cancelled.get() { Err(io::Error::other("it was cancelled")) } else { Ok(()) }
    }
}

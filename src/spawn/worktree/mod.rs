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
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use self::close::Closed;
use self::create::WorktreeRequest;
pub use self::create::{Workplace, check_repository};
use super::admission::SpawnSpec;
use super::context::SpawnContext;
use super::executor::{Work, until};
use super::store::{WorktreeLock, WorktreeStore};
use crate::error::CallError;
use crate::util::text;

/// Longer than the agent of a killed server has to clear up.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);

/// The worktree of one spawn of this process, from before its agent starts until after it ends.
pub struct SpawnWorktree {
    request: Rc<WorktreeRequest>,
    context: StepContext,
    lock: Option<WorktreeLock>,
    /// It is kept here so that it can be wound up if [`Self::open`] is dropped.
    opening: Option<Pin<Box<dyn Future<Output = io::Result<Workplace>>>>>,
}

impl SpawnWorktree {
    /// `None` for a spawn that works in the user's checkout.
    pub fn for_spawn(spec: &SpawnSpec) -> Option<Self> {
        let (spawn_id, subject) = (&spec.spawn_id, spec.request.one_line_description());
        let subject = text::escape_controls(&subject);
        let request = WorktreeRequest {
            id: spec.worktree_id()?.to_owned(),
            spawn_id: spawn_id.clone(),
            root: spec.root.clone(),
            commit_message: format!("{subject}\n\nSkillgate-Spawn: {spawn_id}"),
        };
        let context = StepContext::new(&spec.context);
        Some(Self { request: Rc::new(request), context, lock: None, opening: None })
    }

    /// Makes the worktree ready. Call [`Self::close`] even if this fails, or is dropped halfway.
    pub async fn open(&mut self) -> Result<Workplace, CallError> {
        // The changes of the spawn that this one resumes may still be being committed.
        let try_lock = || self.context.worktrees.try_lock(&self.request.id).transpose();
        let lock = self.context.retry_for(TIMEOUT, try_lock).await;
        let lock =
            lock.unwrap_or_else(|| Err(io::Error::other("another process is using the worktree")));
        let lock = self.lock.insert(lock.map_err(|error| create::refusal(&error))?);
        let opening =
            create::open(Rc::clone(&self.request), lock.was_unfinished, self.context.clone());
        let opened = self.opening.insert(Box::pin(opening)).await;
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
        let Some(record) =
            self.context.worktrees.unfinished(&self.request.id, &self.request.spawn_id)
        else {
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
pub fn recover(id: &str, context: &Rc<SpawnContext>) -> Option<Work> {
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
    let context = Rc::clone(context);
    Some(Box::pin(async move {
        let (spawn_id, store) = (worktree.spawn_id.clone(), context.store());
        // The agent of a server that was killed has a moment to save its work. A server that lives
        // keeps its claim while it can't save the spawn's record.
        let is_free = || (!store.is_claimed(&spawn_id)).then_some(());
        let Some(()) = steps.retry_for(CLAIM_TIMEOUT, is_free).await else { return };

        let closed = close::close(worktree, lock, steps).await;
        let update_record = || {
            let Some(mut record) = store.load(&spawn_id) else { return true };
            closed.add_to(&mut record);
            store.save_or_warn(&record)
        };
        // A follow-up changes the same record, under the ledger's lock. Without the ledger, no
        // follow-up is admitted.
        let first_try = context.now();
        let update = || context.try_update_ledger(first_try, |_| Ok(update_record())).transpose();
        let is_saved = until(update).await.unwrap_or_else(|_| update_record());
        closed.release(is_saved);
    }))
}

/// The limit for one `git`, and for a wait for a lock. A large checkout takes minutes.
pub const TIMEOUT: Duration = Duration::from_secs(300);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// What the `git` commands for one worktree share.
#[derive(Clone)]
pub struct StepContext {
    pub worktrees: WorktreeStore,
    pub server: Rc<SpawnContext>,
    /// The locks that are held until this is dropped and each `git` that it started has ended.
    pub locks: Vec<Rc<File>>,
    /// Once this is set, the steps start no more `git` and wait for no lock, but fail.
    pub is_cancelled: Rc<Cell<bool>>,
}

impl StepContext {
    pub fn new(server: &Rc<SpawnContext>) -> Self {
        Self {
            worktrees: server.store().worktrees(),
            server: Rc::clone(server),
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
        let deadline = self.server.now().monotonic + time;
        until(|| {
            let (result, now) = (attempt(), self.server.now().monotonic);
            if result.is_some() || now >= deadline {
                return Some(result);
            }
            self.server.poller.wake_at(now + LOCK_RETRY_INTERVAL);
            None
        })
        .await
    }

    pub fn check_not_cancelled(&self) -> io::Result<()> {
        if self.is_cancelled.get() { Err(io::Error::other("it was cancelled")) } else { Ok(()) }
    }
}

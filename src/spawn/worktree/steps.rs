//! What the `git` commands for one worktree share: their locks, and how they wait.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use crate::platform::clock::Clock;
use crate::platform::env::Environment;
use crate::platform::poll::Poller;
use crate::spawn::context::SpawnContext;
use crate::spawn::executor::until;
use crate::spawn::store::WorktreeStore;

/// The limit for one `git`, and for a wait for a lock. A large checkout takes minutes.
pub const TIMEOUT: Duration = Duration::from_secs(300);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// The parts of the [`SpawnContext`] that steps keep from one turn of the loop to the next.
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

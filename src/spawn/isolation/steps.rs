//! Work that runs one `git` after another, written as `async` code that the event loop polls.
//!
//! There is no runtime and no waker: whatever waits registers its pipe or its deadline with the
//! `Poller`, like the rest of the server, and each turn of the loop polls again.

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::platform::clock::Clock;
use crate::platform::env::Environment;
use crate::platform::poll::Poller;
use crate::spawn::context::SpawnContext;
use crate::spawn::store::WorktreeStore;

/// The limit for one `git`, and for a wait for a lock. A large checkout takes minutes.
pub const TIMEOUT: Duration = Duration::from_secs(300);
pub const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Dropping it ends the `git` that is running.
pub struct Steps<T>(Pin<Box<dyn Future<Output = T>>>);

impl<T> Steps<T> {
    pub fn new(work: impl Future<Output = T> + 'static) -> Self {
        Self(Box::pin(work))
    }

    /// Goes on until it has to wait. Don't call it again once it has returned the result.
    pub fn advance(&mut self) -> Option<T> {
        match self.0.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }
}

/// Waits until `attempt` gives a value. It must ask the poller for the next try.
pub async fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    poll_fn(|_| attempt().map_or(Poll::Pending, Poll::Ready)).await
}

/// The parts of the [`SpawnContext`] that steps keep from one turn of the loop to the next.
#[derive(Clone)]
pub struct StepContext {
    pub worktrees: WorktreeStore,
    pub environment: Environment,
    pub poller: Poller,
    pub clock: Clock,
}

impl StepContext {
    pub fn new(context: &SpawnContext<'_>) -> Self {
        Self {
            worktrees: WorktreeStore::new(&context.project.state_dir),
            environment: context.environment.clone(),
            poller: context.poller.clone(),
            clock: context.clock,
        }
    }

    /// Waits until nobody else is adding or removing a worktree, and keeps them from it for as long
    /// as the file is open.
    pub async fn lock_worktree_list(&self) -> io::Result<File> {
        let deadline = (self.clock)().monotonic + TIMEOUT;
        until(|| {
            if let Some(result) = self.worktrees.try_lock_list().transpose() {
                return Some(result);
            }
            let now = (self.clock)().monotonic;
            if now >= deadline {
                return Some(Err(io::Error::other("another process holds the worktrees' lock")));
            }
            self.poller.wake_at(now + LOCK_RETRY_INTERVAL);
            None
        })
        .await
    }
}

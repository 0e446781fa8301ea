//! Runs `async` code on the server's one thread.
//!
//! There is no runtime and no waker: whatever waits registers its pipe or its deadline with the
//! `Poller`, like the rest of the server, and each turn of the loop polls again.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::context::SpawnContext;

/// Returns whether it is done.
type Attempt = Box<dyn FnMut(&mut SpawnContext<'_>) -> bool>;

/// Dropping it leaves each process that it has started to a watchdog, as a crash would.
pub struct Task {
    work: Pin<Box<dyn Future<Output = ()>>>,
    server: Server,
}

/// How a task uses the [`SpawnContext`]. Other calls need the log and the catalog while the task
/// waits, so it can't keep them. It leaves a closure here, which is given them for one turn.
#[derive(Clone, Default)]
pub struct Server(Rc<RefCell<Option<Attempt>>>);

impl Task {
    pub fn new<Work: Future<Output = ()> + 'static>(start: impl FnOnce(Server) -> Work) -> Self {
        let server = Server::default();
        Self { work: Box::pin(start(server.clone())), server }
    }

    /// Goes on until it has to wait. Returns true once it is done, and mustn't be called again.
    pub fn advance(&mut self, context: &mut SpawnContext<'_>) -> bool {
        loop {
            if let Some(mut attempt) = self.server.0.take()
                && !attempt(context)
            {
                self.server.0.replace(Some(attempt));
                return false;
            }
            let is_done = self.work.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            if is_done.is_ready() || self.server.0.borrow().is_none() {
                return is_done.is_ready();
            }
        }
    }
}

impl Server {
    /// As [`until`], for an `attempt` that needs the context.
    pub async fn until<T: 'static>(
        &self,
        mut attempt: impl FnMut(&mut SpawnContext<'_>) -> Option<T> + 'static,
    ) -> T {
        let result = Rc::new(Cell::new(None));
        let slot = Rc::clone(&result);
        self.0.replace(Some(Box::new(move |context| {
            attempt(context).map(|value| slot.set(Some(value))).is_some()
        })));
        until(|| result.take()).await
    }
}

/// Waits until `attempt` gives a value. It is tried at once and then at each turn of the loop, and
/// must ask the poller for the next turn.
pub async fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    poll_fn(|_| attempt().map_or(Poll::Pending, Poll::Ready)).await
}

/// The result of `work`, or `None` as soon as it `is_unwanted`.
pub async fn unless<T>(is_unwanted: impl Fn() -> bool, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    poll_fn(|it| if is_unwanted() { Poll::Ready(None) } else { work.as_mut().poll(it).map(Some) })
        .await
}

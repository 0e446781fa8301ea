//! Runs `async` code on the server's one thread.
//!
//! There is no runtime and no waker: whatever waits registers its pipe or its deadline with the
//! `Poller`, like the rest of the server, and each turn of the loop polls again.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

/// Dropping it leaves each process that it has started to a watchdog, as a crash would.
pub type Work = Pin<Box<dyn Future<Output = ()>>>;

/// Lets `work` go on until it has to wait. Returns true once it is done, and mustn't be called again.
pub fn advance(work: &mut Work) -> bool {
    work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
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

/// Runs all of `works` at once, and gives their results in the same order.
pub async fn all<T>(works: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
    let mut works: Vec<_> = works.map(|work| (Box::pin(work), None)).collect();
    poll_fn(|context| {
        for (work, result) in works.iter_mut().filter(|(_, result)| result.is_none()) {
            if let Poll::Ready(value) = work.as_mut().poll(context) {
                *result = Some(value);
            }
        }
        if works.iter().any(|(_, result)| result.is_none()) {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    })
    .await;
    works.into_iter().filter_map(|(_, result)| result).collect()
}

//! `skillgate connect`: a stdio server for an IDE, whose answers come from a bridge.
//!
//! Each request is one HTTP request, sent once. After a failure nobody can know whether a spawn
//! was started, so it is for the IDE to ask again.

mod fault;
mod link;
mod replies;
mod stdio;

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use hyper::body::Bytes;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet, spawn_local};
use tokio::time::{Instant, sleep};

use self::fault::Fault;
use self::link::Post;
pub use self::link::{Address, Link};
use super::backoff::Backoff;
use crate::error::CallError;
use crate::protocol::envelope::{self, Line, Message, Request};
use crate::protocol::error::{Error, INVALID_PARAMS};
use crate::protocol::revision::Revision;
use crate::protocol::subscriptions::LISTS;

/// Further requests wait here, so one pipe can't take all the room that a bridge has.
const MAX_IN_FLIGHT: usize = 8;

/// What the tasks of all requests share.
struct Shared {
    link: Link,
    negotiated: Cell<Revision>,
    slots: Semaphore,
}

struct Session {
    shared: Rc<Shared>,
    /// The requests that the end of input waits for, which subscriptions are not.
    calls: JoinSet<io::Result<()>>,
    cancellable: Vec<(Box<RawValue>, AbortHandle)>,
    is_following_changes: bool,
}

/// Serves standard input until it has ended and every call has its answer.
pub async fn serve(link: Link) -> io::Result<()> {
    let negotiated = Cell::new(Revision::NEWEST_WITH_HANDSHAKE);
    let mut session = Session {
        shared: Rc::new(Shared { link, negotiated, slots: Semaphore::new(MAX_IN_FLIGHT) }),
        calls: JoinSet::new(),
        cancellable: Vec::new(),
        is_following_changes: false,
    };
    let mut lines = stdio::lines();
    loop {
        tokio::select! {
            Some(line) = lines.recv() => match line? {
                Ok(line) => session.receive(&line)?,
                Err(error) => stdio::reject(None, &error)?,
            },
            // A call that was cancelled has no outcome.
            Some(ended) = session.calls.join_next() => ended.unwrap_or(Ok(()))?,
            else => return Ok(()),
        }
    }
}

impl Session {
    /// No notification is sent on: the bridge has no use for one, and hanging up cancels a call.
    fn receive(&mut self, line: &Bytes) -> io::Result<()> {
        let text = match envelope::line(line) {
            Ok(Line::Single(text)) => text,
            Ok(Line::Batch(_)) => {
                return stdio::reject(None, &Error::invalid_request("Send one request a line."));
            }
            Err(error) => return stdio::reject(None, &error),
        };
        match envelope::message(text) {
            Ok(Message::Request(request)) => self.start(&request, line.clone()),
            Ok(Message::Notification { method, params }) => match &*method {
                "notifications/cancelled" => self.cancel(params),
                "notifications/initialized" if !self.is_following_changes => {
                    self.is_following_changes = true;
                    spawn_local(Rc::clone(&self.shared).follow_changes());
                }
                _ => {}
            },
            Ok(Message::Response) => {}
            Err((id, error)) => return stdio::reject(id, &error),
        }
        Ok(())
    }

    fn start(&mut self, request: &Request<'_>, body: Bytes) {
        if request.method == "initialize" {
            // Worked out as the bridge will, so requests needn't wait for its answer.
            let wanted =
                request.params.and_then(|params| envelope::member(params, "protocolVersion"));
            self.shared
                .negotiated
                .set(Revision::negotiate(wanted.and_then(envelope::string).as_deref()));
        }
        let post = Post::new(request, body, self.shared.negotiated.get());
        let (shared, id) = (Rc::clone(&self.shared), request.id.to_owned());
        let task = if request.method == "subscriptions/listen" {
            spawn_local(async move { shared.call(&id, post).await }).abort_handle()
        } else {
            self.calls.spawn_local(async move {
                let _slot = shared.slots.acquire().await;
                shared.call(&id, post).await
            })
        };
        self.cancellable.retain(|(_, task)| !task.is_finished());
        self.cancellable.push((request.id.to_owned(), task));
    }

    fn cancel(&self, params: Option<&RawValue>) {
        let Some(id) = params.and_then(|params| envelope::member(params, "requestId")) else {
            return;
        };
        let meant = self.cancellable.iter().filter(|(known, _)| envelope::is_same_id(known, id));
        meant.for_each(|(_, task)| task.abort());
    }
}

impl Shared {
    /// Prints each verified message of a call, and an error of our own if its answer never comes.
    async fn call(&self, id: &RawValue, post: Post) -> io::Result<()> {
        let fault = match self.link.post(post).await {
            Ok(mut replies) => loop {
                match replies.next().await {
                    Ok(message) if is_response(&message) => return stdio::print(&message),
                    Ok(message) => stdio::print(&message)?,
                    Err(fault) => break fault,
                }
            },
            Err(fault) => fault,
        };
        let failure = CallError::from(fault);
        tracing::warn!("{}", failure.hint);
        stdio::reject(Some(id), &Error::mcp(&failure, INVALID_PARAMS))
    }

    /// Keeps a stream of change notifications open, for as long as the IDE is there.
    async fn follow_changes(self: Rc<Self>) {
        let (mut backoff, mut had_gap) = (Backoff::default(), false);
        loop {
            let started = Instant::now();
            let Err(fault) = self.print_changes(had_gap).await else { return };
            had_gap = true;
            tracing::debug!("the stream of changes ended: {}", CallError::from(fault).hint);
            sleep(backoff.after(started.elapsed())).await;
        }
    }

    /// Ends without a fault only when nobody reads our output.
    async fn print_changes(&self, had_gap: bool) -> Result<(), Fault> {
        let mut replies = self.link.changes(self.negotiated.get()).await?;
        // Any list may have changed while no stream was open.
        if had_gap && LISTS.iter().try_for_each(|(.., method)| stdio::notify(method)).is_err() {
            return Ok(());
        }
        loop {
            let message = replies.next().await?;
            if is_response(&message) {
                return Err(Fault::Cut);
            }
            if stdio::print(&message).is_err() {
                return Ok(());
            }
        }
    }
}

fn is_response(message: &[u8]) -> bool {
    matches!(str::from_utf8(message).map(envelope::message), Ok(Ok(Message::Response)))
}

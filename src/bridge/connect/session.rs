//! Forwarding each of the IDE's requests to the bridge, and printing what comes back.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use hyper::body::Bytes;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet, spawn_local};
use tokio::time::{Instant, sleep};

use super::client::{BridgeClient, UnsignedRequest};
use super::error::TransportError;
use super::stdio;
use crate::bridge::backoff::Backoff;
use crate::bridge::call_class::CallClass;
use crate::bridge::session_id;
use crate::error::CallError;
use crate::server::envelope::{self, Line, Message, Request};
use crate::server::error::{Error, INVALID_PARAMS};
use crate::server::revision::Revision;
use crate::server::subscriptions::LISTS;

/// Of each kind. Further requests wait here, so one pipe can't take all of its client's room.
const MAX_IN_FLIGHT: usize = 8;

/// What the tasks of all requests share.
struct Forwarder {
    client: BridgeClient,
    /// The revision of the last handshake, for requests that name none.
    negotiated: Cell<Revision>,
    quick_slots: Semaphore,
    waiting_slots: Semaphore,
    /// A ping tells whether the bridge is alive, so it waits for no other kind of request.
    ping_slots: Semaphore,
}

/// The state of the IDE's connection.
struct Session {
    forwarder: Rc<Forwarder>,
    /// The requests that the end of input waits for, which subscriptions are not.
    calls: JoinSet<io::Result<()>>,
    /// The task of each request in flight, by its id.
    cancellable: Vec<(Box<RawValue>, AbortHandle)>,
    is_following_changes: bool,
    /// Tells the bridge the IDE's name, once there was a handshake.
    id: Option<String>,
}

/// Serves standard input until it has ended and every call has its answer.
pub async fn serve(client: BridgeClient) -> io::Result<()> {
    let forwarder = Forwarder {
        client,
        negotiated: Cell::new(Revision::NEWEST_WITH_HANDSHAKE),
        quick_slots: Semaphore::new(MAX_IN_FLIGHT),
        waiting_slots: Semaphore::new(MAX_IN_FLIGHT),
        ping_slots: Semaphore::new(MAX_IN_FLIGHT),
    };
    let mut session = Session {
        forwarder: Rc::new(forwarder),
        calls: JoinSet::new(),
        cancellable: Vec::new(),
        is_following_changes: false,
        id: None,
    };
    let mut lines = stdio::lines();
    loop {
        tokio::select! {
            Some(line) = lines.recv() => match line? {
                Ok(line) => session.receive(&line)?,
                Err(error) => stdio::print_error(None, &error)?,
            },
            // A call that was cancelled has no outcome.
            Some(ended) = session.calls.join_next() => ended.unwrap_or(Ok(()))?,
            else => return Ok(()),
        }
    }
}

impl Session {
    /// Handles one line from the IDE.
    ///
    /// No notification is sent on: the bridge has no use for one, and hanging up cancels a call.
    fn receive(&mut self, line: &Bytes) -> io::Result<()> {
        let text = match envelope::line(line) {
            Ok(Line::Single(text)) => text,
            Ok(Line::Batch(_)) => {
                let error = Error::invalid_request("Send one request a line.");
                return stdio::print_error(None, &error);
            }
            Err(error) => return stdio::print_error(None, &error),
        };
        match envelope::message(text) {
            Ok(Message::Request(request)) => self.start(&request, line.clone()),
            Ok(Message::Notification { method, params }) => match &*method {
                "notifications/cancelled" => self.cancel(params),
                "notifications/initialized" if !self.is_following_changes => {
                    self.is_following_changes = true;
                    spawn_local(Rc::clone(&self.forwarder).follow_changes());
                }
                _ => {}
            },
            Ok(Message::Response) => {}
            Err((id, error)) => return stdio::print_error(id, &error),
        }
        Ok(())
    }

    fn start(&mut self, request: &Request<'_>, body: Bytes) {
        if request.method == "initialize" {
            // Worked out as the bridge will, so requests needn't wait for its answer.
            let wanted =
                request.params.and_then(|params| envelope::member(params, "protocolVersion"));
            let wanted = wanted.and_then(envelope::string);
            self.forwarder.negotiated.set(Revision::negotiate(wanted.as_deref()));
            self.id = Some(session_id::new(request));
        }
        let unsigned = UnsignedRequest::new(
            request,
            body,
            self.forwarder.negotiated.get(),
            self.id.as_deref(),
        );
        let forwarder = Rc::clone(&self.forwarder);
        let id = request.id.to_owned();
        let name = request.params.and_then(|params| envelope::member(params, "name"));
        let class = CallClass::of(&request.method, name.and_then(envelope::string).as_deref());
        let is_ping = request.method == "ping";
        let task = if class == CallClass::Stream {
            spawn_local(async move { forwarder.call(&id, unsigned).await }).abort_handle()
        } else {
            self.calls.spawn_local(async move {
                let slots = if is_ping {
                    &forwarder.ping_slots
                } else if class == CallClass::Waiting {
                    &forwarder.waiting_slots
                } else {
                    &forwarder.quick_slots
                };
                let _slot = slots.acquire().await;
                forwarder.call(&id, unsigned).await
            })
        };
        self.cancellable.retain(|(_, task)| !task.is_finished());
        self.cancellable.push((request.id.to_owned(), task));
    }

    fn cancel(&self, params: Option<&RawValue>) {
        let Some(id) = params.and_then(|params| envelope::member(params, "requestId")) else {
            return;
        };
        for (known, task) in &self.cancellable {
            if envelope::is_same_id(known, id) {
                task.abort();
            }
        }
    }
}

impl Forwarder {
    /// Prints each verified message of a call, and an error of our own if its answer never comes.
    async fn call(&self, id: &RawValue, unsigned: UnsignedRequest) -> io::Result<()> {
        let error = match self.client.post(unsigned).await {
            Ok(mut replies) => loop {
                match replies.next().await {
                    Ok(message) if is_response(&message) => return stdio::print(&message),
                    Ok(message) => stdio::print(&message)?,
                    Err(error) => break error,
                }
            },
            Err(error) => error,
        };
        let error = CallError::from(error);
        tracing::warn!("{}", error.hint);
        stdio::print_error(Some(id), &Error::mcp(&error, INVALID_PARAMS))
    }

    /// Keeps a stream of change notifications open, for as long as the IDE is there.
    async fn follow_changes(self: Rc<Self>) {
        let mut backoff = Backoff::default();
        let mut had_gap = false;
        loop {
            let started = Instant::now();
            let Err(error) = self.print_changes(had_gap).await else { return };
            had_gap = true;
            tracing::debug!("the stream of changes ended: {}", CallError::from(error).hint);
            sleep(backoff.next_pause(started.elapsed())).await;
        }
    }

    /// Prints the notifications of one stream. It returns `Ok` only when nobody reads our output.
    async fn print_changes(&self, had_gap: bool) -> Result<(), TransportError> {
        let mut replies = self.client.open_change_stream(self.negotiated.get()).await?;
        // Any list may have changed while no stream was open.
        if had_gap {
            for (.., method) in LISTS {
                if stdio::print_notification(method).is_err() {
                    return Ok(());
                }
            }
        }
        loop {
            let message = replies.next().await?;
            if is_response(&message) {
                return Err(TransportError::EndedEarly);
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

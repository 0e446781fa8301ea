//! Forwarding each of the IDE's requests to the bridge, and printing what comes back.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::rc::Rc;

use hyper::body::Bytes;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::{AbortHandle, JoinSet, spawn_local};
use tokio::time::{Instant, sleep};

use super::client::{BridgeClient, UnsignedRequest};
use super::replies;
use crate::bridge::http::{self, MAX_BODY_BYTES};
use crate::bridge::pacing::{Backoff, CallClass};
use crate::error::CallError;
use crate::handlers::mcp::Revision;
use crate::server::encode;
use crate::server::envelope::{self, Line, Message, Request};
use crate::server::error::{Error, INVALID_PARAMS};
use crate::server::framing::{Frame, Framer};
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
    let mut lines = lines();
    loop {
        tokio::select! {
            Some(line) = lines.recv() => match line? {
                Ok(line) => session.receive(&line)?,
                Err(error) => print_error(None, &error)?,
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
                return print_error(None, &error);
            }
            Err(error) => return print_error(None, &error),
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
            Err((id, error)) => return print_error(id, &error),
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
            self.id = Some(http::new_session_id(request));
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
                    Ok(message) if is_response(&message) => return print(&message),
                    Ok(message) => print(&message)?,
                    Err(error) => break error,
                }
            },
            Err(error) => error,
        };
        tracing::warn!("{}", error.hint);
        print_error(Some(id), &Error::mcp(&error, INVALID_PARAMS))
    }

    /// Keeps a stream of change notifications open, for as long as the IDE is there.
    async fn follow_changes(self: Rc<Self>) {
        let mut backoff = Backoff::default();
        let mut had_gap = false;
        loop {
            let started = Instant::now();
            let Err(error) = self.print_changes(had_gap).await else { return };
            had_gap = true;
            tracing::debug!("the stream of changes ended: {}", error.hint);
            sleep(backoff.next_pause(started.elapsed())).await;
        }
    }

    /// Prints the notifications of one stream. It returns `Ok` only when nobody reads our output.
    async fn print_changes(&self, had_gap: bool) -> Result<(), CallError> {
        let mut replies = self.client.open_change_stream(self.negotiated.get()).await?;
        // Any list may have changed while no stream was open.
        if had_gap {
            for (.., method) in LISTS {
                if print_notification(method).is_err() {
                    return Ok(());
                }
            }
        }
        loop {
            let message = replies.next().await?;
            if is_response(&message) {
                return Err(replies::ended_early());
            }
            if print(&message).is_err() {
                return Ok(());
            }
        }
    }
}

fn is_response(message: &[u8]) -> bool {
    matches!(str::from_utf8(message).map(envelope::message), Ok(Ok(Message::Response)))
}

/// A line of input, or why it is refused.
type InputLine = Result<Bytes, Error>;

/// The lines of standard input. They are read by a thread, since a terminal or a file can't be
/// waited for as a socket can.
fn lines() -> Receiver<io::Result<InputLine>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        read_lines(&sender).or_else(|error| sender.blocking_send(Err(error)))
    });
    receiver
}

/// Writes one line. It blocks while the IDE doesn't read, which holds back the bridge too.
fn print(message: &[u8]) -> io::Result<()> {
    io::stdout().write_all(&[message, b"\n"].concat())
}

fn print_notification(method: &str) -> io::Result<()> {
    let mut message = Vec::new();
    encode::notification(&mut message, method, &serde_json::json!({}));
    print(&message)
}

fn print_error(id: Option<&RawValue>, error: &Error) -> io::Result<()> {
    let mut message = Vec::new();
    encode::error(&mut message, id.or(Some(RawValue::NULL)), error);
    print(&message)
}

fn read_lines(sender: &Sender<io::Result<InputLine>>) -> io::Result<()> {
    let mut framer = Framer::default();
    let mut has_ended = false;
    while !has_ended {
        has_ended = framer.fill(|buffer| io::stdin().read(buffer))? == 0;
        if has_ended {
            framer.finish();
        }
        while let Some(frame) = framer.next_frame(MAX_BODY_BYTES) {
            let line = match frame {
                Frame::Line(line) => Ok(Bytes::copy_from_slice(line)),
                Frame::TooLong => Err(Error::invalid_request("The line has more than 1 MiB.")),
            };
            sender.blocking_send(Ok(line)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
    }
    Ok(())
}

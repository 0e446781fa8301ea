//! Many callers on one pipe. Each call gets a number of ours as its request id and progress token,
//! so no caller can see or cancel the work of another.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::order::Order;
use super::refusal::Refusal;
use crate::error::{CallError, ErrorKind};
use crate::protocol::error::Error;
use crate::protocol::subscriptions::{ACKNOWLEDGED, ID_KEY};

const MAX_IN_FLIGHT: usize = 32;
/// A caller that leaves this many messages unread is dropped, so the child never waits for one.
const MAX_UNREAD: usize = 2_048;

pub struct Relay {
    lines: UnboundedSender<Line>,
    calls: RefCell<HashMap<u64, Waiting>>,
    last_id: Cell<u64>,
    slots: Arc<Semaphore>,
    is_closed: watch::Sender<bool>,
    pub has_child: Cell<bool>,
}

/// A line for the child. A request keeps its slot until it is written, which bounds the queue.
pub struct Line {
    pub text: String,
    _slot: Option<Rc<OwnedSemaphorePermit>>,
}

/// What a caller must repeat to cancel a request of its own.
#[derive(PartialEq, Eq)]
pub struct Label {
    pub client_id: String,
    pub session: String,
    pub request_id: Value,
}

/// A request that the child is working on. Dropping it cancels the work.
pub struct Call {
    relay: Rc<Relay>,
    id: u64,
    messages: mpsc::Receiver<Message>,
    slot: Option<Rc<OwnedSemaphorePermit>>,
}

pub enum Message {
    Notification { method: String, params: Value },
    Result(Value),
    Error(Error),
}

struct Waiting {
    messages: mpsc::Sender<Message>,
    label: Option<Label>,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<u64>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    result: Option<Value>,
    error: Option<Error>,
}

impl Relay {
    pub fn new() -> (Rc<Self>, UnboundedReceiver<Line>) {
        let (lines, receiver) = mpsc::unbounded_channel();
        let relay = Self {
            lines,
            calls: RefCell::default(),
            last_id: Cell::new(0),
            slots: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            is_closed: watch::Sender::new(false),
            has_child: Cell::new(false),
        };
        (Rc::new(relay), receiver)
    }

    /// Queues `order`. A line over `line_limit` is refused, since the child's answer has no id.
    pub fn send(
        self: &Rc<Self>,
        order: &mut Order,
        label: Option<Label>,
        line_limit: usize,
    ) -> Result<Call, Refusal> {
        if self.is_closed() {
            return Err(Refusal::unavailable(
                ErrorKind::BridgeStopping,
                "The bridge is shutting down.",
            ));
        }
        let slot = Arc::clone(&self.slots).try_acquire_owned().map_err(|_| Refusal::busy())?;
        let (slot, id) = (Rc::new(slot), self.last_id.get() + 1);
        self.last_id.set(id);
        let mut request = json!({"jsonrpc": "2.0", "id": id, "method": order.method});
        request["params"] = order.params.take();
        if order.form.progress_token.is_some() {
            request["params"]["_meta"]["progressToken"] = id.into();
        }
        let text = request.to_string();
        if text.len() > line_limit {
            return Err(Refusal::too_long_a_line(line_limit));
        }
        let (sender, messages) = mpsc::channel(MAX_UNREAD);
        self.calls.borrow_mut().insert(id, Waiting { messages: sender, label });
        self.queue(text, Some(Rc::clone(&slot)));
        Ok(Call { relay: Rc::clone(self), id, messages, slot: Some(slot) })
    }

    /// Hands a line from the child to the call that it belongs to.
    pub fn deliver(&self, line: &[u8]) {
        let Some((id, message)) = parse(line) else {
            return tracing::warn!(
                "dropped an unreadable line of {} bytes from the server",
                line.len()
            );
        };
        let waiting = if message.is_last() {
            self.calls.borrow_mut().remove(&id).map(|waiting| waiting.messages)
        } else {
            self.calls.borrow().get(&id).map(|waiting| waiting.messages.clone())
        };
        if waiting.is_some_and(|messages| messages.try_send(message).is_err()) {
            self.cancel(id);
        }
    }

    pub fn cancel_labelled(&self, label: &Label) {
        let is_meant =
            |(id, call): (&u64, &Waiting)| (call.label.as_ref()? == label).then_some(*id);
        let meant = self.calls.borrow().iter().find_map(is_meant);
        if let Some(id) = meant {
            self.cancel(id);
        }
    }

    /// Ends every call with an error, since the child is gone.
    pub fn fail_all(&self) {
        let hint = "The server behind the bridge ended before it answered. The call may have run.";
        for waiting in self.calls.take().into_values() {
            let error = Refusal::unavailable(ErrorKind::ServerEnded, hint).error;
            let _ = waiting.messages.try_send(Message::Error(error));
        }
    }

    /// Takes no more requests.
    pub fn close(&self) {
        self.is_closed.send_replace(true);
    }

    pub fn is_closed(&self) -> bool {
        *self.is_closed.borrow()
    }

    pub async fn closed(&self) {
        let _ = self.is_closed.subscribe().wait_for(|is_closed| *is_closed).await;
    }

    fn cancel(&self, id: u64) {
        if self.calls.borrow_mut().remove(&id).is_some() {
            let (method, params) = ("notifications/cancelled", json!({"requestId": id}));
            self.queue(
                json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string(),
                None,
            );
        }
    }

    fn queue(&self, text: String, slot: Option<Rc<OwnedSemaphorePermit>>) {
        let _ = self.lines.send(Line { text: text + "\n", _slot: slot });
    }
}

impl Call {
    /// The next message. Don't ask again after the last.
    pub fn poll_message(&mut self, context: &mut Context<'_>) -> Poll<Message> {
        let message = ready!(self.messages.poll_recv(context)).unwrap_or_else(|| {
            Message::Error(Error::direct(&CallError::new(
                ErrorKind::Cancelled,
                "The call was cancelled.",
            )))
        });
        // A subscription only waits from here on, and the child has its own bound on those.
        if matches!(&message, Message::Notification { method, .. } if method == ACKNOWLEDGED) {
            self.slot = None;
        }
        Poll::Ready(message)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.relay.cancel(self.id);
    }
}

impl Message {
    pub fn is_last(&self) -> bool {
        !matches!(self, Self::Notification { .. })
    }
}

fn parse(line: &[u8]) -> Option<(u64, Message)> {
    let Envelope { id, method, params, result, error } = serde_json::from_slice(line).ok()?;
    let Some(method) = method else {
        return Some((id?, result.map(Message::Result).or(error.map(Message::Error))?));
    };
    let id = params["progressToken"].as_u64().or(params["_meta"][ID_KEY].as_u64())?;
    Some((id, Message::Notification { method, params }))
}

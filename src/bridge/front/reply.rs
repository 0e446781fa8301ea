//! Responses: one signed JSON message, or a stream of signed events.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Frame};
use hyper::header::{self, HeaderValue, IntoHeaderName};
use serde_json::value::RawValue;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::order::{Form, Purpose};
use super::refusal::Refusal;
use super::relay::{Call, Message};
use crate::bridge::signature::{COMMENT, SIGNATURE, Seal};
use crate::bridge::{EVENT_STREAM, JSON};
use crate::protocol::encode::{self, Caching};
use crate::protocol::error::Error;
use crate::protocol::revision::Revision;

/// Proxies drop a stream that stays silent for about a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub type Response = hyper::Response<Either<Full<Bytes>, Events>>;

/// Whom a response is for, as far as is known.
#[derive(Clone, Default)]
pub struct Addressee {
    pub request_id: Option<Box<RawValue>>,
    pub seal: Option<Seal>,
}

/// The body of a stream. hyper drops it when the caller hangs up, which cancels the call.
pub struct Events {
    first: Option<Message>,
    /// `None` after its last message.
    call: Option<Call>,
    form: Form,
    addressee: Addressee,
    keep_alive: Interval,
}

pub fn empty(status: StatusCode) -> Response {
    whole(status, Vec::new())
}

pub fn health(status: StatusCode, word: &str) -> Response {
    whole(status, serde_json::json!({"status": word}).to_string().into())
}

/// Sets a header to a value of our own making, which is visible ASCII.
pub fn set(response: &mut Response, name: impl IntoHeaderName, value: &str) {
    let value = HeaderValue::from_str(value).expect("no caller's text is put in a header");
    response.headers_mut().insert(name, value);
}

impl Addressee {
    pub fn refuse(&self, refusal: Refusal) -> Response {
        let mut response = self.message(refusal.status, Message::Error(refusal.error));
        match refusal.status {
            StatusCode::UNAUTHORIZED => {
                set(&mut response, header::WWW_AUTHENTICATE, "MCP-Signature");
            }
            StatusCode::METHOD_NOT_ALLOWED => set(&mut response, header::ALLOW, "POST"),
            StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT => {
                set(&mut response, header::CONNECTION, "close");
            }
            _ => {}
        }
        response
    }

    /// Waits for the first message of `call`, and makes a stream only if more will follow.
    pub async fn answer(&self, mut call: Call, form: Form) -> Response {
        let first = poll_fn(|context| call.poll_message(context)).await;
        if let Message::Error(error) = &first {
            return self.message(status(error, form.purpose), first);
        }
        if first.is_last() {
            return match form.restore(first, self.request_id.as_deref()) {
                Some(result) => self.message(StatusCode::OK, result),
                None => empty(StatusCode::NO_CONTENT),
            };
        }
        let mut keep_alive = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
        keep_alive.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let events = Events {
            first: Some(first),
            call: Some(call),
            form,
            addressee: self.clone(),
            keep_alive,
        };
        let mut response = Response::new(Either::Right(events));
        set(&mut response, header::CONTENT_TYPE, EVENT_STREAM);
        set(&mut response, "x-accel-buffering", "no");
        response
    }

    fn message(&self, status: StatusCode, message: Message) -> Response {
        let wait_ms = match &message {
            Message::Error(error) => error.data["retry_after_ms"].as_u64(),
            _ => None,
        };
        let bytes = self.encode(message);
        let signature = self.seal.as_ref().map(|seal| seal.reply(&bytes));
        let mut response = whole(status, bytes);
        if let Some(signature) = signature {
            set(&mut response, SIGNATURE, &signature.to_hex());
        }
        if let Some(wait_ms) = wait_ms {
            set(&mut response, header::RETRY_AFTER, &wait_ms.div_ceil(1_000).to_string());
        }
        response
    }

    fn event(&self, message: Message) -> Bytes {
        let bytes = self.encode(message);
        let sign = |seal: &Seal| format!("{COMMENT}{}\n", seal.reply(&bytes).to_hex());
        let comment = self.seal.as_ref().map(sign).unwrap_or_default();
        [comment.as_bytes(), b"data: ", &bytes, b"\n\n"].concat().into()
    }

    fn encode(&self, message: Message) -> Vec<u8> {
        let (mut out, id) = (Vec::new(), self.request_id.as_deref());
        match message {
            Message::Notification { method, params } => {
                encode::notification(&mut out, &method, &params);
            }
            Message::Error(error) => encode::error(&mut out, id, &error),
            // The child has added what the real revision calls for, and this one adds nothing.
            Message::Result(result) => {
                let (id, plain) = (id.unwrap_or(RawValue::NULL), Revision::NEWEST_WITH_HANDSHAKE);
                encode::result(&mut out, id, result, plain, Caching::Unstated);
            }
        }
        out
    }
}

impl Events {
    fn poll_bytes(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        while let Some(call) = &mut self.call {
            let next = self.first.take().map_or_else(|| call.poll_message(context), Poll::Ready);
            let Poll::Ready(message) = next else {
                return self.keep_alive.poll_tick(context).map(|_| Some(":\n\n".into()));
            };
            if message.is_last() {
                self.call = None;
            }
            if let Some(message) = self.form.restore(message, self.addressee.request_id.as_deref())
            {
                return Poll::Ready(Some(self.addressee.event(message)));
            }
        }
        Poll::Ready(None)
    }
}

impl Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.get_mut().poll_bytes(context).map(|bytes| bytes.map(Frame::data).map(Ok))
    }
}

fn status(error: &Error, purpose: Purpose) -> StatusCode {
    match (purpose, error.data["kind"].as_str()) {
        (Purpose::Direct | Purpose::Changes, Some("acl_missing_handler")) => StatusCode::FORBIDDEN,
        (Purpose::Direct | Purpose::Changes, Some("rate_limit")) => StatusCode::TOO_MANY_REQUESTS,
        (Purpose::Direct, Some("server_ended")) | (Purpose::Changes, _) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        // MCP clients look for the failure of a call in a 200.
        _ => StatusCode::OK,
    }
}

fn whole(status: StatusCode, json: Vec<u8>) -> Response {
    let has_body = !json.is_empty();
    let mut response = Response::new(Either::Left(json.into()));
    *response.status_mut() = status;
    if has_body {
        set(&mut response, header::CONTENT_TYPE, JSON);
    }
    response
}

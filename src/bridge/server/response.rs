//! Building HTTP responses: one signed JSON message, or a stream of signed events.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Frame};
use hyper::header::{self, HeaderValue, IntoHeaderName};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::message::ChildMessage;
use super::refusal::Refusal;
use super::relay::CallHandle;
use super::request::{ReplyTranslator, RequestKind};
use crate::bridge::http::{EVENT_STREAM, JSON};
use crate::bridge::signature::{MessageSigner, SIGNATURE, SIGNATURE_COMMENT};
use crate::server::encode::{self, Caching};
use crate::server::error::Error;
use crate::server::revision::Revision;

/// Proxies drop a stream that stays silent for about a minute.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// An empty comment, which every reader of events ignores.
const KEEP_ALIVE: &str = ":\n\n";

pub type Response = hyper::Response<Either<Full<Bytes>, EventStream>>;

/// Makes the response to one request, with its id and signed for its sender, once those are known.
#[derive(Clone, Default)]
pub struct ResponseWriter {
    pub request_id: Option<Box<RawValue>>,
    pub signer: Option<MessageSigner>,
}

/// A body of server-sent events. hyper drops it when the caller hangs up, which cancels the call.
pub struct EventStream {
    /// The message that was read to decide on a stream.
    first: Option<ChildMessage>,
    /// `None` after its last message.
    call: Option<CallHandle>,
    translator: ReplyTranslator,
    writer: ResponseWriter,
    keep_alive: Interval,
}

/// The kinds of error that have an HTTP status of their own, as read from `data.kind`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum KindWithStatus {
    AclMissingHandler,
    RateLimit,
    ServerEnded,
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

/// The response of `/healthz`.
pub fn health(is_healthy: bool) -> Response {
    let (status, word) = if is_healthy {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
    };
    json(status, serde_json::json!({"status": word}).to_string().into())
}

/// Sets a header to a value of our own making, which is visible ASCII.
pub fn set_header(response: &mut Response, name: impl IntoHeaderName, value: &str) {
    let value = HeaderValue::from_str(value).expect("no caller's text is put in a header");
    response.headers_mut().insert(name, value);
}

impl ResponseWriter {
    pub fn refuse(&self, refusal: Refusal) -> Response {
        let mut response = self.single_message(refusal.status, ChildMessage::Error(refusal.error));
        match refusal.status {
            StatusCode::UNAUTHORIZED => {
                set_header(&mut response, header::WWW_AUTHENTICATE, "MCP-Signature");
            }
            StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT => {
                set_header(&mut response, header::CONNECTION, "close");
            }
            _ => {}
        }
        response
    }

    /// Waits for the first message of `call`, and makes a stream only if more will follow.
    pub async fn respond(&self, mut call: CallHandle, translator: ReplyTranslator) -> Response {
        let first = poll_fn(|context| call.poll_message(context)).await;
        match &first {
            ChildMessage::Error(error) => {
                self.single_message(error_status(error, translator.kind), first)
            }
            ChildMessage::Result(_) => {
                match translator.translate(first, self.request_id.as_deref()) {
                    Some(result) => self.single_message(StatusCode::OK, result),
                    None => empty(StatusCode::NO_CONTENT),
                }
            }
            ChildMessage::Notification { .. } => self.stream(first, call, translator),
        }
    }

    fn stream(
        &self,
        first: ChildMessage,
        call: CallHandle,
        translator: ReplyTranslator,
    ) -> Response {
        let mut keep_alive = interval_at(Instant::now() + KEEP_ALIVE_INTERVAL, KEEP_ALIVE_INTERVAL);
        keep_alive.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut response = Response::new(Either::Right(EventStream {
            first: Some(first),
            call: Some(call),
            translator,
            writer: self.clone(),
            keep_alive,
        }));
        set_header(&mut response, header::CONTENT_TYPE, EVENT_STREAM);
        set_header(&mut response, "x-accel-buffering", "no");
        response
    }

    fn single_message(&self, status: StatusCode, message: ChildMessage) -> Response {
        let retry_after_ms = match &message {
            ChildMessage::Error(error) => error.data["retry_after_ms"].as_u64(),
            _ => None,
        };
        let bytes = self.encode(message);
        let signature = self.signer.as_ref().map(|signer| signer.sign_reply(&bytes));
        let mut response = json(status, bytes);
        if let Some(signature) = signature {
            set_header(&mut response, SIGNATURE, &signature.to_hex());
        }
        if let Some(wait_ms) = retry_after_ms {
            set_header(&mut response, header::RETRY_AFTER, &wait_ms.div_ceil(1_000).to_string());
        }
        response
    }

    /// One server-sent event, after a comment with its signature.
    fn event(&self, message: ChildMessage) -> Bytes {
        let bytes = self.encode(message);
        let comment = match &self.signer {
            Some(signer) => format!("{SIGNATURE_COMMENT}{}\n", signer.sign_reply(&bytes).to_hex()),
            None => String::new(),
        };
        [comment.as_bytes(), b"data: ", &bytes, b"\n\n"].concat().into()
    }

    fn encode(&self, message: ChildMessage) -> Vec<u8> {
        let mut out = Vec::new();
        let id = self.request_id.as_deref();
        match message {
            ChildMessage::Notification { method, params } => {
                encode::notification(&mut out, &method, &params);
            }
            ChildMessage::Error(error) => encode::error(&mut out, id, &error),
            ChildMessage::Result(result) => {
                // The child has added what the real revision calls for, and this one adds nothing.
                let revision = Revision::NEWEST_WITH_HANDSHAKE;
                let id = id.unwrap_or(RawValue::NULL);
                encode::result(&mut out, id, result, revision, Caching::Unstated);
            }
        }
        out
    }
}

impl EventStream {
    fn poll_bytes(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        while let Some(call) = &mut self.call {
            let next = match self.first.take() {
                Some(first) => Poll::Ready(first),
                None => call.poll_message(context),
            };
            let Poll::Ready(message) = next else {
                return self.keep_alive.poll_tick(context).map(|_| Some(KEEP_ALIVE.into()));
            };
            if message.is_last() {
                self.call = None;
            }
            let request_id = self.writer.request_id.as_deref();
            if let Some(message) = self.translator.translate(message, request_id) {
                return Poll::Ready(Some(self.writer.event(message)));
            }
        }
        Poll::Ready(None)
    }
}

impl Body for EventStream {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.get_mut().poll_bytes(context).map(|bytes| bytes.map(Frame::data).map(Ok))
    }
}

/// The HTTP status for a call that ended in `error`.
fn error_status(error: &Error, request: RequestKind) -> StatusCode {
    // MCP clients look for the failure of a call in a 200.
    if matches!(request, RequestKind::Mcp | RequestKind::Handshake(_)) {
        return StatusCode::OK;
    }
    match KindWithStatus::deserialize(&error.data["kind"]) {
        Ok(KindWithStatus::AclMissingHandler) => StatusCode::FORBIDDEN,
        Ok(KindWithStatus::RateLimit) => StatusCode::TOO_MANY_REQUESTS,
        Err(_) if request == RequestKind::Direct => StatusCode::OK,
        Ok(KindWithStatus::ServerEnded) | Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

fn json(status: StatusCode, body: Vec<u8>) -> Response {
    let mut response = Response::new(Either::Left(body.into()));
    *response.status_mut() = status;
    set_header(&mut response, header::CONTENT_TYPE, JSON);
    response
}

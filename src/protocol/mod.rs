//! JSON-RPC and the three dialects on top of it. Knows nothing of files.

mod dispatch;
pub mod encode;
pub mod envelope;
pub mod error;
pub mod introduction;
pub mod params;
pub mod probe;
pub mod revision;
pub mod sign;
pub mod subscriptions;

use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::encode::Form;
use self::envelope::{Line, Message};
use self::error::Error;
use self::subscriptions::Subscriptions;
use crate::platform::clock::Moment;
use crate::protocol::revision::Revision;
use crate::service::{Service, Update};
use crate::spawn::Ticket;
use crate::transport::framing::Frame;
use crate::transport::{Output, Peer};

/// Once the replies of a batch take this much, its remaining requests are refused.
const MAX_BATCH_REPLY_BYTES: usize = 8 << 20;

/// One client's conversation with the service.
pub struct Session {
    service: Service,
    /// The revision of the handshake, if there was one.
    negotiated: Option<Revision>,
    /// The revision that the client named last, in a handshake or a request.
    named: Option<Revision>,
    pending: Vec<Pending>,
    subscriptions: Subscriptions,
}

/// A request that has no answer yet.
struct Pending {
    ticket: Ticket,
    id: Box<RawValue>,
    form: Form,
    progress_token: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Company {
    Alone,
    Batch,
    FullBatch,
}

impl Session {
    pub fn new(service: Service) -> Self {
        let subscriptions = Subscriptions::default();
        Self { service, negotiated: None, named: None, pending: Vec::new(), subscriptions }
    }

    pub fn into_service(self) -> Service {
        self.service
    }

    /// Writes the reply to one message, if it has one now, with no line end.
    fn serve(&mut self, text: &str, company: Company, out: &mut Vec<u8>, now: Moment) {
        match envelope::message(text) {
            Ok(Message::Request(request)) => {
                if let Err(error) = self.dispatch(&request, company, out, now) {
                    self.reject(Some(request.id), &error, out);
                }
            }
            Ok(Message::Notification { method, params }) if method == "notifications/cancelled" => {
                self.cancel(params, now);
            }
            Ok(Message::Notification { .. } | Message::Response) => {}
            Err((id, error)) => self.reject(id, &error, out),
        }
    }

    fn serve_batch(&mut self, messages: &[&RawValue], out: &mut Vec<u8>, now: Moment) {
        if self.negotiated.is_some_and(|revision| revision != Revision::March2025) {
            let hint = "The negotiated revision has no batches. Send one request a line.";
            return self.reject(None, &Error::invalid_request(hint), out);
        }
        let start = out.len();
        for message in messages {
            let before = out.len();
            let is_full = before - start > MAX_BATCH_REPLY_BYTES;
            out.push(if before == start { b'[' } else { b',' });
            self.serve(
                message.get(),
                if is_full { Company::FullBatch } else { Company::Batch },
                out,
                now,
            );
            if out.len() == before + 1 {
                out.pop();
            }
        }
        if out.len() > start {
            out.push(b']');
        }
    }

    fn reject(&self, id: Option<&RawValue>, error: &Error, out: &mut Vec<u8>) {
        let null_is_allowed = self.named.is_none_or(|revision| revision < Revision::November2025);
        encode::error(out, id.or(null_is_allowed.then_some(RawValue::NULL)), error);
    }

    fn cancel(&mut self, params: Option<&RawValue>, now: Moment) {
        let Some(id) = params.and_then(|params| envelope::member(params, "requestId")) else {
            return;
        };
        self.subscriptions.cancel(id);
        for pending in self.pending.extract_if(.., |pending| envelope::is_same_id(&pending.id, id))
        {
            self.service.cancel(pending.ticket, now);
        }
    }

    fn report_pending(&mut self, output: &mut Output, now: Moment) {
        for (ticket, update) in self.service.advance(now) {
            let Some(index) = self.pending.iter().position(|pending| pending.ticket == ticket)
            else {
                continue;
            };
            match (update, &self.pending[index].progress_token) {
                (Update::Progress { step, message }, Some(token)) if !output.is_full() => {
                    let params =
                        json!({"progressToken": token, "progress": step, "message": message});
                    encode::notification(&mut output.bytes, "notifications/progress", &params);
                }
                (Update::Progress { .. }, _) => continue,
                (Update::Done(result), _) => {
                    let Pending { id, form, .. } = self.pending.remove(index);
                    encode::outcome(&mut output.bytes, &id, form, result.as_deref());
                }
            }
            output.bytes.push(b'\n');
        }
    }
}

impl Peer for Session {
    fn line_limit(&self) -> usize {
        self.service.settings().policy.skillgate.limits.line_bytes
    }

    fn begin_turn(&mut self, now: Moment) {
        self.service.begin_turn(now);
        self.subscriptions.begin_turn(&mut self.service, now);
    }

    fn receive(&mut self, frame: Frame<'_>, output: &mut Output, now: Moment) {
        let (out, pending_before) = (&mut output.bytes, self.pending.len());
        let start = out.len();
        let line = match frame {
            Frame::Line(bytes) => envelope::line(bytes),
            Frame::TooLong => Err(Error::invalid_request(format!(
                "The line has more than {} bytes (`skillgate.limits.line_bytes`).",
                self.line_limit()
            ))),
        };
        match line {
            Ok(Line::Single(text)) => self.serve(text, Company::Alone, out, now),
            Ok(Line::Batch(messages)) => self.serve_batch(&messages, out, now),
            Err(error) => self.reject(None, &error, out),
        }
        if out.len() > start {
            out.push(b'\n');
        }
        if self.pending.len() != pending_before {
            self.report_pending(output, now);
        }
    }

    fn deadline(&self) -> Option<Duration> {
        self.service.deadline().into_iter().chain(self.subscriptions.deadline()).min()
    }

    fn advance(&mut self, output: &mut Output, now: Moment) {
        self.report_pending(output, now);
        self.subscriptions.notify(&mut self.service, output, now);
    }

    fn input_ended(&mut self, output: &mut Output, now: Moment) {
        self.subscriptions.close(&mut output.bytes);
        self.service.expect_no_more_calls(now);
    }

    fn stop(&mut self, output: &mut Output, now: Moment) {
        self.subscriptions.close(&mut output.bytes);
        self.service.stop(now);
        self.report_pending(output, now);
    }

    fn is_busy(&self) -> bool {
        self.service.is_busy()
    }
}

//! One client's connection: its messages in order, its revision and its subscriptions.

use std::rc::Rc;
use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::dispatch::{GatedCall, MethodName, UngatedMethod, require_alone};
use super::encode::{self, Caching, ReplyTo};
use super::envelope::{self, Line, Message, Request};
use super::error::Error;
use super::framing::Frame;
use super::inbox::{BatchPosition, Entry, Inbox, OpenBatch};
use super::params::Params;
use super::revision::Revision;
use super::service::{Service, Update};
use super::subscriptions::Subscriptions;
use super::{EventHandler, OutputBuffer, elicitation, introduction};
use crate::platform::clock::Moment;
use crate::spawn::hooks::Answer;

const CANCELLED: &str = "notifications/cancelled";
/// A ping keeps its place in line until the request before it has waited this long.
/// Quick work then leaves all replies in order, and long work doesn't make the server look dead.
const PING_PATIENCE: Duration = Duration::from_millis(50);

pub struct Session {
    service: Service<ReplyTo>,
    /// The revision of the handshake, if there was one.
    negotiated_revision: Option<Revision>,
    /// The revision that the client named last, in a handshake or a request.
    latest_revision: Option<Revision>,
    /// What the client called itself in the handshake.
    host_name: Option<Rc<str>>,
    /// Whether it said there that it can ask its user.
    can_ask: Option<bool>,
    inbox: Inbox,
    batch: Option<OpenBatch>,
    /// When a message last had its turn.
    last_served: Moment,
    subscriptions: Subscriptions,
}

impl Session {
    pub fn new(service: Service<ReplyTo>) -> Self {
        Self {
            subscriptions: Subscriptions::new(service.poller().clone()),
            service,
            negotiated_revision: None,
            latest_revision: None,
            host_name: None,
            can_ask: None,
            inbox: Inbox::default(),
            batch: None,
            last_served: Moment::default(),
        }
    }

    pub fn into_service(self) -> Service<ReplyTo> {
        self.service
    }

    fn serve_entry(&mut self, entry: Entry, output: &mut OutputBuffer, now: Moment) {
        match entry {
            Entry::Message(text) | Entry::Ping(text) => {
                self.serve_message(&text, BatchPosition::Alone, output, now);
            }
            Entry::Batch(_)
                if self
                    .negotiated_revision
                    .is_some_and(|revision| revision != Revision::March2025) =>
            {
                let hint = "The negotiated revision has no batches. Send one request a line.";
                self.reject(None, &Error::invalid_request(hint), BatchPosition::Alone, output);
            }
            Entry::Batch(messages) => self.batch = Some(OpenBatch::new(messages)),
            Entry::Unreadable(error) => self.reject(None, &error, BatchPosition::Alone, output),
            Entry::EndOfInput => {
                self.subscriptions.close(&mut output.bytes);
                self.service.end_input();
            }
        }
    }

    fn serve_message(
        &mut self,
        text: &str,
        position: BatchPosition,
        output: &mut OutputBuffer,
        now: Moment,
    ) {
        match envelope::message(text) {
            Ok(Message::Request(request)) => {
                if let Err(error) = self.serve_request(&request, position, output, now) {
                    self.reject(Some(request.id), &error, position, output);
                }
            }
            Ok(Message::Notification { method, params }) if method == CANCELLED => {
                self.cancel(params);
            }
            Ok(Message::Response) => {
                if let Some((id, answer)) = elicitation::answer_in_response(text) {
                    self.service.answer(&id, answer, None);
                }
            }
            Ok(Message::Notification { .. }) => {}
            Err((id, error)) => self.reject(id, &error, position, output),
        }
    }

    fn serve_request(
        &mut self,
        request: &Request<'_>,
        position: BatchPosition,
        output: &mut OutputBuffer,
        now: Moment,
    ) -> Result<(), Error> {
        let name = MethodName::parse(&request.method)?;
        if position == BatchPosition::InFullBatch {
            return Err(Error::invalid_request(
                "The batch's replies are too large. Send this alone.",
            ));
        }
        let mut params = Params::parse(request.params)?;
        params.host_name = params.host_name.or_else(|| self.host_name.clone());
        params.can_ask = params.can_ask.or(self.can_ask);
        let revision =
            params.revision.or(self.negotiated_revision).unwrap_or(Revision::NEWEST_WITH_HANDSHAKE);
        if revision.is_stateless() {
            require_alone(position, "A stateless request")?;
        }
        self.latest_revision = params.revision.or(self.latest_revision);

        let answer = elicitation::answer_in_call(&params.fields);
        let gated = match name {
            MethodName::CallTool => GatedCall::of_tool(request, params, revision)?,
            MethodName::Registered(method) => {
                GatedCall::of_method(request, method, params, revision)
            }
            MethodName::Ungated(method) => {
                let (body, revision, caching) =
                    self.serve_ungated(method, &params, revision, position, now)?;
                let start = output.bytes.len();
                encode::result(&mut output.bytes, request.id, body, revision, caching);
                self.end_response(start, position, output);
                return Ok(());
            }
        };
        gated.check_batch_position(position)?;
        let method = gated.reply_to.method;
        // Starting an agent only to end it would be charged for.
        if method.tool().is_some_and(|tool| !tool.is_idempotent)
            && self.is_cancelled_in_inbox(request.id)
        {
            return Ok(());
        }
        // The call that asked has passed the gates, and is the one that the person agreed to.
        if let Some((id, answer)) = answer
            && method.may_finish_late()
            && self.service.answer(&id, answer, Some(gated.reply_to.clone()))
        {
            return Ok(());
        }
        if let Some(update) = self.service.call(method, gated.call, gated.reply_to, now) {
            self.deliver(update, output);
        }
        if method.may_finish_late() {
            // A spawn that needs no hook is refused or simulated in one step, and keeps its place.
            self.advance_service(output, now);
        }
        Ok(())
    }

    /// The result of a method that passes no gate, and how to wrap it.
    fn serve_ungated(
        &mut self,
        method: UngatedMethod,
        params: &Params,
        revision: Revision,
        position: BatchPosition,
        now: Moment,
    ) -> Result<(Value, Revision, Caching), Error> {
        let identity = self.service.identify(&params.credentials, now);
        Ok(match method {
            UngatedMethod::Ping => (json!({}), revision, Caching::Unstated),
            UngatedMethod::ListTools => {
                let (project, settings) = (self.service.project(), self.service.settings());
                let permissions = self.service.permissions(&identity);
                (introduction::tools(project, settings, permissions), revision, Caching::Private)
            }
            UngatedMethod::Discover => {
                let body = introduction::discovery(&self.service.instructions(&identity, now));
                // Only the stateless revision has this method, whatever was negotiated.
                (body, Revision::NEWEST, Caching::Private)
            }
            UngatedMethod::Initialize => {
                require_alone(position, "`initialize`")?;
                let wanted = params.fields.get("protocolVersion").and_then(Value::as_str);
                let revision = Revision::negotiate(wanted);
                let body =
                    introduction::handshake(revision, &self.service.instructions(&identity, now));
                self.host_name.clone_from(&params.host_name);
                self.can_ask = params.can_ask;
                self.negotiated_revision = Some(revision);
                self.latest_revision = Some(revision);
                self.subscriptions.begin_handshake(identity, self.host_name.clone(), now);
                (body, revision, Caching::Unstated)
            }
        })
    }

    fn advance_service(&mut self, output: &mut OutputBuffer, now: Moment) {
        for update in self.service.advance(now) {
            self.deliver(update, output);
        }
    }

    fn deliver(&mut self, update: Update<ReplyTo>, output: &mut OutputBuffer) {
        match update {
            Update::Progress { tag: reply_to, step, message } => {
                if !output.is_full()
                    && let Some(token) = &reply_to.progress_token
                {
                    let params =
                        json!({"progressToken": token, "progress": step, "message": message});
                    encode::notification(&mut output.bytes, "notifications/progress", &params);
                    output.bytes.push(b'\n');
                }
            }
            Update::Question { tag: reply_to, id, text } => self.ask(&reply_to, &id, &text, output),
            Update::Done { tag: reply_to, result } => {
                let start = output.bytes.len();
                reply_to.respond(result, &mut self.subscriptions, &mut output.bytes);
                // A call that may finish late is never part of a batch, even while one is open.
                let position = if reply_to.method.may_finish_late() {
                    BatchPosition::Alone
                } else {
                    BatchPosition::InBatch
                };
                self.end_response(start, position, output);
                self.subscriptions.take_first_check(&mut self.service);
            }
        }
    }

    fn ask(&mut self, reply_to: &ReplyTo, id: &str, text: &str, output: &mut OutputBuffer) {
        if !reply_to.can_ask {
            self.service.answer(id, Answer::NobodyToAsk, None);
            return;
        }
        if reply_to.revision.is_stateless() {
            self.service.detach(id);
            let body = elicitation::input_required(id, text);
            encode::result(
                &mut output.bytes,
                &reply_to.id,
                body,
                reply_to.revision,
                Caching::Unstated,
            );
        } else {
            output.bytes.extend(elicitation::request(id, text).to_string().into_bytes());
        }
        output.bytes.push(b'\n');
    }

    fn reject(
        &mut self,
        id: Option<&RawValue>,
        error: &Error,
        position: BatchPosition,
        output: &mut OutputBuffer,
    ) {
        let allows_null_id =
            self.latest_revision.is_none_or(|revision| revision < Revision::November2025);
        let id = if id.is_none() && allows_null_id { Some(RawValue::NULL) } else { id };
        let start = output.bytes.len();
        encode::error(&mut output.bytes, id, error);
        self.end_response(start, position, output);
    }

    /// Ends the line of the response that was written from `start` on, or moves it to its batch.
    fn end_response(&mut self, start: usize, position: BatchPosition, output: &mut OutputBuffer) {
        match &mut self.batch {
            Some(batch) if position != BatchPosition::Alone => {
                batch.add_reply(output.bytes.split_off(start));
            }
            _ => output.bytes.push(b'\n'),
        }
    }

    fn cancel(&mut self, params: Option<&RawValue>) {
        if let Some(id) = params.and_then(|params| envelope::member(params, "requestId")) {
            self.subscriptions.cancel(id);
            self.service.cancel(|reply_to| envelope::is_same_id(&reply_to.id, id));
        }
    }

    fn is_cancelled_in_inbox(&self, id: &RawValue) -> bool {
        let mut candidates = self.inbox.messages().filter(|text| text.contains("cancelled"));
        candidates.any(|text| match envelope::message(text) {
            Ok(Message::Notification { method, params: Some(params) }) if method == CANCELLED => {
                envelope::member(params, "requestId").is_some_and(|it| envelope::is_same_id(it, id))
            }
            _ => false,
        })
    }

    /// The inbox's entry for a message that has to wait. A cancellation also takes effect at once.
    fn entry_behind_waiting_call(&mut self, text: &str) -> Entry {
        match envelope::message(text) {
            Ok(Message::Request(request)) if request.method == "ping" => {
                self.service.poller().wake_now();
                return Entry::Ping(text.to_owned());
            }
            Ok(Message::Notification { method, params }) if method == CANCELLED => {
                self.cancel(params);
            }
            _ => {}
        }
        Entry::Message(text.to_owned())
    }
}

impl EventHandler for Session {
    fn advance(&mut self, output: &mut OutputBuffer, now: Moment) {
        self.advance_service(output, now);
        self.subscriptions.take_first_check(&mut self.service);
        self.subscriptions.notify(&mut self.service, output, now);
        if !self.service.is_waiting_in_order() {
            return;
        }
        let pings_pass_at = (self.last_served + PING_PATIENCE).monotonic;
        if now.monotonic < pings_pass_at {
            return self.service.poller().wake_at(pings_pass_at);
        }
        while !output.is_full()
            && let Some(ping) = self.inbox.take_ping()
        {
            self.serve_entry(ping, output, now);
        }
    }

    fn stop(&mut self, output: &mut OutputBuffer, now: Moment) {
        self.inbox = Inbox::default();
        self.subscriptions.close(&mut output.bytes);
        self.service.stop();
        self.advance_service(output, now);
        if let Some(batch) = self.batch.take() {
            batch.finish(&mut output.bytes);
        }
    }

    fn is_busy(&self) -> bool {
        self.service.is_busy() || !self.inbox.is_empty() || self.batch.is_some()
    }

    fn line_limit(&self) -> usize {
        self.service.settings().policy.skillgate.limits.line_bytes
    }

    fn can_receive(&self) -> bool {
        !self.inbox.is_full()
    }

    fn receive(&mut self, frame: Frame<'_>) {
        let line = match frame {
            Frame::Line(bytes) => envelope::line(bytes),
            Frame::TooLong => Err(Error::invalid_request(format!(
                "The line has more than {} bytes (`skillgate.limits.line_bytes`).",
                self.line_limit()
            ))),
        };
        let entry = match line {
            Ok(Line::Single(text)) if self.service.is_waiting_in_order() => {
                self.entry_behind_waiting_call(text)
            }
            Ok(Line::Single(text)) => Entry::Message(text.to_owned()),
            Ok(Line::Batch(messages)) => {
                Entry::Batch(messages.iter().map(|message| message.get().to_owned()).collect())
            }
            Err(error) => Entry::Unreadable(error),
        };
        self.inbox.push(entry);
    }

    fn receive_end_of_input(&mut self) {
        self.inbox.push(Entry::EndOfInput);
    }

    fn can_serve(&self) -> bool {
        (self.batch.is_some() || !self.inbox.is_empty()) && !self.service.is_waiting_in_order()
    }

    fn prepare_to_serve(&mut self, now: Moment) {
        self.service.refresh_settings(now);
        self.subscriptions.take_first_check(&mut self.service);
    }

    fn serve_next(&mut self, output: &mut OutputBuffer, now: Moment) {
        self.last_served = now;
        let Some(mut batch) = self.batch.take() else {
            if let Some(entry) = self.inbox.pop() {
                self.serve_entry(entry, output, now);
            }
            return;
        };
        let Some(message) = batch.remaining.pop_front() else {
            return batch.finish(&mut output.bytes);
        };
        let position = batch.position_of_next();
        self.batch = Some(batch);
        self.serve_message(&message, position, output, now);
    }
}

//! `output: acp`: version 1 of the Agent Client Protocol, which is JSON-RPC with one message on
//! each line. skillgate is the client. A run is one turn of one conversation.

mod messages;
mod permission;
#[cfg(test)]
mod properties;
mod setup;
mod turn;

use std::path::Path;

use serde_json::json;
use serde_json::value::RawValue;

use self::messages::{
    INVALID_PARAMS, METHOD_NOT_FOUND, Message, PermissionRequest, SessionUpdate, TurnEnded, parse,
};
use self::setup::{Failure, Request, Setup, Step};
use self::turn::{Turn, UNREADABLE_UPDATE};
use super::json_document::{MAX_JSON_BYTES, push_up_to_limit};
use super::options::RunOptions;
use super::protocol::{Conversation, Protocol, Report};
use crate::document::replace_lone_surrogates;
use crate::util::redact;
use crate::util::text::{self, quote};

/// Responses wait in memory for as long as the agent doesn't read them.
const MAX_RESPONSE_BYTES: usize = 1 << 20;
const MAX_NOTICE_BYTES: usize = 300;

#[derive(Default)]
pub struct Acp {
    /// The start of a line whose end hasn't arrived, as far as the limit.
    line: Vec<u8>,
    setup: Setup,
    turn: Turn,
    /// The request that waits for its result, or that did last.
    step: Step,
    request_id: u32,
    response_bytes: usize,
    is_cancelled: bool,
    has_rejected_request: bool,
    /// The start of the first line that was no message.
    notice: String,
    /// Set once the run is over. Whatever the agent prints after that is ignored.
    end: Option<Result<(), Failure>>,
}

impl Protocol for Acp {
    fn start(&mut self, prompt: String, conversation: &mut Conversation) {
        self.setup.prompt = prompt;
        self.send(Setup::first_request(), conversation);
    }

    fn receive(&mut self, output: &[u8], conversation: &mut Conversation) {
        for piece in output.split_inclusive(|byte| *byte == b'\n') {
            push_up_to_limit(&mut self.line, piece);
            if piece.ends_with(b"\n") {
                self.end_line(conversation);
            }
        }
    }

    fn cancel(&mut self, conversation: &mut Conversation) -> bool {
        let has_turn = self.is_in_turn();
        if has_turn && !self.is_cancelled {
            let params = json!({"sessionId": self.setup.session_id});
            messages::send_notification("session/cancel", &params, conversation);
        }
        self.is_cancelled = true;
        has_turn
    }

    fn finish(&mut self, exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        self.end_line(conversation);
        let has_prompt = self.step == Step::Prompt;
        let answer = self.turn.take_answer();
        let mut report = Report {
            answer: if answer.is_empty() { None } else { Some(answer) },
            is_free: !has_prompt || (self.has_rejected_request && !conversation.has_called_model),
            ..Report::default()
        };
        if has_prompt && self.end.is_none() && !conversation.is_followed {
            // It may have used more since it last said.
            conversation.usage.is_lower_bound = true;
        }
        let failure = match self.end.take() {
            Some(Ok(())) => {
                report.answer.get_or_insert_default();
                return Some(report);
            }
            Some(Err(failure)) => failure,
            // Its exit status is the error.
            None if !exited_cleanly && !self.is_cancelled => {
                if self.step != Step::Initialize {
                    report.answer.get_or_insert_default();
                }
                return Some(report);
            }
            None => self.early_end(),
        };
        report.error = Some(failure.cause);
        report.is_runner_healthy = failure.is_runner_healthy;
        Some(report)
    }
}

impl Acp {
    /// `mode` is the session mode to select, and `folder` is where the agent works.
    pub fn new(options: &RunOptions, mode: Option<&str>, folder: &Path) -> Self {
        let (setup, turn) = (Setup::new(options, mode, folder), Turn::new(options, folder));
        Self { setup, turn, ..Self::default() }
    }

    fn is_in_turn(&self) -> bool {
        self.step == Step::Prompt && self.end.is_none()
    }

    fn send(&mut self, request: Request, conversation: &mut Conversation) {
        self.request_id += 1;
        messages::send_request(self.request_id, request.method, &request.params, conversation);
        conversation.set_progress(&request.step.activity());
        self.step = request.step;
    }

    fn end_line(&mut self, conversation: &mut Conversation) {
        let line = std::mem::take(&mut self.line);
        if self.end.is_some() {
            return;
        }
        let words = String::from_utf8_lossy(&line);
        // A string that JavaScript has cut may hold half of a character.
        let words = replace_lone_surrogates(&words);
        let Some(message) = Message::read(&words) else {
            if self.notice.is_empty() {
                text::prefix(words.trim(), MAX_NOTICE_BYTES).clone_into(&mut self.notice);
            }
            return;
        };
        let is_cut = line.len() == MAX_JSON_BYTES && !message.is_whole;
        let outcome = match (message.method.as_deref(), message.id) {
            (Some(method), Some(id)) => self.respond(id, method, message.params, conversation),
            (Some("session/update"), None) => self.take_update(message.params, conversation),
            (None, Some(id)) if id.get() == self.request_id.to_string() => {
                self.take_response(&message, conversation)
            }
            // It may be a request whose id comes last, and the agent would wait for ever.
            _ if is_cut => Err(Failure::of_call("it sent a message of more than 4 MiB")),
            (None, Some(id)) if id.get() == "null" && message.error.is_some() => {
                // JSON-RPC answers so when it can't read a request.
                self.take_response(&message, conversation)
            }
            _ => Ok(()),
        };
        if let Err(failure) = outcome {
            self.end_run(Err(failure), conversation);
        }
    }

    fn respond(
        &mut self,
        id: &RawValue,
        method: &str,
        params: Option<&RawValue>,
        conversation: &mut Conversation,
    ) -> Result<(), Failure> {
        let outcome = if method == "session/request_permission" {
            match parse::<PermissionRequest>(params) {
                Some(request) if self.is_in_turn() && !self.is_cancelled => {
                    Ok(self.turn.decide(&request, conversation))
                }
                Some(request) => {
                    self.turn.refuse(&request, conversation);
                    Ok(permission::outcome(None))
                }
                None => {
                    conversation.decide("a request that was unreadable or over 4 MiB", "", false);
                    Err((INVALID_PARAMS, "The request is unreadable or over 4 MiB"))
                }
            }
        } else {
            Err((METHOD_NOT_FOUND, "skillgate offers an agent no files, terminal or other method"))
        };
        let response = messages::response(id, outcome);
        self.response_bytes += response.len();
        if self.response_bytes > MAX_RESPONSE_BYTES {
            return Err(self.interrupt("it sent too many requests".to_owned(), conversation));
        }
        conversation.send(response.as_bytes());
        Ok(())
    }

    fn take_update(
        &mut self,
        params: Option<&RawValue>,
        conversation: &mut Conversation,
    ) -> Result<(), Failure> {
        // What comes before the prompt is the history that `session/load` replays.
        if !self.is_in_turn() {
            return Ok(());
        }
        let Some(SessionUpdate { session_id, update }) = parse(params) else {
            conversation.warn(UNREADABLE_UPDATE);
            return Ok(());
        };
        let is_own_session = self.setup.session_id == Some(session_id);
        let updated = self.turn.update(update, is_own_session, conversation);
        updated.map_err(|cause| self.interrupt(cause, conversation))
    }

    fn take_response(
        &mut self,
        message: &Message<'_>,
        conversation: &mut Conversation,
    ) -> Result<(), Failure> {
        if let Some(error) = message.error {
            self.has_rejected_request = true;
            return Err(self.setup.failure(&self.step, error));
        }
        if message.result.is_none() {
            return Err(Failure::unreadable(&self.step));
        }
        if self.step == Step::Prompt {
            let ended = parse(message.result).ok_or_else(|| Failure::unreadable(&self.step))?;
            return self.end_turn(&ended, conversation);
        }
        if self.is_cancelled {
            return Err(Failure::of_call("it was stopped before it got the prompt"));
        }
        let request = self.setup.next_request(&self.step, message.result)?;
        if request.step == Step::Prompt {
            conversation.id.clone_from(&self.setup.session_id);
        }
        self.send(request, conversation);
        Ok(())
    }

    fn end_turn(
        &mut self,
        ended: &TurnEnded<'_>,
        conversation: &mut Conversation,
    ) -> Result<(), Failure> {
        conversation.has_called_model = true;
        if let Some(counts) = parse(ended.usage) {
            turn::take_final_counts(&counts, conversation);
            if self.setup.is_opencode && self.turn.has_called_tool {
                turn::distrust_final_counts(conversation);
            }
        }
        let cause = match ended.stop_reason.as_str() {
            "end_turn" => {
                self.end_run(Ok(()), conversation);
                return Ok(());
            }
            "max_tokens" => "it reached its limit of tokens, so its answer is unfinished".into(),
            "max_turn_requests" => "it reached its limit of model calls before it was done".into(),
            "refusal" => "it refused to go on".into(),
            "cancelled" => "its turn was cancelled".into(),
            other => format!("it stopped for the unknown reason `{}`", quote(other)),
        };
        Err(Failure::of_call(cause))
    }

    fn early_end(&self) -> Failure {
        let cause = format!("it ended while {}", self.step.activity());
        if self.step != Step::Initialize || self.notice.is_empty() {
            return Failure::of_runner(cause);
        }
        let notice = redact::text(&self.notice);
        Failure::of_runner(format!("{cause}, and printed this, which isn't ACP: {notice}"))
    }

    /// Tells the agent to stop. The run doesn't wait for the cost of the rest of its turn.
    fn interrupt(&mut self, cause: String, conversation: &mut Conversation) -> Failure {
        self.cancel(conversation);
        conversation.usage.is_lower_bound |= !conversation.is_followed;
        Failure::of_call(cause)
    }

    /// The agent would now wait for another prompt.
    fn end_run(&mut self, end: Result<(), Failure>, conversation: &mut Conversation) {
        self.end = Some(end);
        conversation.end();
    }
}

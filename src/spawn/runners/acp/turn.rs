//! What an agent says, does and uses between getting the prompt and ending its turn.

use std::path::Path;

use serde_json::Value;
use serde_json::value::RawValue;

use super::messages::{
    MessageChunk, PermissionRequest, TokenCounts, ToolCallUpdate, UpdateKind, UsageUpdate, parse,
};
use super::permission::{self, ToolCalls};
use crate::hosts::transcript::Tokens;
use crate::spawn::request::Access;
use crate::spawn::runners::commands::Commands;
use crate::spawn::runners::json_document::MAX_JSON_BYTES;
use crate::spawn::runners::options::RunOptions;
use crate::spawn::runners::protocol::Conversation;

/// How OpenCode starts the error of a call that its own rules deny. It doesn't ask about those.
const DENIED_BY_RULE: &str = "The user has specified a rule which prevents you";

pub const UNREADABLE_UPDATE: &str =
    "an update from the agent was unreadable or over 4 MiB, so the answer may lack a part";

#[derive(Default)]
pub struct Turn {
    access: Option<Access>,
    commands: Commands,
    /// What the agent has said since its last tool call, or else before that call.
    answer: String,
    is_answer_superseded: bool,
    message_id: Option<String>,
    tool_calls: ToolCalls,
    pub has_called_tool: bool,
    /// The last reported size of the model's context.
    context_tokens: Option<u64>,
}

impl Turn {
    pub fn new(options: &RunOptions, folder: &Path) -> Self {
        Self {
            access: options.access,
            commands: options.commands.clone(),
            tool_calls: ToolCalls::new(folder),
            ..Self::default()
        }
    }

    pub fn take_answer(&mut self) -> String {
        std::mem::take(&mut self.answer)
    }

    /// Takes one update. That of another session, which is a subagent's, adds nothing to the
    /// answer or the cost. An error is a reason to stop the agent before its turn ends.
    pub fn update(
        &mut self,
        update: &RawValue,
        is_own_session: bool,
        conversation: &mut Conversation,
    ) -> Result<(), String> {
        let update = Some(update);
        let kind: Option<UpdateKind> = parse(update);
        let outcome = match kind.as_ref().map(|kind| kind.session_update.as_str()) {
            Some(kind @ ("tool_call" | "tool_call_update")) => {
                // Only the start of a call counts, as its end may come amid the words after it.
                self.is_answer_superseded |= is_own_session && kind == "tool_call";
                conversation.is_speaking &= !self.is_answer_superseded;
                parse(update).map(|call| self.follow_tool_call(&call, conversation))
            }
            Some("agent_message_chunk") if is_own_session => {
                parse(update).map(|chunk| self.add_to_answer(chunk, conversation))
            }
            Some("usage_update") if is_own_session => parse(update).map(|usage| {
                self.follow_usage(&usage, conversation);
                Ok(())
            }),
            Some("agent_thought_chunk") => {
                conversation.has_called_model = true;
                conversation.set_progress("thinking");
                Some(Ok(()))
            }
            Some(_) => Some(Ok(())),
            None => None,
        };
        outcome.unwrap_or_else(|| {
            conversation.warn(UNREADABLE_UPDATE);
            Ok(())
        })
    }

    /// Decides on a request for permission, records the decision, and returns the result to send.
    pub fn decide(
        &mut self,
        request: &PermissionRequest,
        conversation: &mut Conversation,
    ) -> Value {
        conversation.has_called_model = true;
        let mut call = self.tool_calls.take(&request.tool_call);
        let can_allow_once = permission::single_use_option(&request.options, true).is_some();
        let is_fitting = can_allow_once && call.fits(self.access, &self.commands);
        let is_allowed = conversation.decide(&call.tool(), &call.title, is_fitting) && is_fitting;
        call.is_allowed = Some(is_allowed);
        self.tool_calls.put_back(call);
        permission::outcome(permission::single_use_option(&request.options, is_allowed))
    }

    /// Records the refusal of a request that came outside the turn, or after it was cancelled.
    pub fn refuse(&mut self, request: &PermissionRequest, conversation: &mut Conversation) {
        let call = self.tool_calls.take(&request.tool_call);
        conversation.decide(&call.tool(), &call.title, false);
    }

    fn add_to_answer(
        &mut self,
        chunk: MessageChunk,
        conversation: &mut Conversation,
    ) -> Result<(), String> {
        conversation.has_called_model = true;
        let Some(text) = chunk.content.text.or(chunk.content.uri) else {
            conversation.warn("the answer leaves out content from the agent that isn't text");
            return Ok(());
        };
        if self.is_answer_superseded {
            // Some models put white space between two tool calls.
            if text.trim().is_empty() {
                return Ok(());
            }
            self.answer.clear();
            self.is_answer_superseded = false;
        }
        if self.answer.is_empty() {
            conversation.set_progress("writing");
        } else if chunk.message_id.is_some() && chunk.message_id != self.message_id {
            self.answer.push_str("\n\n");
        }
        self.message_id = chunk.message_id;
        if self.answer.len() + text.len() > MAX_JSON_BYTES {
            return Err("its answer is longer than 4 MiB".to_owned());
        }
        self.answer.push_str(&text);
        conversation.is_speaking = true;
        Ok(())
    }

    fn follow_tool_call(
        &mut self,
        update: &ToolCallUpdate,
        conversation: &mut Conversation,
    ) -> Result<(), String> {
        conversation.has_called_model = true;
        self.has_called_tool = true;
        let call = self.tool_calls.take(update);
        match update.status.as_deref() {
            Some("completed") if call.changes_files() => {
                let is_read_only = self.access == Some(Access::ReadOnly);
                if call.is_allowed == Some(false) {
                    let call = call.describe();
                    conversation.warn(&format!("the agent reports a refused call as done: {call}"));
                } else if call.is_allowed.is_none() && is_read_only {
                    return Err(format!(
                        "it changed a file without asking, although its access is `read_only` ({})",
                        call.describe()
                    ));
                }
            }
            Some("failed") if is_denied_by_rule(update) => conversation.deny(&call.tool()),
            Some("completed" | "failed") => {}
            _ => {
                conversation.set_progress(&call.describe());
                self.tool_calls.put_back(call);
            }
        }
        Ok(())
    }

    fn follow_usage(&mut self, update: &UsageUpdate, conversation: &mut Conversation) {
        if conversation.is_followed {
            // Its meter tells more, but the last reading may not come in time.
            if let Some(cost) = update.cost.as_ref().filter(|cost| cost.amount > 0.0) {
                conversation.set_total_usd(cost.amount);
                conversation.usage.usd = conversation.usage.usd.filter(|usd| *usd > 0.0);
            }
            return;
        }
        match &update.cost {
            Some(cost) if cost.currency.eq_ignore_ascii_case("USD") => {
                conversation.set_total_usd(cost.amount);
                conversation.usage.is_lower_bound = false;
            }
            Some(_) => conversation
                .warn("the agent's cost isn't in US dollars, so it is charged by its tokens"),
            None => {}
        }
        if let Some(used) = update.used {
            self.count_model_call(used, conversation);
        }
    }

    /// A new size of the context shows that the model was called. That call cost at least this
    /// much: what the context gained as input, and the rest as input from the cache.
    fn count_model_call(&mut self, used: u64, conversation: &mut Conversation) {
        let before = self.context_tokens.replace(used);
        if used == 0 || before == Some(used) {
            return;
        }
        conversation.has_called_model = true;
        // How much of the first context was cached is unknown, so it may be all.
        let cached = before.unwrap_or(used);
        let call = Tokens::with_cached_part(used, cached, 0);
        conversation.usage.set_tokens(conversation.usage.tokens().plus(call));
        conversation.usage.is_lower_bound = conversation.usage.usd.is_none();
    }
}

fn is_denied_by_rule(update: &ToolCallUpdate) -> bool {
    let contents = update.content.iter().flatten().filter_map(|entry| entry.content.as_ref());
    let mut texts = contents.filter_map(|content| content.text.as_ref());
    texts.any(|text| text.starts_with(DENIED_BY_RULE))
}

/// Takes the counts that come with the turn's result, in place of those inferred so far.
pub fn take_final_counts(counts: &TokenCounts, conversation: &mut Conversation) {
    let tokens = separate(counts);
    // A turn that was interrupted may report the counts of its unfinished last call.
    if tokens != Tokens::default() && !conversation.is_followed {
        conversation.usage.set_tokens(tokens);
        conversation.usage.is_lower_bound = false;
    }
}

/// For OpenCode, whose counts are those of the last of the turn's model calls.
pub fn distrust_final_counts(conversation: &mut Conversation) {
    if conversation.usage.usd.is_none() && !conversation.is_followed {
        conversation.usage.is_lower_bound = true;
        conversation.warn(
            "the run is charged its whole reservation, as OpenCode reports a cost only for a \
            model whose `limit.context` it knows",
        );
    }
}

/// Some agents count cached tokens as part of the input and some don't. The total shows which.
fn separate(counts: &TokenCounts) -> Tokens {
    let cached_input = counts.cache_reads.unwrap_or(0);
    let cache_writes = counts.cache_writes.unwrap_or(0);
    let thoughts = counts.thoughts.unwrap_or(0);
    let cached = cached_input.saturating_add(cache_writes);
    let (mut input, mut output) = (counts.input, counts.output);

    // What the total holds besides input and output. Without a total, no count includes another.
    let rest = match counts.total {
        Some(total) => total.saturating_sub(input).saturating_sub(output),
        None => u64::MAX,
    };
    let are_thoughts_apart = rest >= thoughts && (rest != cached || cached == thoughts);
    let mut rest_for_cache = rest;
    if are_thoughts_apart {
        output = output.saturating_add(thoughts);
        rest_for_cache -= thoughts;
    }
    if rest_for_cache < cached {
        input = input.saturating_sub(cached);
    }
    Tokens { input, cached_input, cache_writes, output, ..Tokens::default() }
}

//! `output: claude-json`: what `claude -p` prints with `--output-format stream-json` or `json`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::activity::ToolInput;
use super::json_document::{JsonDocument, JsonLines, parse};
use super::protocol::{Conversation, Protocol, Report};
use super::usage::Tokens;
use crate::util::text;

/// How many model calls may be under way at once, in the agent and its own subagents.
const MAX_OPEN_MESSAGES: usize = 64;

#[derive(Default)]
pub struct ClaudeJson {
    lines: JsonLines,
    document: JsonDocument,
    result: Option<ResultMessage>,
    /// The tools that the agent was meant to get, if they were limited.
    wanted_tools: Vec<String>,
    /// The tools that it has, once it has said.
    tools: Option<Vec<String>>,
    /// The latest messages, whose usage is counted. Each block of a message repeats its usage.
    counted_messages: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    subtype: String,
    session_id: Option<String>,
    tools: Option<Vec<String>>,
    tool_name: String,
}

#[derive(Deserialize)]
struct AssistantEvent {
    message: Message,
    parent_tool_use_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: String,
    model: String,
    content: Vec<Block>,
    usage: MessageUsage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    text: String,
    name: String,
    input: ToolInput,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[allow(clippy::struct_field_names)] // The names are Claude's.
struct MessageUsage {
    input_tokens: u64,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResultMessage {
    result: Option<String>,
    is_error: bool,
    subtype: String,
    errors: Vec<String>,
    session_id: Option<String>,
    permission_denials: Vec<Denial>,
    /// It covers only this run, without the agent's own subagents.
    usage: Option<MessageUsage>,
    /// This and `models` cover the whole conversation, with the runs that this one resumes.
    total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    models: BTreeMap<String, ModelUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(clippy::struct_field_names)] // The names are Claude's.
struct ModelUsage {
    input_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    output_tokens: u64,
}

impl Protocol for ClaudeJson {
    fn receive(&mut self, output: &[u8], conversation: &mut Conversation) {
        self.document.push(output);
        for line in self.lines.push(output) {
            self.read_event(&line, conversation);
        }
    }

    fn finish(&mut self, _exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        for line in self.lines.finish() {
            self.read_event(&line, conversation);
        }
        let message = match self.result.take() {
            Some(message) => message,
            // With `json` and `verbose` it prints a list of every message, and the result last.
            None if self.document.is_array() => self.document.parse::<Vec<_>>()?.pop()?,
            None => self.document.parse()?,
        };
        message.into_report(conversation)
    }
}

impl ClaudeJson {
    pub fn new(wanted_tools: Option<&[String]>) -> Self {
        Self { wanted_tools: wanted_tools.unwrap_or_default().to_vec(), ..Self::default() }
    }

    fn read_event(&mut self, line: &[u8], conversation: &mut Conversation) {
        let Some(event) = parse::<Event>(line) else { return };
        match (event.r#type.as_str(), event.subtype.as_str()) {
            ("system", "init") => {
                conversation.id = event.session_id;
                conversation.partial_answer.get_or_insert_default();
                self.tools = event.tools;
                self.warn_of_missing_tools(conversation);
            }
            ("system", "permission_denied") => conversation.deny(&event.tool_name),
            ("assistant", _) => {
                if let Some(event) = parse(line) {
                    self.read_message(event, conversation);
                }
            }
            ("result", _) => {
                self.result = parse(line);
                conversation.is_finished = true;
            }
            _ => {}
        }
    }

    fn read_message(&mut self, event: AssistantEvent, conversation: &mut Conversation) {
        let Message { id, model, content, usage } = event.message;
        // The program words its own errors as messages.
        if model == "<synthetic>" {
            return;
        }
        conversation.has_called_model = true;
        conversation.is_finished = false;
        if id.is_empty() || !self.counted_messages.contains(&id) {
            if self.counted_messages.len() == MAX_OPEN_MESSAGES {
                self.counted_messages.remove(0);
            }
            self.counted_messages.push(text::prefix(&id, 200).to_owned());
            // It is the usage at the start of the message, without most of the output.
            conversation.usage.is_lower_bound = true;
            conversation.usage.add_tokens(Tokens {
                input: usage.input_tokens,
                cached_input: usage.cache_read_input_tokens.unwrap_or_default(),
                cache_writes: usage.cache_creation_input_tokens.unwrap_or_default(),
                output: usage.output_tokens,
            });
        }
        let is_subagent = event.parent_tool_use_id.is_some();
        for block in content {
            if block.r#type == "tool_use" {
                conversation.set_progress(&block.input.describe(&block.name));
                // It lists no denial for a tool that it was started without.
                if !is_subagent && self.lacks(&block.name) {
                    conversation.deny(&block.name);
                }
            } else if block.r#type == "text" && !is_subagent {
                conversation.set_progress(&block.text);
                conversation.partial_answer = Some(block.text);
            }
        }
    }

    fn lacks(&self, tool: &str) -> bool {
        let Some(tools) = &self.tools else { return false };
        // It lists the tool `Agent` by its older name.
        !tools.iter().any(|name| name == tool || (name == "Task" && tool == "Agent"))
    }

    fn warn_of_missing_tools(&self, conversation: &mut Conversation) {
        let wanted = self.wanted_tools.iter().map(String::as_str);
        let missing: Vec<&str> = wanted.filter(|tool| self.lacks(tool)).collect();
        if !missing.is_empty() {
            conversation.warn(&format!(
                "the agent ran without the subagent's tools {}",
                missing.join(", ")
            ));
        }
    }
}

impl ResultMessage {
    fn into_report(self, conversation: &mut Conversation) -> Option<Report> {
        let report = if self.is_error || self.subtype.starts_with("error") {
            Report {
                error: Some(self.describe_error()),
                is_runner_healthy: self.subtype == "error_max_budget_usd",
                ..Report::default()
            }
        } else {
            Report { answer: Some(self.result?), ..Report::default() }
        };
        if self.session_id.is_some() {
            conversation.id = self.session_id;
        }
        for denial in &self.permission_denials {
            conversation.deny(&denial.tool_name);
        }
        let streamed = conversation.usage.tokens;
        if let Some(usd) = self.total_cost_usd {
            conversation.set_total_usd(usd);
            conversation.usage.is_lower_bound = false;
        }
        let tokens = self.models.values().map(|model| Tokens {
            input: model.input_tokens,
            cached_input: model.cache_read_input_tokens,
            cache_writes: model.cache_creation_input_tokens,
            output: model.output_tokens,
        });
        if let Some(total) = tokens.reduce(Tokens::plus) {
            conversation.set_total_tokens(total);
            conversation.usage.is_lower_bound = false;
        }
        if let Some(streamed) = streamed {
            let output = streamed.output.max(self.usage.unwrap_or_default().output_tokens);
            conversation.leave_out_cut_off_run(Tokens { output, ..streamed });
        }
        Some(report)
    }

    fn describe_error(&self) -> String {
        let mut parts = Vec::new();
        if !self.subtype.is_empty() && self.subtype != "success" {
            parts.push(self.subtype.as_str());
        }
        parts.extend(self.errors.iter().map(String::as_str));
        parts.extend(self.result.as_deref());
        parts.join(": ")
    }
}

//! `output: gemini-json`: what `gemini` prints with `--output-format stream-json` or `json`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::activity::ToolInput;
use super::json_document::{JsonDocument, JsonLines, MAX_JSON_BYTES, parse};
use super::protocol::{Conversation, Protocol, Report};
use super::usage::Tokens;
use crate::util::text;

/// How many calls of tools may wait for their results at once.
const MAX_OPEN_CALLS: usize = 256;
/// Without a user to ask, it has no tool that would need approval, and so calls that one unknown.
const DENIALS: [&str; 3] = ["tool_not_registered", "policy_violation", "path_not_in_workspace"];

#[derive(Default)]
pub struct GeminiJson {
    lines: JsonLines,
    document: JsonDocument,
    report: Option<Report>,
    /// The tools of the calls that have no result yet, by the id of the call.
    open_calls: BTreeMap<String, String>,
    /// Whether a tool was called since the agent last spoke, so that its next words start anew.
    has_called_tool: bool,
    last_error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    session_id: Option<String>,
    role: String,
    content: String,
    tool_name: String,
    tool_id: String,
    parameters: ToolInput,
    status: String,
    message: String,
    error: Option<Error>,
    stats: StreamStats,
}

/// It covers only this run, also in a resumed conversation.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StreamStats {
    total_tokens: u64,
    input_tokens: u64,
    cached: u64,
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    r#type: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    session_id: Option<String>,
    response: Option<String>,
    error: Option<Error>,
    stats: DocumentStats,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DocumentStats {
    models: BTreeMap<String, ModelStats>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelStats {
    tokens: ModelTokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelTokens {
    prompt: u64,
    cached: u64,
    tool: u64,
    candidates: u64,
    thoughts: u64,
}

impl Protocol for GeminiJson {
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
        self.report.take().or_else(|| self.read_document(conversation))
    }
}

impl GeminiJson {
    fn read_event(&mut self, line: &[u8], conversation: &mut Conversation) {
        let Some(event) = parse::<Event>(line) else { return };
        match event.r#type.as_str() {
            "init" => {
                conversation.id = event.session_id;
                conversation.partial_answer.get_or_insert_default();
            }
            "message" if event.role == "assistant" => self.add_words(&event.content, conversation),
            "tool_use" => {
                conversation.has_called_model = true;
                conversation.set_progress(&event.parameters.describe(&event.tool_name));
                self.has_called_tool = true;
                if self.open_calls.len() < MAX_OPEN_CALLS {
                    self.open_calls.insert(short(&event.tool_id), short(&event.tool_name));
                }
            }
            "tool_result" => {
                let tool = self.open_calls.remove(&short(&event.tool_id));
                if let (Some(tool), Some(error)) = (tool, event.error)
                    && DENIALS.contains(&error.r#type.as_str())
                {
                    conversation.deny(&tool);
                }
            }
            "error" => self.last_error = Some(event.message),
            "result" => self.read_result(event, conversation),
            _ => {}
        }
    }

    fn add_words(&mut self, words: &str, conversation: &mut Conversation) {
        conversation.has_called_model = true;
        conversation.set_progress("writing");
        let answer = conversation.partial_answer.get_or_insert_default();
        if std::mem::take(&mut self.has_called_tool) {
            answer.clear();
        }
        let kept = text::prefix(words, MAX_JSON_BYTES - answer.len());
        answer.push_str(kept);
        if kept.len() < words.len() {
            conversation.warn("the answer is cut at 4 MiB");
        }
    }

    fn read_result(&mut self, event: Event, conversation: &mut Conversation) {
        let StreamStats { total_tokens, input_tokens, cached, output_tokens } = event.stats;
        // Thinking is paid as output, but only the total includes it.
        let output = output_tokens.max(total_tokens.saturating_sub(input_tokens));
        if input_tokens > 0 || output > 0 {
            conversation.usage.tokens =
                Some(Tokens::with_cached_part(input_tokens, cached, output));
        }
        conversation.is_finished = true;
        self.report = Some(if event.status == "success" {
            let answer = conversation.partial_answer.take().unwrap_or_default();
            Report { answer: Some(answer), ..Report::default() }
        } else {
            let error = event.error.map(|error| error.message).or(self.last_error.take());
            Report { error: Some(error.unwrap_or(event.status)), ..Report::default() }
        });
    }

    fn read_document(&self, conversation: &mut Conversation) -> Option<Report> {
        let Document { session_id, response, error, stats } = self.document.parse()?;
        if response.is_none() && error.is_none() {
            return None;
        }
        conversation.id = session_id;
        for ModelStats { tokens } in stats.models.values() {
            let input = tokens.prompt.saturating_add(tokens.tool);
            let output = tokens.candidates.saturating_add(tokens.thoughts);
            conversation.usage.add_tokens(Tokens::with_cached_part(input, tokens.cached, output));
        }
        let error = error.map(|error| error.message);
        Some(Report { answer: response, error, ..Report::default() })
    }
}

fn short(name: &str) -> String {
    text::prefix(name, 200).to_owned()
}

//! `output: codex-jsonl`: the events that `codex exec --json` prints, one on each line.

use serde::Deserialize;

use super::json_document::{JsonLines, parse};
use super::protocol::{Conversation, Protocol, Report};
use super::usage::Tokens;

/// What the system says of a write that Codex's sandbox stopped, on Linux and on macOS.
const SANDBOX_ERRORS: [&str; 2] = ["Read-only file system", "Operation not permitted"];

#[derive(Default)]
pub struct CodexJsonl {
    lines: JsonLines,
    last_message: Option<String>,
    is_turn_complete: bool,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    thread_id: Option<String>,
    item: Item,
    usage: Option<ThreadUsage>,
    error: Error,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: String,
    status: String,
    text: String,
    command: String,
    aggregated_output: String,
    exit_code: Option<i64>,
    changes: Vec<FileChange>,
    tool: String,
    query: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FileChange {
    path: String,
}

/// It covers the whole conversation, with the runs that this one resumes.
#[derive(Deserialize)]
#[allow(clippy::struct_field_names)] // The names are Codex's.
struct ThreadUsage {
    input_tokens: u64,
    #[serde(default)]
    cached_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    message: String,
}

impl Protocol for CodexJsonl {
    fn receive(&mut self, output: &[u8], conversation: &mut Conversation) {
        for line in self.lines.push(output) {
            self.read_event(&line, conversation);
        }
    }

    fn finish(&mut self, _exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        for line in self.lines.finish() {
            self.read_event(&line, conversation);
        }
        let mut answer = self.last_message.take();
        if self.is_turn_complete {
            answer.get_or_insert_default();
        }
        if answer.is_none() && self.error.is_none() {
            return None;
        }
        Some(Report { answer, error: self.error.take(), ..Report::default() })
    }
}

impl CodexJsonl {
    fn read_event(&mut self, line: &[u8], conversation: &mut Conversation) {
        let Some(Event { r#type, thread_id, item, usage, error }) = parse(line) else { return };
        match (r#type.as_str(), usage) {
            ("thread.started", _) => conversation.id = thread_id,
            // An item of the type `error` is a notice from the program itself.
            ("item.started" | "item.completed", _) if item.r#type != "error" => {
                conversation.has_called_model = true;
                conversation.set_progress(&item.describe());
                if let Some(tool) = item.denied_tool() {
                    conversation.deny(tool);
                }
                if item.r#type == "agent_message" {
                    self.last_message = Some(item.text);
                }
            }
            ("turn.completed", Some(usage)) => {
                let ThreadUsage { input_tokens, cached_input_tokens, output_tokens } = usage;
                conversation.set_total_tokens(Tokens::with_cached_part(
                    input_tokens,
                    cached_input_tokens,
                    output_tokens,
                ));
                conversation.is_finished = true;
                self.is_turn_complete = true;
            }
            ("turn.failed", _) => self.error = Some(error.message),
            _ => {}
        }
    }
}

impl Item {
    fn describe(&self) -> String {
        match (self.r#type.as_str(), self.changes.first()) {
            ("agent_message" | "reasoning", _) => self.text.clone(),
            ("command_execution", _) => format!("shell {}", self.command),
            ("file_change", Some(change)) => format!("apply_patch {}", change.path),
            ("web_search", _) => format!("web_search {}", self.query),
            ("mcp_tool_call", _) => self.tool.clone(),
            (other, _) => other.to_owned(),
        }
    }

    /// Codex lists no denials, so they are told from how an item failed.
    fn denied_tool(&self) -> Option<&'static str> {
        if self.status != "failed" && self.status != "declined" {
            return None;
        }
        let was_stopped = self.exit_code.is_none()
            || SANDBOX_ERRORS.iter().any(|error| self.aggregated_output.contains(error));
        match self.r#type.as_str() {
            "file_change" => Some("apply_patch"),
            "command_execution" if was_stopped => Some("shell"),
            _ => None,
        }
    }
}

//! `output: codex-jsonl`: the events that `codex exec --json` prints, one on each line.

use serde::Deserialize;

use super::json_document::MAX_JSON_BYTES;
use super::protocol::{Conversation, Protocol, Report};

#[derive(Default)]
pub struct CodexJsonl {
    /// The start of a line whose end hasn't arrived.
    line: Vec<u8>,
    report: Report,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    item: Item,
    usage: Option<TurnUsage>,
    error: Error,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: String,
    text: String,
}

#[derive(Deserialize)]
struct TurnUsage {
    input_tokens: u64,
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    message: String,
}

impl Protocol for CodexJsonl {
    fn receive(&mut self, output: &[u8], conversation: &mut Conversation) {
        for piece in output.split_inclusive(|byte| *byte == b'\n') {
            // A longer line loses its end, and so is no event.
            let room = MAX_JSON_BYTES - self.line.len();
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.end_line(conversation);
            }
        }
    }

    fn finish(&mut self, _exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        self.end_line(conversation);
        if self.report.answer.is_none() && self.report.error.is_none() {
            return None;
        }
        Some(std::mem::take(&mut self.report))
    }
}

impl CodexJsonl {
    fn end_line(&mut self, conversation: &mut Conversation) {
        let event: Event = serde_json::from_slice(&self.line).unwrap_or_default();
        self.line.clear();
        match (event.r#type.as_str(), event.usage) {
            ("item.completed", _) if event.item.r#type == "agent_message" => {
                self.report.answer = Some(event.item.text);
            }
            ("turn.completed", Some(usage)) => {
                conversation.usage.add_tokens(super::Tokens::with_cached_part(
                    usage.input_tokens,
                    0,
                    usage.output_tokens,
                ));
                self.report.answer.get_or_insert_default();
            }
            ("turn.failed", _) => self.report.error = Some(event.error.message),
            _ => {}
        }
    }
}

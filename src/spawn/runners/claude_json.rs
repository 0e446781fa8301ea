//! `output: claude-json`: the one document that `claude -p --output-format json` prints.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::json_document::JsonDocument;
use super::protocol::{Conversation, Protocol, Report};

#[derive(Default)]
pub struct ClaudeJson {
    document: JsonDocument,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResultMessage {
    result: Option<String>,
    is_error: bool,
    subtype: String,
    errors: Vec<String>,
    total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    models: BTreeMap<String, ModelUsage>,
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
    fn receive(&mut self, output: &[u8], _conversation: &mut Conversation) {
        self.document.push(output);
    }

    fn finish(&mut self, _exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        // With `verbose` in the user's settings it prints every message, and the result last.
        let message: ResultMessage = if self.document.is_array() {
            self.document.parse::<Vec<_>>()?.pop()?
        } else {
            self.document.parse()?
        };
        let report = if message.is_error || message.subtype.starts_with("error") {
            Report {
                answer: None,
                error: Some(message.describe_error()),
                is_runner_healthy: message.subtype == "error_max_budget_usd",
                is_free: false,
            }
        } else {
            Report { answer: Some(message.result?), ..Report::default() }
        };
        let usage = &mut conversation.usage;
        usage.usd = message.total_cost_usd;
        for model in message.models.values() {
            usage.add_tokens(super::Tokens {
                input: model.input_tokens,
                cached_input: model.cache_read_input_tokens,
                cache_writes: model.cache_creation_input_tokens,
                output: model.output_tokens,
            });
        }
        Some(report)
    }
}

impl ResultMessage {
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

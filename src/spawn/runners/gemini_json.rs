//! `output: gemini-json`: the one document that `gemini --output-format json` prints.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::json_document::JsonDocument;
use super::protocol::{Conversation, Protocol, Report};

#[derive(Default)]
pub struct GeminiJson {
    document: JsonDocument,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    response: Option<String>,
    error: Option<Error>,
    stats: Stats,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    models: BTreeMap<String, ModelStats>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelStats {
    tokens: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    prompt: u64,
    tool: u64,
    candidates: u64,
    thoughts: u64,
}

impl Protocol for GeminiJson {
    fn receive(&mut self, output: &[u8], _conversation: &mut Conversation) {
        self.document.push(output);
    }

    fn finish(&mut self, _exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        let Output { response, error, stats } = self.document.parse()?;
        if response.is_none() && error.is_none() {
            return None;
        }
        let usage = &mut conversation.usage;
        for ModelStats { tokens } in stats.models.values() {
            usage.add_tokens(super::Tokens::with_cached_part(
                tokens.prompt.saturating_add(tokens.tool),
                0,
                tokens.candidates.saturating_add(tokens.thoughts),
            ));
        }
        let error = error.map(|error| error.message);
        Some(Report { answer: response, error, ..Report::default() })
    }
}

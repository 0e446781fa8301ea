//! Reading the JSON that agents print: one document when they end, or an event on each line.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::document::replace_lone_surrogates;

/// The largest JSON document, or line of JSONL, that is read.
pub const MAX_JSON_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct JsonDocument {
    output: Vec<u8>,
}

/// Cuts output into lines, however it arrives.
#[derive(Default)]
pub struct JsonLines {
    /// The start of a line whose end hasn't arrived.
    line: Vec<u8>,
}

impl JsonDocument {
    /// Adds a piece of output, as far as the limit allows.
    pub fn push(&mut self, output: &[u8]) {
        push_up_to_limit(&mut self.output, output);
    }

    pub fn is_array(&self) -> bool {
        self.without_notices().starts_with(b"[")
    }

    /// The first JSON value. Whatever follows it is ignored.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        parse(self.without_notices())
    }

    /// The output from its first line that starts a document. Agents print notices before it.
    fn without_notices(&self) -> &[u8] {
        let mut start = 0;
        for line in self.output.split_inclusive(|byte| *byte == b'\n') {
            if matches!(line.trim_ascii(), [b'{', ..] | [b'[', b'{', ..] | [b'[']) {
                break;
            }
            start += line.len();
        }
        &self.output[start..]
    }
}

impl JsonLines {
    /// Returns the lines that `output` completes, if they may be events.
    pub fn push(&mut self, output: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        for piece in output.split_inclusive(|byte| *byte == b'\n') {
            // A longer line loses its end, and so is no event.
            push_up_to_limit(&mut self.line, piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            if self.line.trim_ascii_start().starts_with(b"{") {
                lines.push(std::mem::take(&mut self.line));
            }
            self.line.clear();
        }
        lines
    }

    /// The last line, if the output didn't end with a line break.
    pub fn finish(&mut self) -> Vec<Vec<u8>> {
        self.push(b"\n")
    }
}

/// The first JSON value in `json`, with U+FFFD in place of each broken character.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    let text = String::from_utf8_lossy(json);
    serde_json::Deserializer::from_str(&replace_lone_surrogates(&text)).into_iter().next()?.ok()
}

/// Adds as much of `bytes` as [`MAX_JSON_BYTES`] leaves room for.
pub fn push_up_to_limit(buffer: &mut Vec<u8>, bytes: &[u8]) {
    let room = MAX_JSON_BYTES - buffer.len();
    buffer.extend_from_slice(&bytes[..bytes.len().min(room)]);
}

/// The arguments that say what a tool works on, as Claude Code and Gemini CLI name them. A tool
/// may give any of them another type than text.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolInput {
    command: Value,
    file_path: Value,
    pattern: Value,
    url: Value,
    query: Value,
    description: Value,
}

impl ToolInput {
    pub fn describe(&self, tool: &str) -> String {
        let Self { command, file_path, pattern, url, query, description } = self;
        match [command, file_path, pattern, url, query, description]
            .into_iter()
            .find_map(Value::as_str)
        {
            Some(subject) => format!("{tool} {subject}"),
            None => tool.to_owned(),
        }
    }
}

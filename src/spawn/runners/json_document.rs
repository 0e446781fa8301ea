//! Collecting the output of an agent that prints one JSON document when it ends.

use serde::de::DeserializeOwned;

/// The largest JSON document, or line of JSONL, that is read.
pub const MAX_JSON_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct JsonDocument {
    output: Vec<u8>,
}

impl JsonDocument {
    /// Adds a piece of output, as far as the limit allows.
    pub fn push(&mut self, output: &[u8]) {
        let room = MAX_JSON_BYTES - self.output.len();
        self.output.extend_from_slice(&output[..output.len().min(room)]);
    }

    pub fn is_array(&self) -> bool {
        self.without_notices().starts_with(b"[")
    }

    /// The first JSON value. Whatever follows it is ignored.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::Deserializer::from_slice(self.without_notices()).into_iter().next()?.ok()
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

//! Describing a call of a tool in a few words, for the progress of a spawn.

use serde::Deserialize;
use serde_json::Value;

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

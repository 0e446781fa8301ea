//! What a caller asks for, and who the caller is.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::audit::Attribution;

/// The ledger stores a digest of this struct's JSON, to recognize retries. So the names and the
/// order of these fields are part of a stored format, and a new one must be skipped when unset.
#[derive(Default, Serialize, Deserialize)]
pub struct SpawnRequest {
    pub description: String,
    pub prompt: String,
    pub agent_name: Option<String>,
    pub plan_id: Option<String>,
    #[serde(default = "first_round")]
    pub round: u64,
    pub runner: Option<String>,
    #[serde(default)]
    pub inject_context: bool,
    #[serde(default)]
    pub dry_run: bool,
    pub idempotency_key: Option<String>,
}

pub struct Caller {
    pub attribution: Attribution,
    /// The request id, in dialects where a retry repeats it.
    pub retry_id: Option<String>,
}

impl SpawnRequest {
    /// The agent's name as hooks and permission rules see it.
    pub(super) fn subagent_type(&self) -> &str {
        self.agent_name.as_deref().unwrap_or("general-purpose")
    }

    /// Takes over the fields that a `tool_input` of Claude Code's agent tool has.
    pub(super) fn apply_tool_input(&mut self, tool_input: &Value) {
        if let Some(prompt) = tool_input["prompt"].as_str() {
            prompt.clone_into(&mut self.prompt);
        }
        if let Some(description) = tool_input["description"].as_str() {
            description.clone_into(&mut self.description);
        }
        if let Some(name) = tool_input["subagent_type"].as_str() {
            self.agent_name = Some(name.to_owned());
        }
    }
}

fn first_round() -> u64 {
    1
}

//! What one run asks of its runner, beyond the prompt.

use serde::{Deserialize, Serialize};

use super::usage::Totals;
use crate::spawn::request::Access;
use crate::util::text;

const MAX_WORD_BYTES: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// `None` leaves the agent with the permissions that its own settings give it.
    pub access: Option<Access>,
    /// The model that the caller chose.
    pub model: Option<String>,
    pub subagent: SubagentLimits,
    pub resume: Option<Resume>,
}

/// What a subagent's file says about how it runs.
#[derive(Clone, Debug, Default)]
pub struct SubagentLimits {
    /// The only tools that it may use. `None` means all.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub model: Option<String>,
    /// Whether it asks for a read-only sandbox, as the files of Codex and Cursor can.
    pub is_read_only: bool,
}

impl SubagentLimits {
    pub fn leaves_out(&self, tool: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| text::wildcard_match(name, tool));
        is_in(&self.disallowed_tools) || self.tools.as_deref().is_some_and(|tools| !is_in(tools))
    }
}

/// What a later run needs to continue a conversation. It is stored in the spawn's record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resume {
    /// The agent's own id for the conversation.
    pub conversation_id: String,
    pub totals: Totals,
}

/// Whether `word`, a model's name or a conversation's id, is safe as a program's argument.
pub(super) fn is_plain_word(word: &str) -> bool {
    word.len() <= MAX_WORD_BYTES
        && word.starts_with(|first: char| first.is_ascii_alphanumeric())
        && word.chars().all(|each| each.is_ascii_alphanumeric() || "-_.:/@[]".contains(each))
}

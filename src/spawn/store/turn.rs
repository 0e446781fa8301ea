//! What a spawn's record keeps so that a later spawn can continue its conversation.

use serde::{Deserialize, Serialize};

use crate::spawn::request::Access;
use crate::spawn::runners::Resume;

/// One spawn as a part of a conversation. Only a spawn that was admitted has one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    pub runner: String,
    /// The checkout of the server that ran it.
    pub root: String,
    /// This and the next two are arguments, which a follow-up takes over unless it has its own.
    pub agent_name: Option<String>,
    pub access: Option<Access>,
    pub model: Option<String>,
    /// `None` until the runner has reported an id for it.
    pub conversation: Option<SavedConversation>,
    /// The spawn that continued the conversation after this one.
    pub next_spawn_id: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedConversation {
    #[serde(flatten)]
    pub resume: Resume,
    /// The id of the project's agent that it was last told to be.
    pub agent_id: Option<String>,
}

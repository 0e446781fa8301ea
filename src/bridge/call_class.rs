//! Sorting requests by how long they may last, so that long ones never use up the room of others.

use crate::handlers::registry::{self, LISTEN, Method};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallClass {
    /// Answered as soon as the server gets to it.
    Quick,
    /// Waits for an agent.
    Waiting,
    /// A subscription, which lasts until its caller leaves.
    Stream,
}

impl CallClass {
    /// The class of a request for `method`, whose params have this `name`.
    pub fn of(method: &str, name: Option<&str>) -> Self {
        let tool = match method {
            LISTEN => return Self::Stream,
            "tools/call" => name.unwrap_or_default(),
            _ => method,
        };
        // A client whose waiting calls take all its room must still be able to end them.
        if tool != "cancel_spawn" && registry::find_tool(tool).is_some_and(Method::may_finish_late)
        {
            Self::Waiting
        } else {
            Self::Quick
        }
    }
}

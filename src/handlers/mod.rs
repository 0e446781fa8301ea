//! The seven handlers, and the table that declares each once. Knows nothing of dialects or
//! credentials.

mod capabilities;
mod get_audit_log;
pub mod get_skill;
mod list_agents;
mod list_pitfalls;
mod list_skills;
pub mod mcp;
pub mod page;
mod reply;
pub mod spawn_agent;
mod table;

use std::rc::Rc;

use serde_json::Value;

pub use self::reply::Reply;
pub use self::table::{HANDLERS, Handler, find};
use crate::audit::Log;
use crate::catalog::Catalog;
use crate::error::CallError;
use crate::gates::{Admitted, Audience, Terms, Trust};
use crate::platform::clock::Moment;
use crate::platform::env::Environment;
use crate::settings::{Project, Settings};
use crate::spawn::{SpawnContext, Spawner, Ticket};

/// Anything that can be called through the gates.
pub struct Operation {
    pub terms: Terms,
    pub run: fn(&mut Context, &mut Admitted) -> Result<Answer, CallError>,
}

pub enum Answer {
    /// A handler's result.
    Reply(Rc<Reply>),
    /// A result in a shape that MCP defines.
    View(Value),
    /// The result comes later, under this ticket.
    Pending(Ticket),
}

impl Answer {
    /// The result of an operation that is a view.
    pub fn into_view(self) -> Value {
        match self {
            Self::View(body) => body,
            Self::Reply(_) | Self::Pending(_) => Value::Null,
        }
    }
}

/// All that handlers work with.
pub struct Context {
    pub project: Rc<Project>,
    pub settings: Rc<Settings>,
    pub environment: Environment,
    pub trust: Trust,
    pub catalog: Catalog,
    pub log: Log,
    pub poller: crate::platform::poll::Poller,
    pub spawner: Spawner,
    pub skill_replies: get_skill::Cache,
}

impl Context {
    /// The most bytes of text that one result may have.
    pub fn page_bytes(&self, audience: Audience) -> usize {
        match audience {
            Audience::Model => self.settings.policy.skillgate.limits.tool_result_bytes,
            Audience::Program | Audience::Person => usize::MAX,
        }
    }

    /// The spawner, and the rest of the context as it needs it.
    pub fn spawning(&mut self, now: Moment) -> (&mut Spawner, SpawnContext<'_>) {
        let Self { project, settings, environment, catalog, log, spawner, poller, .. } = self;
        (
            spawner,
            SpawnContext {
                project,
                settings,
                environment,
                catalog,
                poller,
                clock: Moment::now,
                log,
                now,
            },
        )
    }
}

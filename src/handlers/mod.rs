//! The seven handlers and the MCP methods, declared once in `registry`. They know nothing of
//! dialects or credentials.

mod cancel_spawn;
mod capabilities;
mod context;
mod get_audit_log;
mod get_skill;
mod hidden;
mod list_agents;
mod list_pitfalls;
mod list_skills;
mod lookup;
pub mod mcp;
mod needs;
pub mod registry;
mod reply;
mod spawn_agent;
pub mod suggest;
mod suggestion;
mod task;

pub use self::context::{ServerState, Setup};
pub use self::needs::Needs;
pub use self::reply::Reply;
pub use self::task::{Output, Phase, Poll, Task};

//! The seven handlers and the MCP methods, declared once in `registry`. They know nothing of
//! dialects or credentials.

mod cancel_spawn;
mod capabilities;
mod context;
mod fit;
mod get_audit_log;
mod get_skill;
mod hidden;
mod list_agents;
mod list_pitfalls;
mod list_skills;
mod lookup;
mod matches;
pub mod mcp;
mod needs;
mod page;
pub mod registry;
mod reply;
mod reply_cache;
mod skill_page;
mod spawn_agent;
mod state;
mod task;

pub use self::context::{ReadContext, ServerInfo, ToolInfo};
pub use self::needs::Needs;
pub use self::reply::Reply;
pub use self::state::{ServerState, Setup};
pub use self::task::{Output, Phase, Poll, Task};

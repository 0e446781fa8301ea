//! Agents: roles from team tables, subagent files and personas.

mod agent;
mod codex;
mod collection;
mod definition;
mod ids;
mod own_file;
mod set;
pub mod tables;
pub mod tools;

pub use self::agent::Agent;
pub(super) use self::collection::AgentFile;
pub use self::definition::{Definition, Limits};
pub use self::set::Agents;
pub use super::discovery::agents::Tier;

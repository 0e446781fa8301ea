//! Runners: the programs that act as agents, and the protocols that they speak.
//!
//! To add a protocol, implement [`Protocol`] in a file of its own and list it in `formats.rs`.

mod claude_json;
mod codex_jsonl;
mod formats;
mod gemini_json;
mod json_document;
mod program;
mod protocol;
mod run;
mod text;

pub use self::formats::protocol_for;
pub use self::program::{Runner, locate};
pub use self::protocol::{Conversation, Protocol, Report, Usage};
pub(super) use self::run::{AgentRun, Launch, RunOutcome};

//! Runners: the programs that act as agents, and the protocols that they speak.
//!
//! To add a protocol, implement [`Protocol`] in a file of its own and list it in [`protocol_for`].

mod acp;
mod claude;
mod codex;
mod commands;
mod gemini;
mod json_document;
mod meter;
mod opencode;
mod options;
mod outcome;
mod presets;
mod prices;
mod program;
mod protocol;
mod run;
mod usage;
mod variables;

pub use self::claude::answer_permission_request;
pub use self::commands::Commands;
pub use self::options::{Resume, RunOptions, describe_options};
pub(super) use self::outcome::RunOutcome;
pub use self::presets::Grant;
pub use self::prices::PriceList;
pub use self::program::Runner;
pub(super) use self::program::as_plain_text;
pub use self::protocol::{Conversation, PermissionDecision, Protocol, Report, protocol_for};
pub(super) use self::run::{AgentRun, RunInput};
pub use self::usage::{Totals, Usage};
pub use self::variables::possible_names;
pub use crate::hosts::transcript::Tokens;

//! The project's say in a spawn: its hooks and rules, and the user's approval of its commands.

mod approval;
pub(super) mod permission_rules;
mod run;
pub mod skill_rule;

pub use self::approval::CommandsToApprove;
pub use self::permission_rules::{Answer, Question};
pub(super) use self::run::{HookInput, HookRun, replaces_built_in_rule};
pub use self::run::{TOOL_USE_PREFIX, Verdict};
pub(super) use self::skill_rule::Outline;

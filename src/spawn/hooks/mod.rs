//! The project's say in a spawn: its hooks and rules, and the user's approval of its commands.

mod approval;
mod approvals;
mod outline;
pub(super) mod permission_rules;
mod question;
mod run;
pub(super) mod skill_rule;
mod verdict;

pub use self::approval::CommandsToApprove;
pub(super) use self::outline::Outline;
pub use self::question::{Answer, Question};
pub(super) use self::run::{HookInput, HookRun, TOOL_USE_PREFIX, replaces_built_in_rule};
pub use self::run::{OWN_CHECK, OWN_HOOK};
pub use self::verdict::Verdict;

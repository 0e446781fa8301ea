//! The budget that all processes on a project share, and the rest of what its ledger holds.

mod breaker;
mod calls;
mod ceilings;
mod charges;
mod ledger;
mod native;
#[cfg(test)]
mod tests;

pub use self::breaker::{BreakerChange, RunnerHealth};
pub use self::calls::{RetryKeys, SessionPlan};
pub use self::ceilings::{Ceiling, Scope, check_round, hard_stop_event};
pub use self::charges::Charges;
pub use self::ledger::{Ledger, LedgerFile, Run};
pub use self::native::NativeCall;

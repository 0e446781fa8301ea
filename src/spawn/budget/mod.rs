//! The budget that all processes on a project share, and the rest of what its ledger holds.

mod breaker;
mod charges;
mod ledger;
mod retries;
mod sessions;

pub(super) use self::breaker::{BreakerChange, RunnerHealth};
pub(super) use self::charges::{check_round, hard_stop_event};
pub use self::ledger::Ledger;
pub(super) use self::ledger::LedgerWriter;
pub(super) use self::retries::RetryKeys;
pub(super) use self::sessions::SessionPlan;

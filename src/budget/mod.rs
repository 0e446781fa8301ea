//! The budget that all processes on a project share. It is kept in the ledger, `budget.json`, which
//! is changed only under its lock.

mod breaker;
mod calls;
mod ceilings;
mod charges;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::breaker::Breakers;
pub use self::breaker::{BreakerChange, RunnerHealth};
pub use self::calls::{NativeCall, RetryKeys, SessionPlan};
use self::calls::{NativeSpawns, Retries, SessionPlans};
pub use self::ceilings::{Ceiling, Scope, check_round, hard_stop_event};
pub use self::charges::Charges;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::platform::fs;
use crate::platform::path::PathExt;
use crate::settings::policy::Budget;
use crate::util::money::Money;

const FILE: &str = "budget.json";
const LOCK_FILE: &str = "budget.lock";
/// Version 2 adds the totals of days. A program that knows only version 1 would drop them when it
/// writes, so the new number makes it refuse the file.
const FORMAT_VERSION: u32 = 2;
const MAX_BYTES: u64 = 16 << 20;
/// How long a change waits for another process to let go of the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    #[serde(rename = "v")]
    format_version: u32,
    #[serde(flatten)]
    pub charges: Charges,
    pub breakers: Breakers,
    pub retries: Retries,
    pub sessions: SessionPlans,
    #[serde(default, skip_serializing_if = "NativeSpawns::is_empty")]
    pub native: NativeSpawns,
}

/// The one field that every version of the file has.
#[derive(Deserialize)]
struct Version {
    v: u32,
}

/// The ledger of one state folder.
#[derive(Clone, Copy)]
pub struct LedgerFile<'a> {
    pub state_dir: &'a Path,
    /// Given a state folder and a spawn's id, tells what has become of that spawn.
    pub find_run: fn(&Path, &str) -> Run,
}

/// What has become of a spawn that has a reservation.
pub enum Run {
    Alive,
    NeverStarted,
    /// Its server died, or couldn't get the lock to settle it. This is the cost in its record, which
    /// is the whole reservation unless its model calls were followed or it was seen to end.
    Abandoned(Option<Money>),
}

impl LedgerFile<'_> {
    /// Lets `change` decide and write under the lock, and blocks until it has the lock. That suits
    /// a command; the server uses [`Self::try_update`].
    pub fn update_blocking<T>(
        self,
        now: Moment,
        change: impl FnOnce(&mut Ledger) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let lock =
            fs::open_private_in(self.state_dir, LOCK_FILE).map_err(|it| self.unusable(it))?;
        fs::lock(&lock, LOCK_TIMEOUT).map_err(|error| self.unusable(error))?;
        self.update_locked(now, change)
    }

    /// As [`Self::update_blocking`], but returns `None` while another process holds the lock. It
    /// fails once that has lasted too long since `first_try`.
    pub fn try_update<T>(
        self,
        first_try: Moment,
        now: Moment,
        change: impl FnOnce(&mut Ledger) -> Result<T, CallError>,
    ) -> Result<Option<T>, CallError> {
        let lock =
            fs::open_private_in(self.state_dir, LOCK_FILE).map_err(|it| self.unusable(it))?;
        if fs::try_lock(&lock).map_err(|error| self.unusable(error))? {
            return self.update_locked(now, change).map(Some);
        }
        if now.since(first_try) >= LOCK_TIMEOUT {
            let cause = "another process holds its lock and doesn't let go";
            return Err(self.unusable(cause).retry(Retry::AfterWait(None)));
        }
        Ok(None)
    }

    /// The changes are on disk when this returns. If `change` fails, none is kept.
    fn update_locked<T>(
        self,
        now: Moment,
        change: impl FnOnce(&mut Ledger) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let before = self.read(now)?;
        let mut ledger = before.clone();
        let result = change(&mut ledger)?;
        if ledger != before {
            ledger.charges.set_end_times(now);
            let bytes = serde_json::to_vec(&ledger).map_err(|error| self.unusable(error))?;
            fs::replace_private(&self.state_dir.join(FILE), &bytes)
                .map_err(|error| self.unusable(error))?;
        }
        Ok(result)
    }

    /// What still counts at `now`. The file is only ever replaced whole, so this needs no lock.
    pub fn read(self, now: Moment) -> Result<Ledger, CallError> {
        let bytes = match fs::read_optional(&self.state_dir.join(FILE), MAX_BYTES) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return Ok(Ledger { format_version: FORMAT_VERSION, ..Ledger::default() }),
            Err(error) => return Err(self.unusable(error)),
        };
        let damaged = |error| self.unusable(format!("{error}; move it away to start a new one"));
        let version = serde_json::from_slice::<Version>(&bytes).map_err(damaged)?.v;
        if !(1..=FORMAT_VERSION).contains(&version) {
            return Err(self.unusable(format!("it is in the newer format {version}")));
        }
        let mut ledger: Ledger = serde_json::from_slice(&bytes).map_err(damaged)?;
        ledger.format_version = FORMAT_VERSION;
        ledger.settle_abandoned_reservations(|spawn_id| (self.find_run)(self.state_dir, spawn_id));
        ledger.charges.total_expired(now);
        ledger.retries.remove_expired(&ledger.charges, now);
        ledger.sessions.remove_expired(now);
        Ok(ledger)
    }

    /// Without the ledger nobody knows what is left, so nothing is admitted.
    fn unusable(self, cause: impl Display) -> CallError {
        let file = self.state_dir.join(FILE);
        let hint = format!("The budget ledger {} can't be used: {cause}.", file.text());
        CallError::new(ErrorKind::Internal, hint)
    }
}

impl Ledger {
    /// Each ceiling on a sum of charges. A plan's is listed while it has a charge in the window,
    /// and that of unplanned spawns always.
    pub fn ceilings(&self, budget: &Budget, now: Moment) -> Vec<Ceiling<'_>> {
        let mut plans = self.charges.plans(now);
        plans.insert("");
        let scopes =
            plans.into_iter().map(Scope::Plan).chain([Scope::Project, Scope::Day, Scope::Month]);
        scopes.map(|scope| Ceiling::new(scope, &self.charges, budget, now)).collect()
    }

    pub fn check_breaker(&self, runner: &str, now: Moment) -> Result<(), CallError> {
        self.breakers.check(runner, &self.charges, now)
    }

    /// Adds what still counts in `other`. Doing so again changes nothing.
    pub fn absorb(&mut self, other: Self, now: Moment) {
        self.charges.absorb(other.charges, now);
        self.breakers.absorb(other.breakers);
        self.retries.absorb(other.retries);
        self.sessions.absorb(other.sessions);
    }

    fn settle_abandoned_reservations(&mut self, find_run: impl Fn(&str) -> Run) {
        for charge in self.charges.reservations() {
            match find_run(&charge.spawn_id) {
                Run::Alive => continue,
                Run::NeverStarted => {
                    charge.amount = Money::ZERO;
                    self.retries.forget(&charge.spawn_id);
                }
                Run::Abandoned(cost) => charge.amount = cost.unwrap_or(charge.amount),
            }
            charge.is_running = false;
        }
    }
}

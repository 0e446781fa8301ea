//! The ledger, `budget.json`: what all processes on a project share about spawns, and its lock.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::breaker::Breakers;
use super::ceilings::{Ceiling, Scope};
use super::charges::Charges;
use super::native::NativeSpawns;
use super::retries::Retries;
use super::sessions::SessionPlans;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::platform::fs;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::policy::Budget;
use crate::spawn::context::SpawnContext;
use crate::spawn::store::{CostSource, SpawnStore};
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
    pub(in crate::spawn) charges: Charges,
    pub(in crate::spawn) breakers: Breakers,
    pub(in crate::spawn) retries: Retries,
    pub(in crate::spawn) sessions: SessionPlans,
    #[serde(default, skip_serializing_if = "NativeSpawns::is_empty")]
    pub(in crate::spawn) native: NativeSpawns,
}

/// The one field that every version of the file has.
#[derive(Deserialize)]
struct Version {
    v: u32,
}

/// Makes one change to the ledger, without ever blocking on its lock.
#[derive(Default)]
pub struct LedgerWriter {
    /// When another process was first found to hold the lock.
    waiting_since: Option<Moment>,
}

impl Ledger {
    /// What still counts at `now`, with any ledger that this worktree has from before worktrees
    /// shared one.
    pub fn of_project(project: &Project, now: Moment) -> Result<Self, CallError> {
        let mut ledger = Self::read(&project.state_dir, now)?;
        ledger.absorb_earlier(project.earlier_state_dir(), now)?;
        Ok(ledger)
    }

    /// What still counts at `now`. The file is only ever replaced whole, so this needs no lock.
    pub fn read(state_dir: &Path, now: Moment) -> Result<Self, CallError> {
        let bytes = match fs::read_optional(&state_dir.join(FILE), MAX_BYTES) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return Ok(Self { format_version: FORMAT_VERSION, ..Self::default() }),
            Err(error) => return Err(unusable(state_dir, error)),
        };
        let damaged =
            |error| unusable(state_dir, format!("{error}; move it away to start a new one"));
        let version = serde_json::from_slice::<Version>(&bytes).map_err(damaged)?.v;
        if !(1..=FORMAT_VERSION).contains(&version) {
            return Err(unusable(state_dir, format!("it is in the newer format {version}")));
        }
        let mut ledger: Self = serde_json::from_slice(&bytes).map_err(damaged)?;
        ledger.format_version = FORMAT_VERSION;
        ledger.settle_abandoned_reservations(&SpawnStore::new(state_dir));
        ledger.charges.total_expired(now);
        ledger.retries.remove_expired(&ledger.charges, now);
        ledger.sessions.remove_expired(now);
        Ok(ledger)
    }

    /// Each ceiling on a sum of charges. A plan's is listed while it has a charge in the window,
    /// and that of unplanned spawns always.
    pub fn ceilings(&self, budget: &Budget, now: Moment) -> Vec<Ceiling<'_>> {
        let mut plans = self.charges.plans(now);
        plans.insert("");
        let scopes =
            plans.into_iter().map(Scope::Plan).chain([Scope::Project, Scope::Day, Scope::Month]);
        scopes.map(|scope| Ceiling::new(scope, &self.charges, budget, now)).collect()
    }

    /// Charges a native spawn its `estimate`, as an unplanned spawn, if every ceiling allows it.
    pub fn charge_estimate(
        &mut self,
        spawn_id: &str,
        estimate: Money,
        budget: &Budget,
        now: Moment,
    ) -> Result<(), CallError> {
        self.charges.allowance("", estimate, budget, now)?;
        self.charges.charge_estimate(spawn_id, estimate, now + budget.window);
        Ok(())
    }

    /// Whether [`Self::correct_estimate`] would find an estimate.
    pub fn has_estimate(&self, spawn_id: &str) -> bool {
        self.charges.has_estimate(spawn_id)
    }

    /// Charges a native spawn its real `cost` in place of its estimate, which is returned. `None`,
    /// and no change, if the estimate was corrected before, is over a day old or was never charged.
    pub fn correct_estimate(
        &mut self,
        spawn_id: &str,
        cost: Money,
        budget: &Budget,
        now: Moment,
    ) -> Option<Money> {
        self.charges.correct_estimate(spawn_id, cost, now + budget.window)
    }

    pub(in crate::spawn) fn check_breaker(
        &self,
        runner: &str,
        now: Moment,
    ) -> Result<(), CallError> {
        self.breakers.check(runner, &self.charges, now)
    }

    /// Lets `change` decide and write under the lock, and blocks until it has the lock. That suits
    /// a command; the server uses a [`LedgerWriter`].
    pub(in crate::spawn) fn update_blocking<T>(
        state_dir: &Path,
        earlier_state_dir: Option<&Path>,
        now: Moment,
        change: impl FnOnce(&mut Self) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let lock = open_lock(state_dir)?;
        fs::lock(&lock, LOCK_TIMEOUT).map_err(|error| unusable(state_dir, error))?;
        Self::update_locked(state_dir, earlier_state_dir, now, change)
    }

    /// The changes are on disk when this returns. If `change` fails, none is kept.
    fn update_locked<T>(
        state_dir: &Path,
        earlier_state_dir: Option<&Path>,
        now: Moment,
        change: impl FnOnce(&mut Self) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let before = Self::read(state_dir, now)?;
        let mut ledger = before.clone();
        ledger.absorb_earlier(earlier_state_dir, now)?;
        let result = change(&mut ledger)?;
        if ledger != before {
            ledger.charges.set_end_times(now);
            let bytes = serde_json::to_vec(&ledger).map_err(|error| unusable(state_dir, error))?;
            fs::replace_private(&state_dir.join(FILE), &bytes)
                .map_err(|error| unusable(state_dir, error))?;
        }
        Ok(result)
    }

    /// Adds what still counts in a worktree's own ledger, which is left as it is.
    fn absorb_earlier(&mut self, folder: Option<&Path>, now: Moment) -> Result<(), CallError> {
        let Some(folder) = folder else { return Ok(()) };
        let earlier = Self::read(folder, now)?;
        self.charges.absorb(earlier.charges, now);
        self.breakers.absorb(earlier.breakers);
        self.retries.absorb(earlier.retries);
        self.sessions.absorb(earlier.sessions);
        Ok(())
    }

    /// A reservation is abandoned if its server died, or couldn't get the lock to settle it. It
    /// then counts at the cost in the spawn's record, which is the whole reservation unless the
    /// run's model calls were followed or it was seen to end.
    fn settle_abandoned_reservations(&mut self, store: &SpawnStore<'_>) {
        for charge in self.charges.reservations() {
            if store.is_claimed(&charge.spawn_id) {
                continue;
            }
            charge.is_running = false;
            if let Some(record) = store.load(&charge.spawn_id) {
                charge.amount = record.cost.amount;
                if record.cost.source == CostSource::None {
                    self.retries.forget(&charge.spawn_id);
                }
            }
        }
    }
}

impl LedgerWriter {
    /// Lets `change` decide and write under the lock. While another process holds the lock, this
    /// returns `None` and asks to be called again; it fails once that has lasted too long.
    pub fn try_update<T>(
        &mut self,
        context: &SpawnContext<'_>,
        change: impl FnOnce(&mut Ledger) -> Result<T, CallError>,
    ) -> Result<Option<T>, CallError> {
        let (state_dir, now) = (&context.project.state_dir, context.now());
        let lock = open_lock(state_dir)?;
        if fs::try_lock(&lock).map_err(|error| unusable(state_dir, error))? {
            let earlier_state_dir = context.project.earlier_state_dir();
            return Ledger::update_locked(state_dir, earlier_state_dir, now, change).map(Some);
        }
        let waiting_since = *self.waiting_since.get_or_insert(now);
        if now.since(waiting_since) >= LOCK_TIMEOUT {
            let cause = "another process holds its lock and doesn't let go";
            return Err(unusable(state_dir, cause).retry(Retry::AfterWait(None)));
        }
        context.wake_to_retry_lock();
        Ok(None)
    }
}

/// Opens the lock file. A lock that is taken on it lasts until it is dropped.
fn open_lock(state_dir: &Path) -> Result<File, CallError> {
    fs::create_private_folder(state_dir).map_err(|error| unusable(state_dir, error))?;
    fs::open_private(&state_dir.join(LOCK_FILE)).map_err(|error| unusable(state_dir, error))
}

/// Without the ledger nobody knows what is left, so nothing is admitted.
fn unusable(state_dir: &Path, cause: impl Display) -> CallError {
    let file = state_dir.join(FILE);
    let hint = format!("The budget ledger {} can't be used: {cause}.", file.text());
    CallError::new(ErrorKind::Internal, hint)
}

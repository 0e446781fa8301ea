//! The ledger, `budget.json`: what all processes on a project share about spawns, and its lock.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::breaker::Breakers;
use super::charges::Charges;
use super::retries::Retries;
use super::sessions::SessionPlans;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::platform::fs;
use crate::spawn::context::SpawnContext;
use crate::spawn::store::{CostSource, SpawnStore};

const FILE: &str = "budget.json";
const LOCK_FILE: &str = "budget.lock";
const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;
/// How long a change waits for another process to let go of the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    #[serde(rename = "v")]
    format_version: u32,
    pub(in crate::spawn) charges: Charges,
    pub(in crate::spawn) breakers: Breakers,
    pub(in crate::spawn) retries: Retries,
    pub(in crate::spawn) sessions: SessionPlans,
}

/// Makes one change to the ledger, without ever blocking on its lock.
#[derive(Default)]
pub struct LedgerWriter {
    /// When another process was first found to hold the lock.
    waiting_since: Option<Moment>,
}

impl Ledger {
    /// What still counts at `now`. The file is only ever replaced whole, so this needs no lock.
    pub fn read(state_dir: &Path, now: Moment) -> Result<Self, CallError> {
        let bytes = match fs::read_optional(&state_dir.join(FILE), MAX_BYTES) {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return Ok(Self { format_version: FORMAT_VERSION, ..Self::default() }),
            Err(error) => return Err(unusable(state_dir, error)),
        };
        let mut ledger: Self = serde_json::from_slice(&bytes).map_err(|error| {
            unusable(state_dir, format!("{error}; move it away to start a new one"))
        })?;
        if ledger.format_version != FORMAT_VERSION {
            let cause = format!("it is in the newer format {}", ledger.format_version);
            return Err(unusable(state_dir, cause));
        }
        ledger.settle_abandoned_reservations(&SpawnStore::new(state_dir));
        ledger.charges.remove_expired(now);
        ledger.retries.remove_expired(&ledger.charges, now);
        ledger.sessions.remove_expired(now);
        Ok(ledger)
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
        now: Moment,
        change: impl FnOnce(&mut Self) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let lock = open_lock(state_dir)?;
        fs::lock(&lock, LOCK_TIMEOUT).map_err(|error| unusable(state_dir, error))?;
        Self::update_locked(state_dir, now, change)
    }

    /// The changes are on disk when this returns. If `change` fails, none is kept.
    fn update_locked<T>(
        state_dir: &Path,
        now: Moment,
        change: impl FnOnce(&mut Self) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let before = Self::read(state_dir, now)?;
        let mut ledger = before.clone();
        let result = change(&mut ledger)?;
        if ledger != before {
            let bytes = serde_json::to_vec(&ledger).map_err(|error| unusable(state_dir, error))?;
            fs::replace_private(&state_dir.join(FILE), &bytes)
                .map_err(|error| unusable(state_dir, error))?;
        }
        Ok(result)
    }

    /// A reservation is abandoned if its server died, or couldn't get the lock to settle it. It
    /// then counts at the cost in the spawn's record, which is the whole reservation unless the run
    /// was seen to end.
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
            return Ledger::update_locked(state_dir, now, change).map(Some);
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
    let hint = format!("The budget ledger {} can't be used: {cause}.", file.display());
    CallError::new(ErrorKind::Internal, hint)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::policy::Budget;
    use crate::util::money::Money;

    #[test]
    fn a_charge_counts_until_it_expires_and_a_claimed_reservation_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let at = |seconds| Moment::default() + Duration::from_secs(seconds);
        let micros = Money::from_micros;
        let claim = SpawnStore::new(folder.path()).claim("00000000000000aa").unwrap();
        let fill = |ledger: &mut Ledger| {
            ledger.charges.charge("00000000000000bb", "", micros(1), at(300));
            ledger.charges.reserve("00000000000000aa", "", micros(2), at(1_200));
            Ok(())
        };
        Ledger::update_blocking(folder.path(), at(0), fill).unwrap();
        let limit = micros(10);
        let budget =
            Budget { per_spawn: limit, per_plan: limit, per_project: limit, ..Budget::default() };
        let left_at = |seconds| {
            let ledger = Ledger::read(folder.path(), at(seconds)).unwrap();
            ledger.charges.allowance("", Money::ZERO, &budget, at(seconds)).unwrap()
        };
        assert_eq!(left_at(299), micros(7));
        assert_eq!(left_at(300), micros(8));
        assert_eq!(left_at(9_999), micros(8));
        drop(claim);
        assert_eq!(left_at(1_199), micros(8));
        assert_eq!(left_at(1_200), micros(10));
    }
}

//! `budget.json`: what every process on a project shares about spawns, and its lock.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::breaker::Circuit;
use super::budget::Charge;
use super::plan::SessionPlan;
use super::record;
use super::retry::Retry;
use crate::error::{CallError, ErrorKind};
use crate::platform::clock::Moment;
use crate::platform::fs;

const FILE: &str = "budget.json";
const LOCK: &str = "budget.lock";
const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    v: u32,
    pub(super) charges: Vec<Charge>,
    /// By runner.
    pub(super) breakers: BTreeMap<String, Circuit>,
    pub(super) retries: Vec<Retry>,
    pub(super) sessions: Vec<SessionPlan>,
}

impl Ledger {
    /// What still counts at `now`. The file is only ever replaced whole, so this needs no lock.
    pub fn read(folder: &Path, now: Moment) -> Result<Self, CallError> {
        let bytes = fs::read_optional(&folder.join(FILE), MAX_BYTES)
            .map_err(|error| unusable(folder, error))?;
        let Some(bytes) = bytes else { return Ok(Self { v: FORMAT_VERSION, ..Self::default() }) };
        let mut ledger: Self = serde_json::from_slice(&bytes).map_err(|error| {
            unusable(folder, format!("{error}; move it away to start a new one"))
        })?;
        if ledger.v != FORMAT_VERSION {
            return Err(unusable(folder, format!("it is in the newer format {}", ledger.v)));
        }
        let Self { charges, retries, sessions, .. } = &mut ledger;
        for charge in charges.iter_mut() {
            charge.is_running &= record::is_claimed(folder, &charge.spawn_id);
        }
        charges.retain(|charge| charge.is_running || now.unix_ms < charge.expires_ms);
        let is_running =
            |id: &str| charges.iter().any(|charge| charge.is_running && charge.spawn_id == id);
        retries.retain(|retry| now.unix_ms < retry.expires_ms || is_running(&retry.spawn_id));
        sessions.retain(|session| now.unix_ms < session.expires_ms);
        Ok(ledger)
    }

    /// Lets `change` decide and write under the lock. Its changes are on disk when this returns.
    pub fn update<T>(
        folder: &Path,
        now: Moment,
        change: impl FnOnce(&mut Self) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let lock = fs::create_private_folder(folder)
            .and_then(|()| fs::open_private(&folder.join(LOCK)))
            .and_then(|lock| fs::lock(&lock, PATIENCE).map(|()| lock))
            .map_err(|error| unusable(folder, error))?;
        let before = Self::read(folder, now)?;
        let mut ledger = before.clone();
        let result = change(&mut ledger)?;
        if ledger != before {
            let bytes = serde_json::to_vec(&ledger).map_err(|error| unusable(folder, error))?;
            fs::replace_private(&folder.join(FILE), &bytes)
                .map_err(|error| unusable(folder, error))?;
        }
        drop(lock);
        Ok(result)
    }
}

/// Without the ledger nobody knows what is left, so nothing is admitted.
fn unusable(folder: &Path, cause: impl Display) -> CallError {
    let hint = format!("The budget ledger {} can't be used: {cause}.", folder.join(FILE).display());
    CallError::new(ErrorKind::Internal, hint)
}

//! The parts of the server that spawning uses.

use std::time::Duration;

use super::store::SpawnStore;
use crate::audit::{Event, Log};
use crate::budget::Ledger;
use crate::catalog::Catalog;
use crate::error::CallError;
use crate::platform::clock::{Clock, Moment};
use crate::platform::env::{self, Environment};
use crate::platform::poll::Poller;
use crate::project::Project;
use crate::settings::Settings;

/// Nothing tells us when another process lets go of a lock, so it is tried this often.
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(2);

pub struct SpawnContext<'a> {
    pub project: &'a Project,
    pub settings: &'a Settings,
    pub environment: &'a Environment,
    pub catalog: &'a Catalog,
    pub log: &'a mut Log,
    pub poller: &'a Poller,
    pub clock: Clock,
    /// Whether callers are on other machines.
    pub is_remote: bool,
}

impl<'a> SpawnContext<'a> {
    /// Whether this process was started by an agent that skillgate spawned.
    pub(super) fn is_in_spawned_agent(&self) -> bool {
        self.environment.get(env::SPAWN_DEPTH).is_some_and(|depth| depth != "0")
    }

    pub(super) fn now(&self) -> Moment {
        (self.clock)()
    }

    pub(super) fn store(&self) -> SpawnStore<'a> {
        SpawnStore::of_project(self.project)
    }

    /// While another process holds the log's lock, this returns `None` and asks to be called again.
    pub(super) fn try_log(&mut self, event: &Event) -> Result<Option<()>, CallError> {
        let is_logged = self.log.try_record(event, (self.clock)())?;
        if !is_logged {
            self.wake_to_retry_lock();
        }
        Ok(is_logged.then_some(()))
    }

    /// Asks for another step soon, because another process holds a lock that this step needed.
    fn wake_to_retry_lock(&self) {
        self.poller.wake_at(self.now().monotonic + LOCK_RETRY_INTERVAL);
    }
}

/// Makes one change to the ledger, without ever blocking on its lock.
#[derive(Default)]
pub struct LedgerWriter(Option<Moment>);

impl LedgerWriter {
    /// While another process holds the lock, this returns `None` and asks to be called again.
    pub fn try_update<T>(
        &mut self,
        context: &SpawnContext<'_>,
        change: impl FnOnce(&mut Ledger) -> Result<T, CallError>,
    ) -> Result<Option<T>, CallError> {
        let now = context.now();
        let result =
            super::ledger(context.project).try_update(*self.0.get_or_insert(now), now, change)?;
        if result.is_none() {
            context.wake_to_retry_lock();
        }
        Ok(result)
    }
}

//! The parts of the server that spawning uses.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::store::SpawnStore;
use crate::audit::{Event, Log};
use crate::budget::Ledger;
use crate::catalog::Catalog;
use crate::error::CallError;
use crate::platform::clock::{Clock, Moment};
use crate::platform::env::Environment;
use crate::platform::poll::Poller;
use crate::platform::random::Random;
use crate::project::Project;

/// Nothing tells us when another process lets go of a lock, so it is tried this often.
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// All spawns of a process share one. Nothing in it is borrowed while a spawn waits.
pub struct SpawnContext {
    pub project: Rc<Project>,
    pub environment: Environment,
    /// The server replaces it after each scan.
    pub catalog: RefCell<Catalog>,
    pub log: Rc<RefCell<Log>>,
    pub poller: Poller,
    pub clock: Clock,
    pub random: Random,
    /// Whether callers are on other machines.
    pub is_remote: bool,
}

/// `None` while another process holds a lock. The poller is then asked for another try.
pub type Attempted<T> = Result<Option<T>, CallError>;

impl SpawnContext {
    pub(super) fn now(&self) -> Moment {
        (self.clock)()
    }

    pub(super) fn store(&self) -> SpawnStore<'_> {
        SpawnStore::of_project(&self.project)
    }

    pub(super) fn try_log(&self, event: &Event) -> Attempted<()> {
        let is_logged = self.log.borrow_mut().try_record(event, self.now())?;
        Ok(self.retry_if_none(is_logged.then_some(())))
    }

    /// It fails once the lock has been another's for too long since `first_try`.
    pub(super) fn try_update_ledger<T>(
        &self,
        first_try: Moment,
        change: impl FnOnce(&mut Ledger) -> Result<T, CallError>,
    ) -> Attempted<T> {
        let result = super::ledger(&self.project).try_update(first_try, self.now(), change)?;
        Ok(self.retry_if_none(result))
    }

    fn retry_if_none<T>(&self, result: Option<T>) -> Option<T> {
        if result.is_none() {
            self.poller.wake_at(self.now().monotonic + LOCK_RETRY_INTERVAL);
        }
        result
    }
}

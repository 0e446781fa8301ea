//! The ledger on disk, as time passes.

use std::time::Duration;

use jiff::Timestamp;
use tempfile::{TempDir, TempPath};

use super::{Ledger, LedgerFile, Run};
use crate::error::{ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::settings::policy::Budget;
use crate::util::money::Money;

const ID: &str = "00000000000000aa";
const WINDOW: Duration = Duration::from_secs(300);
const LIMIT: u64 = 10;

/// A time in 2027, written as `MM-DDThh:mm`.
fn at(time: &str) -> Moment {
    let timestamp: Timestamp = format!("2027-{time}:00Z").parse().unwrap();
    Moment { unix_ms: timestamp.as_millisecond(), ..Moment::default() }
}

fn micros(amount: u64) -> Money {
    Money::from_micros(amount)
}

/// A ledger under a budget in which only one ceiling matters.
struct Fixture {
    folder: TempDir,
    budget: Budget,
}

impl Fixture {
    fn new(set_limit: impl FnOnce(&mut Budget)) -> Self {
        let (per_spawn, per_plan, per_project) = (micros(999), micros(999), micros(999));
        let mut budget =
            Budget { per_spawn, per_plan, per_project, window: WINDOW, ..Budget::default() };
        set_limit(&mut budget);
        Self { folder: tempfile::tempdir().unwrap(), budget }
    }

    fn with_daily_cap() -> Self {
        Self::new(|budget| budget.per_day = Some(micros(LIMIT)))
    }

    fn update<T>(&self, time: &str, change: impl FnOnce(&mut Ledger) -> T) -> T {
        self.file().update_blocking(at(time), |ledger| Ok(change(ledger))).unwrap()
    }

    /// A run is alive while there is a file with its id.
    fn file(&self) -> LedgerFile<'_> {
        LedgerFile {
            state_dir: self.folder.path(),
            find_run: |folder, id| {
                if folder.join(id).exists() { Run::Alive } else { Run::Abandoned(None) }
            },
        }
    }

    fn charge(&self, spawn_id: &str, amount: u64, time: &str) {
        let expiry = at(time) + WINDOW;
        self.update(time, |ledger| ledger.charges.charge(spawn_id, "", micros(amount), expiry));
    }

    /// Reserves for a run of at most 15 minutes, which lives until its claim is dropped.
    fn reserve(&self, amount: u64, time: &str) -> TempPath {
        let claim = tempfile::Builder::new().prefix(ID).rand_bytes(0).tempfile_in(&self.folder);
        let deadline = at(time) + Duration::from_secs(900);
        self.update(time, |ledger| {
            ledger.charges.reserve(ID, "", micros(amount), deadline, deadline + WINDOW);
        });
        claim.unwrap().into_temp_path()
    }

    fn allowance(&self, estimate: u64, time: &str) -> Result<Money, (ErrorKind, Retry)> {
        let ledger = self.file().read(at(time)).unwrap();
        let allowance = ledger.charges.allowance("", micros(estimate), &self.budget, at(time));
        allowance.map_err(|error| (error.kind, error.retry))
    }

    fn left(&self, time: &str) -> Money {
        self.allowance(0, time).unwrap()
    }
}

#[test]
fn a_charge_counts_until_it_expires_and_a_claimed_reservation_for_ever() {
    let fixture = Fixture::new(|budget| budget.per_plan = micros(LIMIT));
    fixture.charge("b", 1, "03-01T12:00");
    let claim = fixture.reserve(2, "03-01T12:00");
    assert_eq!(fixture.left("03-01T12:04"), micros(7));
    assert_eq!(fixture.left("03-01T12:05"), micros(8));
    assert_eq!(fixture.left("03-09T12:00"), micros(8));
    drop(claim);
    assert_eq!(fixture.left("03-01T12:19"), micros(8));
    assert_eq!(fixture.left("03-01T12:20"), micros(10));
}

#[test]
fn a_day_counts_each_charge_once_and_refuses_until_midnight() {
    let fixture = Fixture::with_daily_cap();
    fixture.charge("a", 1, "03-01T00:00");
    fixture.charge("b", 2, "03-01T12:00");
    fixture.charge("c", 4, "03-01T23:58");
    assert_eq!(fixture.left("03-01T23:59"), micros(3));
    let wait = Retry::AfterWait(Some(Duration::from_secs(60)));
    assert_eq!(fixture.allowance(4, "03-01T23:59"), Err((ErrorKind::OverDayBudget, wait)));
    assert_eq!(fixture.left("03-02T00:00"), micros(10));
}

#[test]
fn a_month_adds_up_its_own_days() {
    let fixture = Fixture::new(|budget| budget.per_month = Some(micros(LIMIT)));
    fixture.charge("a", 1, "02-28T23:59");
    fixture.charge("b", 2, "03-01T00:00");
    fixture.charge("c", 4, "03-30T00:00");
    assert_eq!(fixture.left("03-31T00:00"), micros(4));
    let wait = Retry::AfterWait(Some(Duration::from_secs(86_400)));
    assert_eq!(fixture.allowance(5, "03-31T00:00"), Err((ErrorKind::OverMonthBudget, wait)));
    assert_eq!(fixture.left("04-01T00:00"), micros(10));
}

#[test]
fn a_run_that_crosses_midnight_is_reserved_on_both_days_and_charged_to_the_second() {
    let fixture = Fixture::with_daily_cap();
    let _claim = fixture.reserve(6, "03-01T23:55");
    assert_eq!(fixture.left("03-01T23:59"), micros(4));
    let unknown_wait = Err((ErrorKind::OverDayBudget, Retry::AfterWait(None)));
    assert_eq!(fixture.allowance(5, "03-02T00:01"), unknown_wait);
    fixture.charge(ID, 3, "03-02T00:02");
    assert_eq!(fixture.left("03-02T18:00"), micros(7));
}

#[test]
fn the_reservation_of_a_killed_server_stays_in_its_day() {
    let fixture = Fixture::with_daily_cap();
    drop(fixture.reserve(6, "03-01T08:00"));
    assert_eq!(fixture.left("03-02T08:00"), micros(10));
    fixture.charge("b", 1, "03-01T09:00");
    assert_eq!(fixture.left("03-01T23:00"), micros(3));
}

#[test]
fn a_native_estimate_is_corrected_once_even_after_its_window() {
    let fixture = Fixture::with_daily_cap();
    let budget = &fixture.budget;
    let start = "03-01T08:00";
    fixture.update(start, |ledger| {
        ledger.charges.charge_estimate(ID, micros(2), budget, at(start)).unwrap();
    });
    fixture.charge("b", 1, "03-01T09:00");
    assert_eq!(fixture.left("03-01T09:30"), micros(7));
    let correct = |time| {
        fixture
            .update(time, |ledger| ledger.charges.correct_estimate(ID, micros(5), budget, at(time)))
    };
    assert_eq!(correct("03-01T10:00"), Some(micros(2)));
    assert_eq!(correct("03-01T10:01"), None);
    assert_eq!(fixture.left("03-01T23:00"), micros(4));
}

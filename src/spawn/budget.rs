//! The ceilings, and the charges that count against them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::SpawnContext;
use super::ledger::Ledger;
use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::settings::policy::Budget;
use crate::util::money::Money;

const ROUNDS: ErrorKind = ErrorKind::TooManyRounds;
const PER_SPAWN: ErrorKind = ErrorKind::OverSpawnBudget;
const PER_PLAN: ErrorKind = ErrorKind::OverPlanBudget;
const PER_PROJECT: ErrorKind = ErrorKind::OverProjectBudget;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub spawn_id: String,
    /// Empty for unplanned spawns.
    plan: String,
    #[serde(rename = "micro_usd")]
    amount: Money,
    /// When it leaves the window. For a reservation, as if the run will last until its timeout.
    pub expires_ms: i64,
    #[serde(rename = "running")]
    pub is_running: bool,
}

pub fn check_round(round: u64, budget: &Budget) -> Result<(), CallError> {
    if round <= budget.max_rounds {
        return Ok(());
    }
    let hint = format!("A debate may have {} rounds. Decide on what you have.", budget.max_rounds);
    Err(CallError::new(ROUNDS, hint).retry(Retry::Never))
}

/// Gives a refusal by the budget its own event. The call's event follows, and reports a bad log.
pub fn record_stop(failure: &CallError, attribution: &Attribution, host: &mut SpawnContext<'_>) {
    if [ROUNDS, PER_SPAWN, PER_PLAN, PER_PROJECT].contains(&failure.kind) {
        let event = attribution.event("budget_hard_stop").with("reason", failure.kind.name());
        let _ = host.log.record_durably(&event, host.now);
    }
}

impl Ledger {
    /// The most that a spawn on `plan` may cost, if that covers its `estimate`.
    pub fn allowance(
        &self,
        plan: &str,
        estimate: Money,
        budget: &Budget,
        now: Moment,
    ) -> Result<Money, CallError> {
        if estimate > budget.per_spawn {
            let hint = format!(
                "The estimate of {estimate} is over the {} that a spawn may cost. Shorten the prompt.",
                budget.per_spawn
            );
            return Err(CallError::new(PER_SPAWN, hint));
        }
        let of_plan = self.charges.iter().filter(|charge| charge.plan == plan).collect();
        let ceilings: [(_, _, _, Vec<&Charge>); 2] = [
            (PER_PLAN, "plan", budget.per_plan, of_plan),
            (PER_PROJECT, "project", budget.per_project, self.charges.iter().collect()),
        ];
        ceilings.into_iter().try_fold(budget.per_spawn, |allowance, (kind, owner, ceiling, charges)| {
            let left = ceiling.saturating_sub(charges.iter().map(|charge| charge.amount).sum());
            if estimate <= left {
                return Ok(allowance.min(left));
            }
            let hint = format!(
                "This {owner} has {left} left of {ceiling} in any {:?}, and the estimate is {estimate}. \
                 A run that is under way, or that failed with no report, counts at its full cap.",
                budget.window
            );
            let retry = if estimate > ceiling { Retry::AfterChange } else { Retry::AfterWait(first_relief(&charges, now)) };
            Err(CallError::new(kind, hint).retry(retry))
        })
    }

    /// How many agents run, in any process.
    pub fn running(&self) -> usize {
        self.charges.iter().filter(|charge| charge.is_running).count()
    }

    pub fn reserve(&mut self, spawn_id: &str, plan: &str, amount: Money, expiry: Moment) {
        self.charges
            .push(Charge { is_running: true, ..Charge::new(spawn_id, plan, amount, expiry) });
    }

    /// Charges a spawn's cost, in place of any reservation.
    pub fn charge(&mut self, spawn_id: &str, plan: &str, amount: Money, expiry: Moment) {
        self.charges.retain(|charge| charge.spawn_id != spawn_id);
        if amount > Money::ZERO {
            self.charges.push(Charge::new(spawn_id, plan, amount, expiry));
        }
    }
}

impl Charge {
    fn new(spawn_id: &str, plan: &str, amount: Money, expiry: Moment) -> Self {
        let (spawn_id, plan) = (spawn_id.to_owned(), plan.to_owned());
        Self { spawn_id, plan, amount, expires_ms: expiry.unix_ms, is_running: false }
    }
}

/// How long until a charge leaves the window. A running one may free money at any moment.
fn first_relief(charges: &[&Charge], now: Moment) -> Option<Duration> {
    let first =
        charges.iter().map(|charge| (!charge.is_running).then_some(charge.expires_ms)).min()??;
    Some(Duration::from_millis(first.abs_diff(now.unix_ms)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usd(amount: f64) -> Money {
        Money::from_usd(amount).unwrap()
    }

    #[test]
    fn allows_what_every_ceiling_has_left() {
        let budget = Budget {
            per_spawn: usd(0.5),
            per_plan: usd(2.0),
            per_project: usd(3.0),
            ..Budget::default()
        };
        for (own, others, estimate, expected) in [
            (0.0, 0.0, 0.5, Ok(0.5)),
            (0.0, 0.0, 0.500_001, Err(PER_SPAWN)),
            (1.8, 0.0, 0.2, Ok(0.2)),
            (1.8, 0.0, 0.21, Err(PER_PLAN)),
            (1.0, 1.9, 0.1, Ok(0.1)),
            (1.0, 2.0, 0.000_001, Err(PER_PROJECT)),
            (9.0, 0.0, 0.0, Ok(0.0)),
        ] {
            let (mut ledger, now) = (Ledger::default(), Moment::default());
            ledger.reserve("1", "own", usd(own), now);
            ledger.charge("2", "other", usd(others), now);
            let allowance = ledger.allowance("own", usd(estimate), &budget, now);
            assert_eq!(allowance.map_err(|failure| failure.kind), expected.map(usd));
        }
    }

    #[test]
    fn a_charge_counts_until_it_expires_and_a_live_reservation_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let at = |seconds| Moment::default() + Duration::from_secs(seconds);
        let owner = crate::spawn::record::claim(folder.path(), "00000000000000aa").unwrap();
        let fill = |ledger: &mut Ledger| {
            ledger.charge("00000000000000bb", "", usd(1.0), at(300));
            ledger.reserve("00000000000000aa", "", usd(1.0), at(1_200));
            Ok(())
        };
        Ledger::update(folder.path(), at(0), fill).unwrap();
        let charges = |seconds| Ledger::read(folder.path(), at(seconds)).unwrap().charges.len();
        assert_eq!([299, 300, 9_999].map(charges), [2, 1, 1]);
        drop(owner);
        assert_eq!([1_199, 1_200].map(charges), [1, 0]);
    }
}

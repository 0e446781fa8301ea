//! The ceilings, and the charges that count against them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::audit::{Attribution, Event};
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::settings::policy::Budget;
use crate::util::money::Money;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Charges(Vec<Charge>);

/// What one spawn cost or, while it runs, what is reserved for it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Charge {
    pub spawn_id: String,
    /// Empty for unplanned spawns.
    plan: String,
    #[serde(rename = "micro_usd")]
    pub amount: Money,
    /// When it leaves the window. For a reservation, as if the run will last until its timeout.
    expires_ms: i64,
    #[serde(rename = "running")]
    pub is_running: bool,
}

/// A limit on the sum of some charges.
struct Ceiling<'a> {
    /// What the limit is for, in a word.
    scope: &'static str,
    limit: Money,
    charges: Vec<&'a Charge>,
    refusal: ErrorKind,
}

pub fn check_round(round: u64, budget: &Budget) -> Result<(), CallError> {
    if round <= budget.max_rounds {
        return Ok(());
    }
    let hint = format!("A debate may have {} rounds. Decide on what you have.", budget.max_rounds);
    Err(CallError::new(ErrorKind::TooManyRounds, hint))
}

/// The event that the audit log gets, besides the denial, if it was the budget that refused.
pub fn hard_stop_event(error: &CallError, attribution: &Attribution) -> Option<Event> {
    match error.kind {
        ErrorKind::TooManyRounds
        | ErrorKind::OverSpawnBudget
        | ErrorKind::OverPlanBudget
        | ErrorKind::OverProjectBudget => {
            Some(attribution.event("budget_hard_stop").with("reason", error.kind.name()))
        }
        _ => None,
    }
}

impl Charges {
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
            return Err(CallError::new(ErrorKind::OverSpawnBudget, hint));
        }
        let ceilings = [
            Ceiling {
                scope: "plan",
                limit: budget.per_plan,
                charges: self.0.iter().filter(|charge| charge.plan == plan).collect(),
                refusal: ErrorKind::OverPlanBudget,
            },
            Ceiling {
                scope: "project",
                limit: budget.per_project,
                charges: self.0.iter().collect(),
                refusal: ErrorKind::OverProjectBudget,
            },
        ];
        let mut allowance = budget.per_spawn;
        for ceiling in ceilings {
            if estimate > ceiling.left() {
                return Err(ceiling.refuse(estimate, budget.window, now));
            }
            allowance = allowance.min(ceiling.left());
        }
        Ok(allowance)
    }

    /// How many agents run, in any process.
    pub fn running_count(&self) -> usize {
        self.0.iter().filter(|charge| charge.is_running).count()
    }

    pub fn is_running(&self, spawn_id: &str) -> bool {
        self.0.iter().any(|charge| charge.is_running && charge.spawn_id == spawn_id)
    }

    pub fn reserve(&mut self, spawn_id: &str, plan: &str, amount: Money, expiry: Moment) {
        self.0.push(Charge { is_running: true, ..Charge::new(spawn_id, plan, amount, expiry) });
    }

    /// Charges a spawn's cost, in place of any reservation.
    pub fn charge(&mut self, spawn_id: &str, plan: &str, amount: Money, expiry: Moment) {
        self.0.retain(|charge| charge.spawn_id != spawn_id);
        if amount > Money::ZERO {
            self.0.push(Charge::new(spawn_id, plan, amount, expiry));
        }
    }

    pub(super) fn reservations(&mut self) -> impl Iterator<Item = &mut Charge> {
        self.0.iter_mut().filter(|charge| charge.is_running)
    }

    pub(super) fn remove_expired(&mut self, now: Moment) {
        self.0.retain(|charge| charge.is_running || now.unix_ms < charge.expires_ms);
    }
}

impl Charge {
    fn new(spawn_id: &str, plan: &str, amount: Money, expiry: Moment) -> Self {
        let (spawn_id, plan) = (spawn_id.to_owned(), plan.to_owned());
        Self { spawn_id, plan, amount, expires_ms: expiry.unix_ms, is_running: false }
    }
}

impl Ceiling<'_> {
    fn left(&self) -> Money {
        self.limit.saturating_sub(self.charges.iter().map(|charge| charge.amount).sum())
    }

    fn refuse(&self, estimate: Money, window: Duration, now: Moment) -> CallError {
        let (scope, limit, left) = (self.scope, self.limit, self.left());
        let hint = format!(
            "This {scope} has {left} left of {limit} in any {window:?}, and the estimate is {estimate}. \
             A run that is under way, or that failed with no report, counts at its full cap."
        );
        let retry = if estimate > limit {
            Retry::AfterChange
        } else {
            Retry::AfterWait(self.time_until_more_is_left(now))
        };
        CallError::new(self.refusal, hint).retry(retry)
    }

    /// Unknown while an agent runs, since it may end and free money at any moment.
    fn time_until_more_is_left(&self, now: Moment) -> Option<Duration> {
        if self.charges.iter().any(|charge| charge.is_running) {
            return None;
        }
        let first_expiry_ms = self.charges.iter().map(|charge| charge.expires_ms).min()?;
        Some(Duration::from_millis(first_expiry_ms.abs_diff(now.unix_ms)))
    }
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
            (0.0, 0.0, 0.500_001, Err(ErrorKind::OverSpawnBudget)),
            (1.8, 0.0, 0.2, Ok(0.2)),
            (1.8, 0.0, 0.21, Err(ErrorKind::OverPlanBudget)),
            (1.0, 1.9, 0.1, Ok(0.1)),
            (1.0, 2.0, 0.000_001, Err(ErrorKind::OverProjectBudget)),
            (9.0, 0.0, 0.0, Ok(0.0)),
        ] {
            let (mut charges, now) = (Charges::default(), Moment::default());
            charges.reserve("1", "own", usd(own), now);
            charges.charge("2", "other", usd(others), now);
            let allowance = charges.allowance("own", usd(estimate), &budget, now);
            assert_eq!(allowance.map_err(|error| error.kind), expected.map(usd));
        }
    }
}

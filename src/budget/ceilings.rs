//! The ceilings, and what each of them leaves for a spawn.

use std::time::Duration;

use super::charges::{Charges, Period, Usage};
use crate::audit::{Attribution, Event};
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::settings::policy::Budget;
use crate::util::money::Money;

/// A limit on the sum of some charges.
pub struct Ceiling<'a> {
    pub scope: Scope<'a>,
    /// `None` for a day or a month that has no cap.
    pub limit: Option<Money>,
    pub usage: Usage,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// The window of the plan with this name, which is empty for unplanned spawns.
    Plan(&'a str),
    /// The window of all plans together.
    Project,
    Day,
    Month,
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
        | ErrorKind::OverProjectBudget
        | ErrorKind::OverDayBudget
        | ErrorKind::OverMonthBudget => {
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
                "The estimate of {estimate} is over the {} that a spawn may cost. It covers the prompt and \
                 the runner's `max_output_tokens`. Shorten a long prompt, choose a cheaper `model`, or \
                 ask the user to raise `skillgate.spawn.budget.per_spawn_usd`.",
                budget.per_spawn
            );
            return Err(CallError::new(ErrorKind::OverSpawnBudget, hint));
        }
        let mut allowance = budget.per_spawn;
        // The month comes first, so that a refusal names the longest wait.
        for scope in [Scope::Month, Scope::Day, Scope::Plan(plan), Scope::Project] {
            let ceiling = Ceiling::new(scope, self, budget, now);
            let Some(left) = ceiling.left() else { continue };
            if estimate > left {
                return Err(ceiling.refuse(estimate, budget.window, now));
            }
            allowance = allowance.min(left);
        }
        Ok(allowance)
    }
}

impl<'a> Ceiling<'a> {
    pub(super) fn new(scope: Scope<'a>, charges: &Charges, budget: &Budget, now: Moment) -> Self {
        let (limit, usage) = match scope {
            Scope::Plan(plan) => (Some(budget.per_plan), charges.in_window(Some(plan), now)),
            Scope::Project => (Some(budget.per_project), charges.in_window(None, now)),
            Scope::Day => (budget.per_day, charges.in_period(&Period::day_of(now), now)),
            Scope::Month => (budget.per_month, charges.in_period(&Period::month_of(now), now)),
        };
        Self { scope, limit, usage }
    }

    pub fn left(&self) -> Option<Money> {
        Some(self.limit?.saturating_sub(self.usage.spent).saturating_sub(self.usage.reserved))
    }

    fn refuse(&self, estimate: Money, window: Duration, now: Moment) -> CallError {
        let in_window = format!("in any {window:?}");
        let (kind, subject, span) = match self.scope {
            Scope::Plan(_) => (ErrorKind::OverPlanBudget, "plan", in_window.as_str()),
            Scope::Project => (ErrorKind::OverProjectBudget, "project", in_window.as_str()),
            Scope::Day => (ErrorKind::OverDayBudget, "project", "for today (UTC)"),
            Scope::Month => (ErrorKind::OverMonthBudget, "project", "for this month (UTC)"),
        };
        let (limit, left) = (self.limit.unwrap_or_default(), self.left().unwrap_or_default());
        let hint = format!(
            "This {subject} has {left} left of {limit} {span}, and the estimate is {estimate}. \
             A run that is under way, or that failed with no report, counts at its full cap."
        );
        let retry = if estimate > limit {
            Retry::AfterChange
        } else {
            Retry::AfterWait(self.time_to_wait(estimate, limit, now))
        };
        CallError::new(kind, hint).retry(retry)
    }

    /// Unknown if the end of a running agent, which may come at any moment, could free the money.
    fn time_to_wait(&self, estimate: Money, limit: Money, now: Moment) -> Option<Duration> {
        let depends_on_a_run = match self.scope {
            Scope::Plan(_) | Scope::Project => self.usage.reserved > Money::ZERO,
            Scope::Day | Scope::Month => estimate <= limit.saturating_sub(self.usage.spent),
        };
        if depends_on_a_run {
            return None;
        }
        Some(Duration::from_millis(self.usage.frees_at_ms?.abs_diff(now.unix_ms)))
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
            charges.reserve("1", "own", usd(own), now, now);
            charges.charge("2", "other", usd(others), now + Duration::from_secs(1));
            let allowance = charges.allowance("own", usd(estimate), &budget, now);
            assert_eq!(allowance.map_err(|error| error.kind), expected.map(usd));
        }
    }
}

//! What spawns have cost, and what is reserved for those that run.
//!
//! A charge is listed for as long as it counts in the window or may still be corrected. Then it is
//! added to the total of its day, so at any time it is in exactly one of the two.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::error::CallError;
use crate::platform::clock::Moment;
use crate::settings::policy::Budget;
use crate::util::money::Money;

/// How long the estimate of a native spawn waits for its real cost.
const CORRECTION_MS: i64 = 86_400_000;
/// How many days with spending are kept: those of this month and the last, at least.
const MAX_DAYS: usize = 62;
const DAY_MS: i64 = 86_400_000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Charges {
    #[serde(rename = "charges")]
    listed: Vec<Charge>,
    /// The totals of the charges that are no longer listed. Version 1 had none.
    #[serde(default)]
    days: Vec<DayTotal>,
}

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
    /// When the run ended, which decides its day. For a reservation, when it times out. A charge
    /// that is new, or from version 1, gets it from [`Charges::set_end_times`].
    #[serde(default)]
    ended_ms: Option<i64>,
    /// Whether it is the estimate of a native spawn, which may yet be corrected.
    #[serde(rename = "estimate", default)]
    is_estimate: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct DayTotal {
    day: i64,
    #[serde(rename = "micro_usd")]
    amount: Money,
}

/// What counts against one ceiling.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub spent: Money,
    pub reserved: Money,
    /// When some of `spent` stops counting.
    pub frees_at_ms: Option<i64>,
}

impl Charges {
    /// How many agents run, in any process.
    pub fn running_count(&self) -> usize {
        self.listed.iter().filter(|charge| charge.is_running).count()
    }

    /// These charges as they would be if the agents that run ended at no cost.
    #[must_use]
    pub fn without_reservations(&self) -> Self {
        let mut settled = self.clone();
        settled.listed.retain(|charge| !charge.is_running);
        settled
    }

    pub fn is_running(&self, spawn_id: &str) -> bool {
        self.listed.iter().any(|charge| charge.is_running && charge.spawn_id == spawn_id)
    }

    /// `deadline` is when the run times out, and `expiry` when it would then leave the window.
    pub fn reserve(
        &mut self,
        spawn_id: &str,
        plan: &str,
        amount: Money,
        deadline: Moment,
        expiry: Moment,
    ) {
        let charge = Charge::new(spawn_id, plan, amount, expiry);
        self.listed.push(Charge { is_running: true, ended_ms: Some(deadline.unix_ms), ..charge });
    }

    /// Charges a spawn's cost, in place of any reservation.
    pub fn charge(&mut self, spawn_id: &str, plan: &str, amount: Money, expiry: Moment) {
        self.listed.retain(|charge| charge.spawn_id != spawn_id);
        if amount > Money::ZERO {
            self.listed.push(Charge::new(spawn_id, plan, amount, expiry));
        }
    }

    /// Charges a native spawn its `estimate`, as an unplanned spawn, if every ceiling allows it.
    pub fn charge_estimate(
        &mut self,
        spawn_id: &str,
        estimate: Money,
        budget: &Budget,
        now: Moment,
    ) -> Result<(), CallError> {
        self.allowance("", estimate, budget, now)?;
        let charge = Charge::new(spawn_id, "", estimate, now + budget.window);
        self.listed.push(Charge { is_estimate: true, ..charge });
        Ok(())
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
        let mut estimates = self.listed.iter_mut().filter(|charge| charge.is_estimate);
        let charge = estimates.find(|charge| charge.spawn_id == spawn_id)?;
        Some(std::mem::replace(charge, Charge::new(spawn_id, "", cost, now + budget.window)).amount)
    }

    /// Whether [`Self::correct_estimate`] would find an estimate.
    pub fn has_estimate(&self, spawn_id: &str) -> bool {
        self.listed.iter().any(|charge| charge.is_estimate && charge.spawn_id == spawn_id)
    }

    /// What counts in the window: for one plan, or for all.
    pub(super) fn in_window(&self, plan: Option<&str>, now: Moment) -> Usage {
        let mut usage = Usage { spent: Money::ZERO, reserved: Money::ZERO, frees_at_ms: None };
        for charge in &self.listed {
            if !charge.is_in_window(now) || plan.is_some_and(|plan| plan != charge.plan) {
                continue;
            }
            if charge.is_running {
                usage.reserved = usage.reserved + charge.amount;
            } else {
                usage.spent = usage.spent + charge.amount;
                let earliest_ms = usage.frees_at_ms.unwrap_or(i64::MAX);
                usage.frees_at_ms = Some(earliest_ms.min(charge.expires_ms));
            }
        }
        usage
    }

    /// What counts in the current day or month. Every reservation does, whenever it was made,
    /// since its cost will be charged to the day on which the run ends.
    pub(super) fn in_period(&self, period: &Period, now: Moment) -> Usage {
        let settled = self.listed.iter().filter(|charge| !charge.is_running);
        let recent = settled.map(|charge| (day_number(charge.end_ms(now)), charge.amount));
        let older = self.days.iter().map(|total| (total.day, total.amount));
        let in_period = recent.chain(older).filter(|(day, _)| period.0.contains(day));
        Usage {
            spent: in_period.map(|(_, amount)| amount).sum(),
            reserved: self.in_window(None, now).reserved,
            frees_at_ms: Some(period.end_ms()),
        }
    }

    /// The plans that have something in the window.
    pub(super) fn plans(&self, now: Moment) -> BTreeSet<&str> {
        let in_window = self.listed.iter().filter(|charge| charge.is_in_window(now));
        in_window.map(|charge| charge.plan.as_str()).collect()
    }

    pub(super) fn reservations(&mut self) -> impl Iterator<Item = &mut Charge> {
        self.listed.iter_mut().filter(|charge| charge.is_running)
    }

    /// Takes over what still counts in the window of `other`. Doing so again changes nothing. Its
    /// reservations count as spent, since the claims that keep them alive are elsewhere.
    pub(super) fn absorb(&mut self, other: Self, now: Moment) {
        for charge in other.listed {
            if now.unix_ms >= charge.expires_ms {
                continue;
            }
            match self.listed.iter_mut().find(|known| known.spawn_id == charge.spawn_id) {
                Some(known) => known.amount = charge.amount,
                None => self.listed.push(Charge { is_running: false, ..charge }),
            }
        }
    }

    /// Fixes the day of each charge that has just been settled.
    pub(super) fn set_end_times(&mut self, now: Moment) {
        for charge in self.listed.iter_mut().filter(|charge| !charge.is_running) {
            charge.ended_ms = Some(charge.end_ms(now));
        }
    }

    /// Moves the charges that needn't be listed any more to the totals of their days.
    pub(super) fn total_expired(&mut self, now: Moment) {
        let mut days: BTreeMap<i64, Money> =
            self.days.iter().map(|total| (total.day, total.amount)).collect();
        let is_expired = |charge: &mut Charge| {
            let age_ms = now.unix_ms.saturating_sub(charge.end_ms(now));
            let may_be_corrected = charge.is_estimate && age_ms < CORRECTION_MS;
            !charge.is_in_window(now) && !may_be_corrected
        };
        for charge in self.listed.extract_if(.., is_expired) {
            let total = days.entry(day_number(charge.end_ms(now))).or_default();
            *total = *total + charge.amount;
        }
        let too_old = days.len().saturating_sub(MAX_DAYS);
        self.days =
            days.into_iter().skip(too_old).map(|(day, amount)| DayTotal { day, amount }).collect();
    }
}

impl Charge {
    fn new(spawn_id: &str, plan: &str, amount: Money, expiry: Moment) -> Self {
        Self {
            spawn_id: spawn_id.to_owned(),
            plan: plan.to_owned(),
            amount,
            expires_ms: expiry.unix_ms,
            is_running: false,
            ended_ms: None,
            is_estimate: false,
        }
    }

    fn is_in_window(&self, now: Moment) -> bool {
        self.is_running || now.unix_ms < self.expires_ms
    }

    /// The latest time at which a run that is over at `now` can have ended.
    fn end_ms(&self, now: Moment) -> i64 {
        self.ended_ms.unwrap_or(self.expires_ms).min(now.unix_ms)
    }
}

/// Some whole days in UTC, each numbered from 1 January 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period(Range<i64>);

fn day_number(unix_ms: i64) -> i64 {
    unix_ms.div_euclid(DAY_MS)
}

impl Period {
    pub fn day_of(now: Moment) -> Self {
        let today = day_number(now.unix_ms);
        Self(today..today + 1)
    }

    pub fn month_of(now: Moment) -> Self {
        let timestamp = Timestamp::from_millisecond(now.unix_ms).unwrap_or_default();
        let date = Offset::UTC.to_datetime(timestamp).date();
        let first_day = day_number(now.unix_ms) - i64::from(date.day() - 1);
        Self(first_day..first_day + i64::from(date.days_in_month()))
    }

    /// When the next period starts.
    pub fn end_ms(&self) -> i64 {
        self.0.end * DAY_MS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_ends_at_midnight_after_its_last_day() {
        let ms = |text: &str| text.parse::<Timestamp>().unwrap().as_millisecond();
        for (now, end) in [
            ("2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"),
            ("2028-02-29T23:59:59.999Z", "2028-03-01T00:00:00Z"),
            ("2026-12-31T12:00:00Z", "2027-01-01T00:00:00Z"),
        ] {
            let now = Moment { unix_ms: ms(now), ..Moment::default() };
            assert_eq!(Period::month_of(now).end_ms(), ms(end));
        }
    }
}

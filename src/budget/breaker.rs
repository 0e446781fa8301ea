//! The circuit breaker: a runner that keeps failing is refused, until one spawn (the *probe*)
//! shows that it works again.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::charges::Charges;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::{self, Moment};
use crate::settings::policy::Breaker;
use crate::util::text::quote;

/// The breaker of each runner, by the runner's name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Breakers(BTreeMap<String, BreakerState>);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct BreakerState {
    failures_ms: Vec<i64>,
    /// While it is open: when a probe may go through.
    open_until_ms: Option<i64>,
    /// The id of the spawn that went through last.
    probe: Option<String>,
}

/// What a run shows about its runner.
#[derive(Clone, Copy)]
pub enum RunnerHealth {
    Working,
    Failing,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub enum BreakerChange {
    Opened,
    Closed,
}

impl Breakers {
    /// Refuses `runner` during its cooldown, and while its probe runs.
    pub fn check(&self, runner: &str, charges: &Charges, now: Moment) -> Result<(), CallError> {
        let Some(state) = self.0.get(runner) else { return Ok(()) };
        let Some(open_until_ms) = state.open_until_ms else { return Ok(()) };
        let wait = if now.unix_ms < open_until_ms {
            Some(Duration::from_millis(open_until_ms.abs_diff(now.unix_ms)))
        } else if state.probe.as_ref().is_some_and(|probe| charges.is_running(probe)) {
            None
        } else {
            return Ok(());
        };
        let hint = format!(
            "The runner `{}` keeps failing, so it isn't used for now. The audit log has its runs.",
            quote(runner)
        );
        Err(CallError::new(ErrorKind::BreakerOpen, hint).retry(Retry::AfterWait(wait)))
    }

    /// Takes over the breakers of `other` for the runners that have none here.
    pub(super) fn absorb(&mut self, other: Self) {
        for (runner, state) in other.0 {
            self.0.entry(runner).or_insert(state);
        }
    }

    /// A spawn that starts while the breaker is open is its probe.
    pub fn record_start(&mut self, runner: &str, spawn_id: &str) {
        if let Some(state) = self.0.get_mut(runner)
            && state.open_until_ms.is_some()
        {
            state.probe = Some(spawn_id.to_owned());
        }
    }

    pub fn record_end(
        &mut self,
        runner: &str,
        spawn_id: &str,
        health: RunnerHealth,
        limits: &Breaker,
        now: Moment,
    ) -> Option<BreakerChange> {
        let state = self.0.entry(runner.to_owned()).or_default();
        let was_probe = state.probe.as_deref() == Some(spawn_id);
        if was_probe {
            state.probe = None;
        }
        let change = match health {
            RunnerHealth::Working if was_probe => BreakerChange::Closed,
            RunnerHealth::Failing if was_probe => BreakerChange::Opened,
            // A run that started before the breaker opened says nothing new.
            RunnerHealth::Failing if state.open_until_ms.is_none() => {
                let window_start_ms = now.unix_ms - clock::milliseconds(limits.window);
                state.failures_ms.retain(|failure_ms| *failure_ms > window_start_ms);
                state.failures_ms.push(now.unix_ms);
                if state.failures_ms.len() < limits.failures {
                    return None;
                }
                BreakerChange::Opened
            }
            _ => return None,
        };
        *state = BreakerState::default();
        if change == BreakerChange::Opened {
            state.open_until_ms = Some((now + limits.cooldown).unix_ms);
        }
        Some(change)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::money::Money;

    const LIMITS: Breaker =
        Breaker { failures: 2, window: Duration::from_secs(30), cooldown: Duration::from_secs(60) };

    fn at(seconds: u64) -> Moment {
        Moment::default() + Duration::from_secs(seconds)
    }

    #[test]
    fn opens_cools_down_and_lets_one_probe_through() {
        let (mut breakers, mut charges) = (Breakers::default(), Charges::default());
        let fail = |breakers: &mut Breakers, id, seconds| {
            breakers.record_end("r", id, RunnerHealth::Failing, &LIMITS, at(seconds))
        };
        assert_eq!(fail(&mut breakers, "a", 0), None);
        assert_eq!(fail(&mut breakers, "b", 30), None);
        assert_eq!(fail(&mut breakers, "c", 40), Some(BreakerChange::Opened));
        assert!(breakers.check("other", &charges, at(41)).is_ok());
        assert!(breakers.check("r", &charges, at(99)).is_err());
        assert!(breakers.check("r", &charges, at(100)).is_ok());

        charges.reserve("probe", "", Money::ZERO, at(999), at(999));
        breakers.record_start("r", "probe");
        assert!(breakers.check("r", &charges, at(101)).is_err());
        assert_eq!(fail(&mut breakers, "probe", 102), Some(BreakerChange::Opened));
        assert!(breakers.check("r", &charges, at(161)).is_err());

        breakers.record_start("r", "second");
        let change = breakers.record_end("r", "second", RunnerHealth::Working, &LIMITS, at(163));
        assert_eq!(change, Some(BreakerChange::Closed));
        assert!(breakers.check("r", &charges, at(163)).is_ok());
    }
}

//! Refusing a runner that keeps failing, until one probe shows that it works again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::{self, Moment};
use crate::settings::policy::Breaker;
use crate::util::text::quote;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Circuit {
    failures_ms: Vec<i64>,
    /// While it is open: when a probe may go through.
    open_until_ms: Option<i64>,
    /// The spawn that went through last.
    probe: Option<String>,
}

/// What a run shows of its runner.
#[derive(Clone, Copy)]
pub enum Health {
    Sound,
    Failed,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Shift {
    Opened,
    Closed,
}

impl Ledger {
    pub fn check_breaker(&self, runner: &str, now: Moment) -> Result<(), CallError> {
        let Some(Circuit { open_until_ms: Some(until_ms), probe, .. }) = self.breakers.get(runner)
        else {
            return Ok(());
        };
        let wait =
            u64::try_from(until_ms.saturating_sub(now.unix_ms)).ok().filter(|wait| *wait > 0);
        let is_probing = self
            .charges
            .iter()
            .any(|charge| charge.is_running && Some(&charge.spawn_id) == probe.as_ref());
        if wait.is_none() && !is_probing {
            return Ok(());
        }
        let hint = format!(
            "The runner `{}` keeps failing, and is resting. The audit log has its runs.",
            quote(runner)
        );
        Err(CallError::new(ErrorKind::BreakerOpen, hint)
            .retry(Retry::AfterWait(wait.map(Duration::from_millis))))
    }

    /// A spawn that starts while the breaker is open is its probe.
    pub fn note_start(&mut self, runner: &str, spawn_id: &str) {
        if let Some(Circuit { open_until_ms: Some(_), probe, .. }) = self.breakers.get_mut(runner) {
            *probe = Some(spawn_id.to_owned());
        }
    }

    pub fn note_end(
        &mut self,
        runner: &str,
        spawn_id: &str,
        health: Health,
        limits: &Breaker,
        now: Moment,
    ) -> Option<Shift> {
        let circuit = self.breakers.entry(runner.to_owned()).or_default();
        let was_probe = circuit.probe.take_if(|probe| probe == spawn_id).is_some();
        // A run that started before the breaker opened says nothing new.
        let shift = match health {
            Health::Sound if was_probe => Shift::Closed,
            Health::Failed if was_probe => Shift::Opened,
            Health::Failed if circuit.open_until_ms.is_none() => {
                let window_start_ms = now.unix_ms - clock::milliseconds(limits.window);
                circuit.failures_ms.retain(|failure_ms| *failure_ms > window_start_ms);
                circuit.failures_ms.push(now.unix_ms);
                (circuit.failures_ms.len() >= limits.failures).then_some(Shift::Opened)?
            }
            _ => return None,
        };
        let open_until_ms = (shift == Shift::Opened).then(|| (now + limits.cooldown).unix_ms);
        *circuit = Circuit { open_until_ms, ..Circuit::default() };
        Some(shift)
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
    fn opens_rests_and_lets_one_probe_through() {
        let mut ledger = Ledger::default();
        let fail = |ledger: &mut Ledger, id, seconds| {
            ledger.note_end("r", id, Health::Failed, &LIMITS, at(seconds))
        };
        assert_eq!(fail(&mut ledger, "a", 0), None);
        assert_eq!(fail(&mut ledger, "b", 30), None);
        assert_eq!(fail(&mut ledger, "c", 40), Some(Shift::Opened));
        assert!(ledger.check_breaker("other", at(41)).is_ok());
        assert!(
            ledger.check_breaker("r", at(99)).is_err()
                && ledger.check_breaker("r", at(100)).is_ok()
        );

        ledger.reserve("probe", "", Money::ZERO, at(999));
        ledger.note_start("r", "probe");
        assert!(ledger.check_breaker("r", at(101)).is_err());
        assert_eq!(fail(&mut ledger, "probe", 102), Some(Shift::Opened));
        assert!(ledger.check_breaker("r", at(161)).is_err());

        ledger.note_start("r", "second");
        assert_eq!(
            ledger.note_end("r", "second", Health::Sound, &LIMITS, at(163)),
            Some(Shift::Closed)
        );
        assert!(ledger.check_breaker("r", at(163)).is_ok());
    }
}

//! Settling a spawn: putting its cost in the ledger, in place of its reservation, and in the log.

use serde_json::json;

use super::admission::SpawnSpec;
use super::context::{LedgerWriter, SpawnContext};
use super::pending_events::PendingEvents;
use super::request::Access;
use super::runners::{RunOptions, RunOutcome};
use super::store::{CostSource, SpawnRecord, SpawnState};
use crate::budget::{BreakerChange, RunnerHealth};
use crate::error::CallError;
use crate::platform::clock::Moment;
use crate::util::money::Money;
use crate::util::text;

pub struct Settlement {
    /// The spawn's final record. It gains a warning if the ledger or the log fails.
    pub record: SpawnRecord,
    health: RunnerHealth,
    cached_input_tokens: u64,
    /// How much more the run cost than was reserved for it.
    overrun: Money,
    writer: LedgerWriter,
    is_record_saved: bool,
    /// Once they are, the ledger is done with, and only the log is waited for.
    are_events_queued: bool,
}

struct Charged {
    breaker_change: Option<BreakerChange>,
}

impl Settlement {
    pub fn new(spec: &SpawnSpec, outcome: RunOutcome, reserved: Money, now: Moment) -> Self {
        let mut record = spec.record(outcome.state, outcome.summary, now);
        record.cost = outcome.cost;
        record.is_output_cut = outcome.is_output_cut;
        record.warnings.extend(outcome.warnings);
        record.turn = Some(spec.turn(outcome.resume));
        if !outcome.denied_tools.is_empty() {
            let tools = text::clip(&outcome.denied_tools.join(", "), 400).into_owned();
            if record.state == SpawnState::Completed {
                record.summary = format!("{}, but was denied {tools}", record.summary);
            }
            let advice = advice_on_denial(spec, &outcome.denied_tools);
            let warning =
                format!("the agent was denied {tools}, so its work may not be done. {advice}");
            // First, since a small page drops warnings from the end.
            record.warnings.insert(0, warning);
            record.denied_tools = outcome.denied_tools;
        }
        let overrun = outcome.cost.amount.saturating_sub(reserved);
        if overrun > Money::ZERO {
            record.warnings.push(format!("the run cost {overrun} more than its cap of {reserved}"));
        }
        Self {
            record,
            health: outcome.health,
            cached_input_tokens: outcome.cached_input_tokens,
            overrun,
            writer: LedgerWriter::default(),
            is_record_saved: false,
            are_events_queued: false,
        }
    }

    /// Returns false while it waits for a lock. The money is spent, so nothing here is an error:
    /// the caller gets the result whatever fails.
    pub fn advance(
        &mut self,
        spec: &SpawnSpec,
        may_wait_for_locks: bool,
        events: &mut PendingEvents,
        context: &mut SpawnContext<'_>,
    ) -> bool {
        if !self.are_events_queued {
            let breaker_change = match self.try_charge(spec, context) {
                Ok(Some(charged)) => charged.breaker_change,
                Ok(None) if may_wait_for_locks => {
                    self.save_record_once(context);
                    return false;
                }
                Ok(None) => {
                    self.warn_of_late_charge("The server stopped while the ledger was locked.");
                    None
                }
                Err(error) => {
                    self.warn_of_late_charge(&error.hint);
                    None
                }
            };
            self.queue_events(spec, breaker_change.as_ref(), events);
            self.are_events_queued = true;
        }
        match events.flush(context) {
            Ok(true) => true,
            Ok(false) if may_wait_for_locks => {
                self.save_record_once(context);
                false
            }
            Ok(false) => {
                let warning = "the server stopped while the audit log was locked, so the log may \
                    lack the end of this run";
                self.record.warnings.push(warning.to_owned());
                true
            }
            Err(error) => {
                self.record.warnings.push(error.hint.into());
                true
            }
        }
    }

    /// Returns `None` while it waits for the ledger's lock.
    fn try_charge(
        &mut self,
        spec: &SpawnSpec,
        context: &SpawnContext<'_>,
    ) -> Result<Option<Charged>, CallError> {
        let SpawnSpec { spawn_id, plan, runner, budget, breaker, .. } = spec;
        let (cost, now) = (self.record.cost, context.now());
        self.writer.try_update(context, |ledger| {
            ledger.charges.charge(spawn_id, &plan.full_name, cost.amount, now + budget.window);
            if cost.source == CostSource::None {
                ledger.retries.forget(spawn_id);
            }
            let breaker_change =
                ledger.breakers.record_end(&runner.name, spawn_id, self.health, breaker, now);
            Ok(Charged { breaker_change })
        })
    }

    /// If this process dies while it waits for a lock, the record still has the result and the cost.
    fn save_record_once(&mut self, context: &SpawnContext<'_>) {
        if !self.is_record_saved {
            context.store().save_or_warn(&self.record);
            self.is_record_saved = true;
        }
    }

    fn warn_of_late_charge(&mut self, cause: &str) {
        let warning = format!("the budget takes the cost from this spawn's record. {cause}");
        self.record.warnings.push(warning);
    }

    fn queue_events(
        &self,
        spec: &SpawnSpec,
        breaker_change: Option<&BreakerChange>,
        events: &mut PendingEvents,
    ) {
        let SpawnRecord { state, cost, duration_ms, .. } = self.record;
        let mut completed = spec
            .attribution
            .event("live_adapter_call_completed")
            .with("state", json!(state))
            .with("cost_usd", cost.amount.usd())
            .with("cost_source", json!(cost.source))
            .with("input_tokens", cost.input_tokens)
            .with("output_tokens", cost.output_tokens)
            .with("duration_ms", duration_ms);
        if self.overrun > Money::ZERO {
            completed = completed.with("overrun_usd", self.overrun.usd());
        }
        if self.cached_input_tokens > 0 {
            completed = completed.with("cached_input_tokens", self.cached_input_tokens);
        }
        if !self.record.denied_tools.is_empty() {
            completed = completed.with("denied_tools", self.record.denied_tools.join(", "));
        }
        events.push(completed);
        match breaker_change {
            Some(BreakerChange::Opened) => events.push(spec.attribution.event("breaker_opened")),
            Some(BreakerChange::Closed) => events.push(spec.attribution.event("breaker_closed")),
            None => {}
        }
        events.push(spec.attribution.event("mcp_handler_completed").with("state", json!(state)));
    }
}

/// What a caller can do about the tools that its agent was denied.
fn advice_on_denial(spec: &SpawnSpec, denied_tools: &[String]) -> &'static str {
    let RunOptions { access, .. } = spec.runner.options;
    if denied_tools.iter().all(|tool| spec.does_subagent_lack(tool)) {
        "The subagent's file leaves that out, whatever the `access`. Use another agent, or do that part yourself"
    } else if access == Some(Access::Edit) {
        "The user can name commands in `skillgate.spawn.allowed_commands`, and allow other tools in \
        the runner's own permission settings. Or do that part yourself"
    } else if access.is_some() && access != spec.request.access {
        "The subagent's file keeps it read-only. Use another agent, or do that part yourself"
    } else if spec.are_edits_allowed {
        "If it must change files, pass `access: edit`. The runner's own permission settings decide on other tools"
    } else {
        "If it must change files, the user can set `skillgate.spawn.allow_edits: true`, so that you \
        may pass `access: edit`. The runner's own permission settings decide on other tools"
    }
}

//! One spawn of this process, on its way from admission to its result.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::rc::Rc;

use super::admission::{Admission, Decision, SpawnSpec};
use super::budget::{self, RunnerHealth};
use super::context::SpawnContext;
use super::pending_events::PendingEvents;
use super::runners::{AgentRun, RunInput, RunOutcome};
use super::settlement::Settlement;
use super::store::{SpawnRecord, SpawnState};
use crate::error::CallError;
use crate::platform::clock::Moment;
use crate::util::money::Money;

const CANCELLED_EARLY: &str = "Cancelled before the agent started";

/// The spawner moves a job along, and the calls that wait for it read it.
pub type SharedJob = Rc<RefCell<Job>>;

pub struct Job {
    pub spec: SpawnSpec,
    pub stage: Stage,
    /// How many calls wait for the result.
    pub waiting_calls: usize,
    pub call_event: CallEvent,
    /// The error that `spawn_agent` returns in place of the failed record. `get_spawn` doesn't.
    pub error: Option<CallError>,
    /// What the ledger holds for the spawn, once it is admitted.
    reserved: Money,
    /// The spawn's locked output file, for as long as its stored record says `running`.
    claim: Option<File>,
    /// Whether a caller has its id, and so may come back for whatever becomes of it.
    is_id_known: bool,
    is_cancelled: bool,
    is_server_stopping: bool,
}

pub enum Stage {
    Admitting(Admission),
    /// The money is reserved. The agent starts once the audit log says so.
    Starting,
    Running(Box<AgentRun>),
    Settling(Box<Settlement>),
    Ended(Box<SpawnRecord>),
    /// It turned out to repeat the spawn with this id, which another process admitted meanwhile.
    /// Its calls now wait for that one.
    Joined(String),
}

pub enum SpawnLocation {
    InThisProcess(SharedJob),
    /// It has ended, or is another process's. This is its id.
    InStore(String),
}

/// The audit event of the call that made the spawn. It must come before the agent's start, and
/// before the call is answered as `running`. The job writes it, unless the call has ended by then.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallEvent {
    Unwritten,
    /// The call is to be answered as `running`, and waits only for this event.
    Due,
    WrittenByJob,
    LeftToService,
}

impl Job {
    pub fn new(spec: SpawnSpec, admission: Admission) -> Self {
        Self {
            spec,
            stage: Stage::Admitting(admission),
            waiting_calls: 0,
            call_event: CallEvent::Unwritten,
            error: None,
            reserved: Money::ZERO,
            claim: None,
            is_id_known: false,
            is_cancelled: false,
            is_server_stopping: false,
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Ended(_) | Stage::Joined(_))
    }

    /// Whether it has no reservation yet, and may still get one.
    pub fn is_being_admitted(&self) -> bool {
        matches!(self.stage, Stage::Admitting(_)) && !self.is_cancelled
    }

    pub fn is_call_event_unwritten(&self) -> bool {
        matches!(self.call_event, CallEvent::Unwritten | CallEvent::Due)
    }

    /// The spawn as callers see it now.
    pub fn record(&self, now: Moment) -> SpawnRecord {
        match &self.stage {
            Stage::Ended(record) => (**record).clone(),
            Stage::Admitting(_) | Stage::Joined(_) => {
                self.spec.record(SpawnState::Running, "Waiting for the project's hooks", now)
            }
            Stage::Starting | Stage::Settling(_) => self.spec.running_record(self.reserved, now),
            Stage::Running(run) => {
                let mut record = self.spec.running_record(self.reserved, now);
                if let Some(progress) = run.progress() {
                    record.summary = format!("{}: {progress}", record.summary);
                }
                record
            }
        }
    }

    /// Call this before a caller gets the spawn's id. From then on every process can find it.
    pub fn publish(&mut self, context: &SpawnContext<'_>) {
        self.spec.add_audit_subjects();
        // From its reservation on, a spawn is in the store anyway.
        if matches!(self.stage, Stage::Admitting(_))
            && !self.is_id_known
            && let Err(error) = self.claim_and_save(context)
        {
            self.spec.warnings.push(format!("other processes can't find this spawn yet: {error}"));
        }
        self.is_id_known = true;
    }

    /// Ends the spawn's hooks or its agent, from the next step on.
    pub fn cancel(&mut self) {
        self.is_cancelled = true;
    }

    /// As [`Self::cancel`], with no time left to wait for the lock of the ledger or the log.
    pub fn stop(&mut self) {
        self.is_cancelled = true;
        self.is_server_stopping = true;
    }

    /// Goes through the stages until one has to wait.
    pub fn advance(
        &mut self,
        may_start_hooks: bool,
        events: &mut PendingEvents,
        context: &mut SpawnContext<'_>,
    ) {
        while let Some(next) = self.next_stage(may_start_hooks, events, context) {
            self.stage = next;
        }
        if self.call_event == CallEvent::Due && self.is_being_admitted() {
            self.spec.add_audit_subjects();
            match self.log_call(context) {
                Ok(true) => {}
                Ok(false) => context.wake_to_retry_lock(),
                // The caller is told that the call failed, so no agent may start for it.
                Err(error) => {
                    self.error = Some(error);
                    self.cancel();
                    context.poller.wake_now();
                }
            }
        }
    }

    fn next_stage(
        &mut self,
        may_start_hooks: bool,
        events: &mut PendingEvents,
        context: &mut SpawnContext<'_>,
    ) -> Option<Stage> {
        match &mut self.stage {
            Stage::Admitting(_) if self.is_cancelled => {
                Some(self.end_unadmitted(SpawnState::Cancelled, CANCELLED_EARLY, context))
            }
            Stage::Admitting(admission) => {
                let claim = self.claim.as_ref();
                match admission.advance(&mut self.spec, claim, may_start_hooks, context) {
                    Ok(decision) => Some(self.follow_decision(decision?, context)),
                    Err(error) => Some(self.refuse(error, events, context)),
                }
            }
            Stage::Starting => self.start_agent(context),
            Stage::Running(run) => {
                if self.is_cancelled {
                    run.cancel();
                }
                let end = run.advance()?;
                let outcome = run.finish(&end, &self.spec.runner);
                Some(self.settle(outcome, context))
            }
            Stage::Settling(settlement) => {
                if !settlement.advance(&self.spec, !self.is_server_stopping, events, context) {
                    return None;
                }
                context.store().save_or_warn(&settlement.record);
                self.claim = None;
                Some(Stage::Ended(Box::new(settlement.record.clone())))
            }
            Stage::Ended(_) | Stage::Joined(_) => None,
        }
    }

    fn follow_decision(&mut self, decision: Decision, context: &SpawnContext<'_>) -> Stage {
        match decision {
            Decision::Reserved { amount, output_file } => {
                self.reserved = amount;
                self.claim = Some(output_file);
                Stage::Starting
            }
            Decision::DryRun(summary) => self.end_unadmitted(SpawnState::DryRun, &summary, context),
            Decision::Repeat(earlier) => {
                let summary = format!("Joined the spawn {earlier}; get that one");
                let record = self.spec.record(SpawnState::Cancelled, summary, context.now());
                self.store_unadmitted(&record, None, context);
                Stage::Joined(earlier)
            }
        }
    }

    /// Returns `None` while it waits for the log's lock.
    fn start_agent(&mut self, context: &mut SpawnContext<'_>) -> Option<Stage> {
        let outcome = if self.is_cancelled {
            RunOutcome::not_started(SpawnState::Cancelled, CANCELLED_EARLY, RunnerHealth::Unknown)
        } else {
            match self.log_start(context) {
                Ok(false) => {
                    context.wake_to_retry_lock();
                    return None;
                }
                Ok(true) => match self.launch(context) {
                    Ok(run) => return Some(Stage::Running(Box::new(run))),
                    Err(error) => {
                        let name = &self.spec.runner.name;
                        let summary = format!("The runner `{name}` can't be started: {error}");
                        RunOutcome::not_started(SpawnState::Failed, summary, RunnerHealth::Failing)
                    }
                },
                Err(error) => {
                    let summary = error.hint.to_string();
                    self.error = Some(error);
                    RunOutcome::not_started(SpawnState::Failed, summary, RunnerHealth::Unknown)
                }
            }
        };
        Some(self.settle(outcome, context))
    }

    /// Returns false while another process holds the log's lock.
    fn log_call(&mut self, context: &mut SpawnContext<'_>) -> Result<bool, CallError> {
        if self.is_call_event_unwritten() {
            if !context.log.try_record(&self.spec.attribution.allowed(), context.now())? {
                return Ok(false);
            }
            self.call_event = CallEvent::WrittenByJob;
        }
        Ok(true)
    }

    /// Returns false while another process holds the log's lock.
    fn log_start(&mut self, context: &mut SpawnContext<'_>) -> Result<bool, CallError> {
        if !self.log_call(context)? {
            return Ok(false);
        }
        let (attribution, now) = (&self.spec.attribution, context.now());
        let started = attribution
            .event("live_adapter_call_started")
            .with("reserved_usd", self.reserved.usd());
        if !context.log.try_record(&started, now)? {
            return Ok(false);
        }
        context.log.sync()?;
        Ok(true)
    }

    fn launch(&mut self, context: &SpawnContext<'_>) -> io::Result<AgentRun> {
        let SpawnSpec { runner, root, request, .. } = &mut self.spec;
        let claim = self.claim.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let input = RunInput {
            prompt: std::mem::take(&mut request.prompt),
            cap: self.reserved,
            folder: root,
            // A copy, so that the claim outlasts the run.
            output_file: claim.try_clone()?,
        };
        AgentRun::launch(runner, input, context)
    }

    fn settle(&self, outcome: RunOutcome, context: &SpawnContext<'_>) -> Stage {
        Stage::Settling(Box::new(Settlement::new(
            &self.spec,
            outcome,
            self.reserved,
            context.now(),
        )))
    }

    fn refuse(
        &mut self,
        error: CallError,
        events: &mut PendingEvents,
        context: &SpawnContext<'_>,
    ) -> Stage {
        if let Some(event) = budget::hard_stop_event(&error, &self.spec.attribution) {
            events.push(event);
        }
        // A call that has no event yet gets the error, and its own event is the denial.
        if !self.is_call_event_unwritten() {
            events.push(self.spec.attribution.failed(&error));
        }
        let summary = format!("Refused with {}. {}", error.kind, error.hint);
        let record = self.spec.record(SpawnState::Failed, summary, context.now());
        // The output is the one field that can hold a hook's words as they are.
        self.store_unadmitted(&record, Some(error.reason()), context);
        self.error = Some(error);
        Stage::Ended(Box::new(record))
    }

    fn end_unadmitted(
        &mut self,
        state: SpawnState,
        summary: &str,
        context: &SpawnContext<'_>,
    ) -> Stage {
        let record = self.spec.record(state, summary, context.now());
        self.store_unadmitted(&record, None, context);
        Stage::Ended(Box::new(record))
    }

    /// Stores the end of a spawn that got no reservation, if anybody may ask for it.
    fn store_unadmitted(
        &mut self,
        record: &SpawnRecord,
        output: Option<&str>,
        context: &SpawnContext<'_>,
    ) {
        if !self.is_id_known {
            return;
        }
        let mut claim = self.claim.take();
        if let (Some(file), Some(output)) = (&mut claim, output)
            && let Err(error) = file.write_all(output.as_bytes())
        {
            tracing::warn!("the output of spawn {} can't be saved: {error}", record.spawn_id);
        }
        context.store().save_or_warn(record);
        if output.is_none() {
            context.store().remove_output(&record.spawn_id);
        }
    }

    fn claim_and_save(&mut self, context: &SpawnContext<'_>) -> io::Result<()> {
        self.claim = Some(context.store().claim(&self.spec.spawn_id)?);
        context.store().save(&self.record(context.now()))
    }
}

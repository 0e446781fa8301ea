//! One spawn of this process, on its way from admission to its result.

mod admitting;
mod starting;

use std::cell::RefCell;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::rc::Rc;

use super::admission::{Admission, SpawnSpec};
use super::context::SpawnContext;
use super::pending_events::PendingEvents;
use super::runners::{AgentRun, PermissionDecision, RunOutcome};
use super::settlement::Settlement;
use super::store::{SpawnRecord, SpawnState};
use super::worktree::SpawnWorktree;
use crate::audit::{Attribution, Event};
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
    /// From its reservation on, if it has asked for one.
    worktree: Option<SpawnWorktree>,
    /// What its worktree adds to the agent's environment.
    variables: Vec<(&'static str, String)>,
    /// Whether a caller has its id, and so may come back for whatever becomes of it.
    is_id_known: bool,
    is_cancelled: bool,
    is_server_stopping: bool,
    /// How many of the skills in the prompt have their audit event.
    injections_logged: usize,
}

pub enum Stage {
    Admitting(Admission),
    /// The money is reserved, and the agent's worktree is being made, if it is to have one.
    Preparing,
    /// The agent starts in this folder once the audit log says so.
    Starting(PathBuf),
    Running(Box<AgentRun>),
    Settling(Box<Settlement>),
    /// The money is settled, and the changes in the worktree are being committed.
    Committing(Box<SpawnRecord>),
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
            worktree: None,
            variables: Vec::new(),
            is_id_known: false,
            is_cancelled: false,
            is_server_stopping: false,
            injections_logged: 0,
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Ended(_) | Stage::Joined(_))
    }

    /// Whether only this process knows how it ended, as on a full disk. Each step tries to save that.
    pub fn has_unsaved_result(&self) -> bool {
        matches!(self.stage, Stage::Ended(_)) && self.claim.is_some()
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
            Stage::Admitting(step) => self.spec.record(SpawnState::Running, step.summary(), now),
            Stage::Joined(_) => self.spec.record(SpawnState::Running, "Joining another spawn", now),
            Stage::Preparing => SpawnRecord {
                summary: "Making the agent's worktree".to_owned(),
                ..self.spec.running_record(self.reserved, now)
            },
            Stage::Starting(_) | Stage::Settling(_) => self.spec.running_record(self.reserved, now),
            Stage::Committing(record) => {
                let mut record = (**record).clone();
                record.mark_as_committing();
                record
            }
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

    /// Goes through the stages until one has to wait. A panic fails this spawn and no other.
    pub fn advance(
        &mut self,
        may_start_hooks: bool,
        events: &mut PendingEvents,
        context: &mut SpawnContext<'_>,
    ) {
        let steps = AssertUnwindSafe(|| self.take_steps(may_start_hooks, events, context));
        if catch_unwind(steps).is_err() {
            self.end_after_panic(events, context);
        }
    }

    /// The same step would panic again, so none is taken. Dropping the stage ends its processes,
    /// and the ledger takes the cost from the record.
    fn end_after_panic(&mut self, events: &mut PendingEvents, context: &SpawnContext<'_>) {
        let error = CallError::from_panic();
        let mut record = match &self.stage {
            Stage::Admitting(_) => {
                self.stage = self.refuse(error, events, context);
                return;
            }
            Stage::Settling(settlement) => settlement.record.clone(),
            Stage::Committing(record) => (**record).clone(),
            Stage::Preparing => self.record(context.now()).before_start(),
            _ => self.spec.running_record(self.reserved, context.now()),
        };
        record.state = SpawnState::Failed;
        record.summary = error.hint.to_string();
        events.push(self.spec.attribution.failed(&error));
        self.stage = Stage::Ended(Box::new(record.clone()));
        context.store().save_or_warn(&record);
        self.worktree = None;
        self.claim = None;
    }

    fn take_steps(
        &mut self,
        may_start_hooks: bool,
        events: &mut PendingEvents,
        context: &mut SpawnContext<'_>,
    ) {
        while let Some(next) = self.next_stage(may_start_hooks, events, context) {
            self.stage = next;
        }
        let is_before_start = self.is_being_admitted() || matches!(self.stage, Stage::Preparing);
        if self.call_event == CallEvent::Due && is_before_start {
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
            Stage::Admitting(admission) if self.is_cancelled => {
                if let Admission::RunningHooks(hooks) = admission
                    && !hooks.stop()
                {
                    return None;
                }
                Some(self.end_unadmitted(SpawnState::Cancelled, CANCELLED_EARLY, context))
            }
            Stage::Admitting(admission) => {
                let claim = self.claim.as_ref();
                match admission.advance(&mut self.spec, claim, may_start_hooks, context) {
                    Ok(decision) => Some(self.follow_decision(decision?, context)),
                    Err(error) => Some(self.refuse(error, events, context)),
                }
            }
            Stage::Preparing => self.prepare_folder(events, context),
            Stage::Starting(folder) => {
                let folder = folder.clone();
                self.start_agent(&folder, context)
            }
            Stage::Running(run) => {
                if self.is_cancelled {
                    run.cancel();
                }
                let end = run.advance();
                for decision in run.take_decisions() {
                    events.push(decision_event(decision, &self.spec.attribution));
                }
                if let Some(state) = run.take_state_if_cut_off() {
                    let mut record = self.spec.stored_running_record(self.reserved, context.now());
                    record.turn = Some(self.spec.turn(state.resume));
                    record.cost = state.cost.unwrap_or(record.cost);
                    context.store().save_or_warn(&record);
                }
                let outcome = run.finish(&end?, &self.spec.runner);
                Some(self.settle(outcome, context))
            }
            Stage::Settling(settlement) => {
                if !settlement.advance(&self.spec, !self.is_server_stopping, events, context) {
                    return None;
                }
                if context.store().save_or_warn(&settlement.record) && self.worktree.is_none() {
                    self.claim = None;
                }
                Some(Stage::Committing(Box::new(settlement.record.clone())))
            }
            Stage::Committing(record) => {
                if let Some(worktree) = &mut self.worktree
                    && worktree.close(record, context)?
                {
                    self.claim = None;
                }
                Some(Stage::Ended(record.clone()))
            }
            Stage::Ended(record) => {
                // Without the claim, a record that says `running` would say that the server died.
                if self.claim.is_some() && context.store().save(record).is_ok() {
                    self.claim = None;
                }
                None
            }
            Stage::Joined(_) => None,
        }
    }

    fn settle(&self, outcome: RunOutcome, context: &SpawnContext<'_>) -> Stage {
        Stage::Settling(Box::new(Settlement::new(
            &self.spec,
            outcome,
            self.reserved,
            context.now(),
        )))
    }
}

fn decision_event(decision: PermissionDecision, attribution: &Attribution) -> Event {
    attribution
        .event("permission_decided")
        .with("outcome", if decision.is_allowed { "allowed" } else { "denied" })
        .with("tool", decision.tool)
        .with("detail", decision.detail)
}

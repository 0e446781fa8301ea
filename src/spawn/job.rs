//! What a spawn of this process shares with the calls that wait for it, and with other spawns.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use super::admission::SpawnSpec;
use super::context::{Attempted, SpawnContext};
use super::hooks::Question;
use super::store::{SpawnRecord, SpawnState};
use crate::audit::Event;
use crate::budget;
use crate::error::{CallError, Retry};
use crate::util::money::Money;

const MAX_PENDING_EVENTS: usize = 4_096;
/// How often the log is tried once it has failed because of its lock.
const LOG_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// It is never borrowed while its spawn waits.
pub type SharedJob = Rc<RefCell<Job>>;

#[allow(clippy::struct_excessive_bools)] // They are separate facts, and not the states of one thing.
pub struct Job {
    pub spec: SpawnSpec,
    pub stage: Stage,
    pub queues: Rc<Queues>,
    /// How many calls wait for the result.
    pub waiting_calls: usize,
    pub call_event: CallEvent,
    /// The error that `spawn_agent` returns in place of the failed record. `get_spawn` doesn't.
    pub error: Option<CallError>,
    /// What the ledger holds for the spawn, once it is admitted.
    pub reserved: Money,
    /// The spawn's locked output file, for as long as its stored record says `running`.
    pub claim: Option<File>,
    /// Setting it ends the spawn's hooks or its agent, from the next turn on.
    pub is_cancelled: bool,
    /// Whether no time is left to wait for the lock of the ledger or the log.
    pub is_server_stopping: bool,
    /// Whether its worktree is to be closed once more, now that the spawn has ended.
    pub needs_recovery: bool,
    /// Whether a caller has its id, and so may come back for whatever becomes of it.
    is_id_known: bool,
}

/// How far a spawn has come. It tells callers, and doesn't decide what the spawn does next.
pub enum Stage {
    Checking,
    /// Its hooks run, or wait for their turn.
    Hooks,
    Asking(Question),
    Reserving,
    WaitingForRoom,
    MakingWorktree,
    /// With what the agent is doing, if its protocol tells.
    Running(Option<String>),
    Settling(Box<SpawnRecord>),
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

/// What the spawns of one process queue for. Its times are monotonic.
#[derive(Default)]
pub struct Queues {
    /// Each spawn whose hooks run holds a clone.
    pub hook_runs: Rc<()>,
    /// Whether the next spawn that waits for room tries again in this turn.
    pub may_look_for_room: Cell<bool>,
    pub next_room_check_at: Cell<Duration>,
    events: RefCell<VecDeque<Event>>,
    /// While the log fails because of its lock: its error, and the time of the next try.
    log_failure: RefCell<Option<(CallError, Duration)>>,
}

impl Job {
    pub fn new(spec: SpawnSpec, queues: Rc<Queues>) -> Self {
        Self {
            spec,
            stage: Stage::Checking,
            queues,
            waiting_calls: 0,
            call_event: CallEvent::Unwritten,
            error: None,
            reserved: Money::ZERO,
            claim: None,
            is_cancelled: false,
            is_server_stopping: false,
            needs_recovery: false,
            is_id_known: false,
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Ended(_) | Stage::Joined(_))
    }

    /// Whether it has no reservation yet, and may still get one.
    pub fn is_being_admitted(&self) -> bool {
        self.is_before_reservation() && !self.is_cancelled
    }

    fn is_before_reservation(&self) -> bool {
        use Stage::{Asking, Checking, Hooks, Reserving, WaitingForRoom};
        matches!(self.stage, Checking | Hooks | Asking(_) | Reserving | WaitingForRoom)
    }

    /// The spawn as callers see it now.
    pub fn record(&self) -> SpawnRecord {
        let waiting = |summary| self.spec.record(SpawnState::Running, summary);
        let running = || {
            let record = self.spec.running_record(self.reserved);
            let (name, seconds) = (&self.spec.runner.name, record.duration_ms / 1_000);
            SpawnRecord { summary: format!("`{name}` has been running for {seconds} s"), ..record }
        };
        match &self.stage {
            Stage::Checking | Stage::Hooks => waiting("Waiting for the project's hooks"),
            Stage::Asking(_) => waiting("Waiting for a person to agree"),
            Stage::Reserving | Stage::WaitingForRoom => {
                waiting("Queued until running agents make room")
            }
            Stage::Joined(_) => waiting("Joining another spawn"),
            Stage::MakingWorktree => {
                SpawnRecord { summary: "Making the agent's worktree".to_owned(), ..running() }
            }
            Stage::Running(None) | Stage::Settling(_) => running(),
            Stage::Running(Some(progress)) => {
                let record = running();
                SpawnRecord { summary: format!("{}: {progress}", record.summary), ..record }
            }
            Stage::Committing(record) => {
                let mut record = (**record).clone();
                record.mark_as_committing();
                record
            }
            Stage::Ended(record) => (**record).clone(),
        }
    }

    /// Call this before a caller gets the spawn's id. From then on every process can find it.
    pub fn publish(&mut self) {
        self.spec.add_audit_subjects();
        // From its reservation on, a spawn is in the store anyway.
        if self.is_before_reservation()
            && !self.is_id_known
            && let Err(error) = self.claim_and_save()
        {
            self.spec.warnings.push(format!("other processes can't find this spawn yet: {error}"));
        }
        self.is_id_known = true;
    }

    fn claim_and_save(&mut self) -> io::Result<()> {
        self.claim = Some(self.spec.context.store().claim(&self.spec.spawn_id)?);
        self.spec.context.store().save(&self.record())
    }

    pub fn join(&mut self, earlier: String) {
        let summary = format!("Joined the spawn {earlier}; get that one");
        self.end_unadmitted(SpawnState::Cancelled, &summary, None);
        self.stage = Stage::Joined(earlier);
    }

    pub fn refuse(&mut self, error: CallError) {
        if let Some(event) = budget::hard_stop_event(&error, &self.spec.attribution) {
            self.queues.log_later(event);
        }
        self.log_refusal(&error);
        let summary = format!("Refused with {}. {}", error.kind, error.hint);
        // The output is the one field that can hold a hook's words as they are.
        self.end_unadmitted(SpawnState::Failed, &summary, Some(error.reason()));
        self.error = Some(error);
    }

    /// Ends a spawn that got no reservation, and stores that if anybody may ask for it.
    pub fn end_unadmitted(&mut self, state: SpawnState, summary: &str, output: Option<&str>) {
        let record = self.spec.record(state, summary);
        if self.is_id_known {
            let mut claim = self.claim.take();
            if let (Some(file), Some(output)) = (&mut claim, output)
                && let Err(error) = file.write_all(output.as_bytes())
            {
                tracing::warn!("the output of spawn {} can't be saved: {error}", record.spawn_id);
            }
            self.spec.context.store().save_or_warn(&record);
            if output.is_none() {
                self.spec.context.store().remove_output(&record.spawn_id);
            }
        }
        self.stage = Stage::Ended(Box::new(record));
    }

    /// The panic has ended the spawn's processes, and the ledger takes the cost from the record.
    pub fn end_after_panic(&mut self) {
        let error = CallError::from_panic();
        let mut record = match &self.stage {
            _ if self.is_before_reservation() => return self.refuse(error),
            Stage::MakingWorktree => self.record().before_start(),
            Stage::Settling(it) | Stage::Committing(it) | Stage::Ended(it) => (**it).clone(),
            _ => self.spec.running_record(self.reserved),
        };
        record.state = SpawnState::Failed;
        record.summary = error.hint.to_string();
        self.queues.log_later(self.spec.attribution.failed(&error));
        self.spec.context.store().save_or_warn(&record);
        self.stage = Stage::Ended(Box::new(record));
        self.claim = None;
    }

    /// A call that has no event yet gets the error, and its own event is the denial.
    pub fn log_refusal(&self, error: &CallError) {
        if !self.is_call_event_unwritten() {
            self.queues.log_later(self.spec.attribution.failed(error));
        }
    }

    /// Writes the [`CallEvent`], unless that has been done.
    pub fn log_call(&mut self) -> Attempted<()> {
        if !self.is_call_event_unwritten() {
            return Ok(Some(()));
        }
        let logged = self.spec.context.try_log(&self.spec.attribution.allowed())?;
        Ok(logged.map(|()| self.call_event = CallEvent::WrittenByJob))
    }

    /// Logs a call that is to be answered before the spawn has come to doing that itself.
    pub fn log_call_if_due(&mut self) {
        let is_early = self.is_being_admitted() || matches!(self.stage, Stage::MakingWorktree);
        if self.call_event == CallEvent::Due && is_early {
            self.spec.add_audit_subjects();
            if let Err(error) = self.log_call() {
                // The caller is told that the call failed, so no agent may start for it.
                (self.error, self.is_cancelled) = (Some(error), true);
                self.spec.context.poller.wake_now();
            }
        }
    }

    fn is_call_event_unwritten(&self) -> bool {
        matches!(self.call_event, CallEvent::Unwritten | CallEvent::Due)
    }
}

impl Queues {
    /// For an event about what has already happened, such as the cost of a run. It isn't given up
    /// while another process holds the log's lock, but written in order once that lets go.
    pub fn log_later(&self, event: Event) {
        let mut events = self.events.borrow_mut();
        if events.len() < MAX_PENDING_EVENTS {
            events.push_back(event);
        } else {
            tracing::error!(
                "an audit event is lost: {MAX_PENDING_EVENTS} wait for the log's lock already"
            );
        }
    }

    /// Writes the events durably. Returns `None` while it waits for the lock, and an error once
    /// that has lasted too long or the log can't be written at all.
    pub fn flush_events(&self, context: &SpawnContext) -> Attempted<()> {
        if self.events.borrow().is_empty() {
            return Ok(Some(()));
        }
        let now = context.now().monotonic;
        let mut failure = self.log_failure.borrow_mut();
        if let Some((error, retry_at)) = &*failure
            && now < *retry_at
        {
            context.poller.wake_at(*retry_at);
            return Err(error.clone());
        }
        *failure = None;
        self.write_events(context).inspect_err(|error| {
            if matches!(error.retry, Retry::AfterWait(_)) {
                *failure = Some((error.clone(), now + LOG_RETRY_INTERVAL));
                context.poller.wake_at(now + LOG_RETRY_INTERVAL);
            } else {
                self.events.borrow_mut().clear();
            }
        })
    }

    /// Whether a server that is about to exit should wait for them.
    pub fn has_events_worth_waiting_for(&self) -> bool {
        !self.events.borrow().is_empty() && self.log_failure.borrow().is_none()
    }

    fn write_events(&self, context: &SpawnContext) -> Attempted<()> {
        let mut events = self.events.borrow_mut();
        while let Some(event) = events.front() {
            let Some(()) = context.try_log(event)? else { return Ok(None) };
            events.pop_front();
        }
        context.log.borrow().sync().map(Some)
    }
}

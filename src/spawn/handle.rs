//! How one call waits for the result of a spawn.

use std::rc::Rc;
use std::time::Duration;

use super::context::SpawnContext;
use super::hooks::Answer;
use super::job::{CallEvent, SharedJob, SpawnLocation, Stage};
use super::store::{self, SpawnRecord, SpawnState};
use crate::error::CallError;

/// Nothing tells us when another process's spawn ends, so its record is read this often.
const STORE_READ_INTERVAL: Duration = Duration::from_millis(200);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// One call's wait for a spawn. All its times are monotonic.
pub struct SpawnHandle {
    context: Rc<SpawnContext>,
    location: SpawnLocation,
    /// The job that this call made, if it made one.
    pub(super) own_job: Option<SharedJob>,
    /// Whether the call is a `spawn_agent`, to which a refusal is an error.
    pub(super) gets_refusal_as_error: bool,
    /// Whether the call wants only the spawn's id, and any refusal that takes no waiting to find.
    pub(super) replies_at_once: bool,
    has_asked: bool,
    /// When to answer `running` rather than wait on.
    reply_at: Duration,
    next_progress_at: Duration,
    next_store_read_at: Duration,
    /// The spawner counts the clones of this, to limit how many calls wait.
    _counter: Rc<()>,
}

/// Where the server is in its life, which decides how long a call waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// A call waits for `reply_within_seconds`. Its caller can fetch the result later.
    Serving,
    /// No further call will come, so a call waits until its spawn ends.
    InputEnded,
    /// The server was told to stop, and has about a second. A call waits only for a spawn of this
    /// process, which is being ended.
    Stopping,
}

pub enum SpawnStatus {
    Waiting,
    /// Still waiting, and it is time to tell the caller this.
    Progress(String),
    /// A person must agree first. Pass their answer to [`SpawnHandle::answer`].
    Question {
        spawn_id: String,
        text: String,
    },
    /// The call's result. Its state is `running` if the call has waited long enough.
    Done(Box<SpawnRecord>),
}

impl SpawnHandle {
    /// The call is answered as `running` if the spawn hasn't ended after `reply_within`.
    pub(super) fn new(
        location: SpawnLocation,
        reply_within: Duration,
        counter: &Rc<()>,
        context: &Rc<SpawnContext>,
    ) -> Self {
        if let SpawnLocation::InThisProcess(job) = &location {
            job.borrow_mut().waiting_calls += 1;
        }
        // Asks for the first poll.
        context.poller.wake_now();
        Self {
            context: Rc::clone(context),
            location,
            own_job: None,
            gets_refusal_as_error: false,
            replies_at_once: false,
            has_asked: false,
            reply_at: (context.now() + reply_within).monotonic,
            next_progress_at: Duration::ZERO,
            next_store_read_at: Duration::ZERO,
            _counter: Rc::clone(counter),
        }
    }

    /// Looks at the spawn. Unless the call is done, this asks the poller for the next look.
    pub fn poll(&mut self, phase: Phase) -> Result<SpawnStatus, CallError> {
        self.follow_joined_spawn();
        let now = self.context.now().monotonic;
        if let Some(question) = self.take_question() {
            return Ok(question);
        }
        let wants_reply = match phase {
            Phase::Serving => now >= self.reply_at || self.can_reply_at_once(),
            Phase::InputEnded => self.can_reply_at_once(),
            Phase::Stopping => false,
        };
        let is_time_up = match self.location {
            SpawnLocation::InStore(_) if phase == Phase::Stopping => true,
            _ => wants_reply && !self.may_have_to_ask() && !self.waits_for_call_event(),
        };
        let mut status = SpawnStatus::Waiting;
        if let Some(record) = self.read_record(is_time_up)? {
            if is_time_up || record.state != SpawnState::Running {
                return Ok(SpawnStatus::Done(Box::new(record)));
            }
            if now >= self.next_progress_at {
                self.next_progress_at = now + PROGRESS_INTERVAL;
                status = SpawnStatus::Progress(record.summary);
            }
        }
        self.context.poller.wake_at(match self.location {
            SpawnLocation::InThisProcess(_) => self.next_progress_at,
            SpawnLocation::InStore(_) => self.next_store_read_at,
        });
        if phase == Phase::Serving && now < self.reply_at {
            self.context.poller.wake_at(self.reply_at);
        }
        Ok(status)
    }

    /// Gives the spawn of this call the answer to its question, if it still needs one.
    pub fn answer(&self, answer: Answer) {
        if let Some(job) = &self.own_job
            && let Stage::Asking(question) = &mut job.borrow_mut().stage
        {
            question.answer.get_or_insert(answer);
            self.context.poller.wake_now();
        }
    }

    /// The caller no longer wants the result. A spawn that nobody else here waits for is ended,
    /// unless it was started to run by itself and its caller has its id.
    pub fn cancel(&mut self) {
        self.follow_joined_spawn();
        if let SpawnLocation::InThisProcess(job) = &self.location
            && job.borrow().waiting_calls == 1
            && (self.own_job.is_some() || !job.borrow().spec.request.is_background())
        {
            job.borrow_mut().is_cancelled = true;
            self.context.poller.wake_now();
        }
    }

    /// Whether the call's event is in the audit log already.
    pub fn is_call_recorded(&self) -> bool {
        self.own_job.as_ref().is_some_and(|job| job.borrow().call_event == CallEvent::WrittenByJob)
    }

    /// What the call's audit event says about the spawn. A later value replaces an earlier one.
    pub fn subjects(&self) -> Vec<(&'static str, String)> {
        let mut subjects = match &self.own_job {
            Some(job) => job.borrow().spec.attribution.subjects.clone(),
            None => Vec::new(),
        };
        if self.own_job.as_ref().is_some_and(|job| !matches!(job.borrow().stage, Stage::Joined(_)))
        {
            return subjects;
        }
        let spawn_id = match &self.location {
            SpawnLocation::InThisProcess(job) => job.borrow().spec.spawn_id.clone(),
            SpawnLocation::InStore(spawn_id) => spawn_id.clone(),
        };
        subjects.push(("spawn_id", spawn_id));
        subjects
    }

    fn take_question(&mut self) -> Option<SpawnStatus> {
        let job = self.own_job.as_ref()?.borrow();
        let Stage::Asking(question) = &job.stage else { return None };
        if std::mem::replace(&mut self.has_asked, true) {
            return None;
        }
        Some(SpawnStatus::Question {
            spawn_id: job.spec.spawn_id.clone(),
            text: question.text.clone(),
        })
    }

    /// Only an open call can ask a person, so it stays open until that is settled.
    fn may_have_to_ask(&self) -> bool {
        let Some(job) = &self.own_job else { return false };
        let job = job.borrow();
        matches!(job.stage, Stage::Checking | Stage::Hooks | Stage::Asking(_))
            && job.spec.governance.rules.iter().any(|rule| !rule.is_denial)
    }

    fn can_reply_at_once(&self) -> bool {
        let SpawnLocation::InThisProcess(job) = &self.location else { return self.replies_at_once };
        let job = job.borrow();
        // These wait for nothing slower than a lock.
        let is_decided_soon = matches!(job.stage, Stage::Checking | Stage::Reserving);
        self.replies_at_once && !is_decided_soon && !job.spec.request.dry_run
    }

    /// Asks the job to log the call, if that is still to do. Were it left until after the answer
    /// `running`, a failure of the log would be reported for a spawn that goes on.
    fn waits_for_call_event(&self) -> bool {
        let Some(job) = &self.own_job else { return false };
        let mut job = job.borrow_mut();
        if job.is_finished() {
            return false;
        }
        if job.call_event == CallEvent::Unwritten {
            job.call_event = CallEvent::Due;
            self.context.poller.wake_now();
        }
        job.call_event == CallEvent::Due
    }

    /// The spawn's record, or `None` if it is too soon to read the store again.
    fn read_record(&mut self, is_time_up: bool) -> Result<Option<SpawnRecord>, CallError> {
        let now = self.context.now();
        match &self.location {
            SpawnLocation::InThisProcess(job) => {
                let mut job = job.borrow_mut();
                if let (Stage::Ended(_), Some(error)) = (&job.stage, &job.error)
                    && self.gets_refusal_as_error
                {
                    return Err(error.clone());
                }
                if is_time_up {
                    job.publish();
                }
                Ok(Some(job.record()))
            }
            SpawnLocation::InStore(_) if !is_time_up && now.monotonic < self.next_store_read_at => {
                Ok(None)
            }
            SpawnLocation::InStore(spawn_id) => {
                self.next_store_read_at = now.monotonic + STORE_READ_INTERVAL;
                let record = self.context.store().load_for_caller(spawn_id, now);
                record.map(Some).ok_or_else(|| store::not_found(spawn_id))
            }
        }
    }

    fn follow_joined_spawn(&mut self) {
        let SpawnLocation::InThisProcess(job) = &self.location else { return };
        let earlier = match &job.borrow().stage {
            Stage::Joined(earlier) => earlier.clone(),
            _ => return,
        };
        self.location = SpawnLocation::InStore(earlier);
    }
}

impl Drop for SpawnHandle {
    fn drop(&mut self) {
        if let SpawnLocation::InThisProcess(job) = &self.location {
            job.borrow_mut().waiting_calls -= 1;
        }
        if let Some(job) = &self.own_job
            && !self.is_call_recorded()
        {
            job.borrow_mut().call_event = CallEvent::LeftToService;
        }
    }
}

/// What became of a cancel, given the record that its handle returned.
pub fn describe_cancel(record: &SpawnRecord) -> String {
    let SpawnRecord { spawn_id, summary, .. } = record;
    let outcome = match record.state {
        SpawnState::Cancelled => format!("The spawn {spawn_id} is cancelled"),
        SpawnState::Running => format!(
            "The spawn {spawn_id} hasn't stopped yet, and the request stands. Its server may be suspended or of an older version. {summary}"
        ),
        SpawnState::Completed | SpawnState::Failed | SpawnState::DryRun => {
            format!("The spawn {spawn_id} had already ended. {summary}")
        }
    };
    match &record.branch {
        Some(branch) => format!("{outcome}. Its changes are on the branch `{branch}`"),
        None => outcome,
    }
}

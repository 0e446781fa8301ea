//! The spawns of this process, and the limits on how many it takes on.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::admission::{Accepted, Admission, SpawnSpec};
use super::context::SpawnContext;
use super::handle::SpawnHandle;
use super::job::{Job, SharedJob, SpawnLocation, Stage};
use super::pending_events::PendingEvents;
use super::request::{Caller, SpawnRequest};
use super::store::{self, SpawnRecord, SpawnState};
use super::worktree::Recovery;
use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind};
use crate::platform::poll::Poller;
use crate::platform::random::Random;

/// How many spawns may have their hooks running at once. The others queue.
const MAX_HOOK_RUNS: usize = 4;
/// The limit for jobs, and also for the calls that wait.
const MAX_WAITING: usize = 256;
const MAX_HELD_PROMPT_BYTES: usize = 4 << 20;
/// Nothing tells us when another process asks to cancel a spawn, so this is how often we look.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Nor does anything tell us when another process's agent ends and makes room.
const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Spawner {
    random: Random,
    /// The oldest first. A job leaves when it is finished, and its result is saved.
    jobs: Vec<SharedJob>,
    recoveries: Vec<Recovery>,
    has_cleaned_up: bool,
    /// A monotonic time.
    next_cancel_check_at: Duration,
    /// When the oldest spawn that waits for room tries again. A monotonic time.
    next_room_check_at: Duration,
    events: PendingEvents,
    /// Each handle holds a clone.
    handle_counter: Rc<()>,
}

impl Spawner {
    pub fn new(random: Random) -> Self {
        Self {
            random,
            jobs: Vec::new(),
            recoveries: Vec::new(),
            has_cleaned_up: false,
            next_cancel_check_at: Duration::ZERO,
            next_room_check_at: Duration::ZERO,
            events: PendingEvents::default(),
            handle_counter: Rc::new(()),
        }
    }

    /// Takes on a spawn. What can't be decided at once is left to [`Self::advance`].
    pub fn submit(
        &mut self,
        request: SpawnRequest,
        caller: &Caller,
        context: &SpawnContext<'_>,
    ) -> Result<SpawnHandle, CallError> {
        self.check_room()?;
        // Those that queue get any room before this one does.
        self.next_room_check_at = Duration::ZERO;
        let is_background = request.is_background();
        let mut handle = self.take_on(request, caller, context)?;
        handle.replies_at_once = is_background;
        Ok(handle)
    }

    fn take_on(
        &mut self,
        request: SpawnRequest,
        caller: &Caller,
        context: &SpawnContext<'_>,
    ) -> Result<SpawnHandle, CallError> {
        let counter = Rc::clone(&self.handle_counter);
        let unsaved_session_plans = self
            .jobs
            .iter()
            .filter_map(|job| job.borrow().spec.unsaved_session_plan.clone())
            .collect();
        match SpawnSpec::accept(request, caller, unsaved_session_plans, self.random, context)? {
            Accepted::Repeat(spawn_id) => {
                Ok(SpawnHandle::new(self.locate(&spawn_id), counter, context))
            }
            Accepted::New(mut spec) => {
                if let Some(job) = self.job_repeated_by(&spec) {
                    return Ok(SpawnHandle::for_repeat(job, counter, context));
                }
                let admission = Admission::start(&mut spec, context)?;
                let job = Rc::new(RefCell::new(Job::new(*spec, admission)));
                self.jobs.push(Rc::clone(&job));
                if !self.has_cleaned_up {
                    self.clean_up(context);
                }
                Ok(SpawnHandle::for_own_job(job, counter, context))
            }
        }
    }

    /// Waits for a spawn that the same client has made, through any process.
    pub fn watch(
        &mut self,
        spawn_id: &str,
        caller: &Caller,
        context: &SpawnContext<'_>,
    ) -> Result<SpawnHandle, CallError> {
        self.check_room()?;
        let record = self.find_own(spawn_id, &caller.attribution, context)?;
        let location = self.prepare_to_wait(&record, context);
        Ok(SpawnHandle::new(location, Rc::clone(&self.handle_counter), context))
    }

    /// As [`Self::cancel`], for a spawn that the same client has made.
    pub fn cancel_own(
        &mut self,
        spawn_id: &str,
        caller: &Attribution,
        context: &SpawnContext<'_>,
    ) -> Result<SpawnHandle, CallError> {
        self.find_own(spawn_id, caller, context)?;
        self.cancel(spawn_id, caller, context)
    }

    /// Asks for the end of a spawn of any process, and waits a short time for it. This works even
    /// when too many calls wait, since it makes room.
    pub fn cancel(
        &mut self,
        spawn_id: &str,
        requester: &Attribution,
        context: &SpawnContext<'_>,
    ) -> Result<SpawnHandle, CallError> {
        let record = self.find(spawn_id, context).ok_or_else(|| store::not_found(spawn_id))?;
        let location = self.prepare_to_wait(&record, context);
        if record.state == SpawnState::Running {
            match &location {
                SpawnLocation::InThisProcess(job) => job.borrow_mut().cancel(),
                SpawnLocation::InStore(_) => {
                    context.store().request_cancel(spawn_id).map_err(|error| {
                        let hint =
                            format!("The request can't be left in the state folder: {error}");
                        CallError::new(ErrorKind::Internal, hint)
                    })?;
                }
            }
            self.events.push(requester.event("spawn_cancel_requested").with("spawn_id", spawn_id));
        }
        Ok(SpawnHandle::for_cancel(location, Rc::clone(&self.handle_counter), context))
    }

    /// Removes the temporary files of dead processes, and starts to commit the work that they left.
    pub fn clean_up(&mut self, context: &SpawnContext<'_>) {
        self.has_cleaned_up = true;
        context.store().remove_leftovers(context.now());
        for id in context.store().worktrees().unfinished_ids() {
            self.recoveries.extend(Recovery::start(&id, context));
        }
    }

    /// Moves every spawn along. Poll the handles afterwards.
    pub fn advance(&mut self, context: &mut SpawnContext<'_>) {
        self.follow_cancel_requests(context);
        let now = context.now().monotonic;
        let mut may_look_for_room = now >= self.next_room_check_at;
        if may_look_for_room {
            self.next_room_check_at = now + ROOM_CHECK_INTERVAL;
        }
        for job in &self.jobs {
            let may_start_hooks = self.has_room_for_hooks();
            let mut job = job.borrow_mut();
            if may_look_for_room && let Stage::Admitting(step) = &mut job.stage {
                step.look_for_room_again();
            }
            let was_unsaved = job.has_unsaved_result();
            job.advance(may_start_hooks, &mut self.events, context);
            if was_unsaved && !job.has_unsaved_result() {
                // The full disk that delayed its record has kept its worktree too.
                let worktree_id = job.spec.worktree_id();
                self.recoveries.extend(worktree_id.and_then(|id| Recovery::start(id, context)));
            }
            // The queue keeps its order.
            if matches!(job.stage, Stage::Admitting(Admission::WaitingForRoom)) {
                may_look_for_room = false;
                context.poller.wake_at(self.next_room_check_at);
            }
            if job.is_finished() {
                context.store().remove_cancel_request(&job.spec.spawn_id);
            }
        }
        self.recoveries.retain_mut(|recovery| !recovery.advance(context));
        self.jobs.retain(|job| !job.borrow().is_finished() || job.borrow().has_unsaved_result());
        // The hooks that made room may belong to a job that comes after the one that is queued.
        if self.count_admitting(|step| matches!(step, Admission::QueuedForHooks)) > 0
            && self.has_room_for_hooks()
        {
            context.poller.wake_now();
        }
        // The log reports its own failure, and no call is left to tell.
        let _ = self.events.flush(context);
    }

    /// No later call can fetch a result, so this ends the spawns that no call waits for, except
    /// those that were started to run by themselves.
    pub fn input_ended(&self, poller: &Poller) {
        for job in &self.jobs {
            let mut job = job.borrow_mut();
            if job.waiting_calls == 0 && !job.spec.request.is_background() {
                job.cancel();
            }
        }
        poller.wake_now();
    }

    /// Starts to end every hook and agent.
    pub fn stop(&self, poller: &Poller) {
        for job in &self.jobs {
            job.borrow_mut().stop();
        }
        poller.wake_now();
    }

    pub fn is_busy(&self) -> bool {
        self.jobs.iter().any(|job| !job.borrow().is_finished())
            || !self.recoveries.is_empty()
            || self.events.is_worth_waiting_for()
    }

    /// Ends the spawns that another process has asked to cancel.
    fn follow_cancel_requests(&mut self, context: &SpawnContext<'_>) {
        if self.jobs.is_empty() {
            return;
        }
        let now = context.now().monotonic;
        if now >= self.next_cancel_check_at {
            self.next_cancel_check_at = now + CANCEL_CHECK_INTERVAL;
            for job in &self.jobs {
                let mut job = job.borrow_mut();
                if context.store().is_cancel_requested(&job.spec.spawn_id) {
                    job.cancel();
                }
            }
        }
        context.poller.wake_at(self.next_cancel_check_at);
    }

    fn find(&self, spawn_id: &str, context: &SpawnContext<'_>) -> Option<SpawnRecord> {
        match self.locate(spawn_id) {
            SpawnLocation::InThisProcess(job) => Some(job.borrow().record(context.now())),
            SpawnLocation::InStore(_) => context.store().load(spawn_id),
        }
    }

    fn find_own(
        &self,
        spawn_id: &str,
        caller: &Attribution,
        context: &SpawnContext<'_>,
    ) -> Result<SpawnRecord, CallError> {
        match (self.find(spawn_id, context), caller.client.as_deref()) {
            (Some(record), Some(client)) if record.client == client => Ok(record),
            _ => Err(store::not_found(spawn_id)),
        }
    }

    /// Says where a spawn is. If it has left work uncommitted, this starts to commit that.
    fn prepare_to_wait(
        &mut self,
        record: &SpawnRecord,
        context: &SpawnContext<'_>,
    ) -> SpawnLocation {
        let location = self.locate(&record.spawn_id);
        if let SpawnLocation::InThisProcess(job) = &location {
            job.borrow_mut().publish(context);
        } else if let Some(worktree) = context.store().unfinished_worktree(record) {
            self.recoveries.extend(Recovery::start(&worktree.id, context));
        }
        location
    }

    fn check_room(&self) -> Result<(), CallError> {
        let waiting_calls = Rc::strong_count(&self.handle_counter) - 1;
        let prompt_bytes: usize =
            self.jobs.iter().map(|job| job.borrow().spec.request.prompt.len()).sum();
        if waiting_calls.max(self.jobs.len()) < MAX_WAITING && prompt_bytes < MAX_HELD_PROMPT_BYTES
        {
            return Ok(());
        }
        let hint = "Too many spawns are waiting in this server. Wait for some to end.";
        Err(CallError::new(ErrorKind::TooManySpawns, hint))
    }

    fn has_room_for_hooks(&self) -> bool {
        self.count_admitting(|step| matches!(step, Admission::RunningHooks(_))) < MAX_HOOK_RUNS
    }

    fn count_admitting(&self, is_wanted: fn(&Admission) -> bool) -> usize {
        let is_at_step = |job: &&SharedJob| match &job.borrow().stage {
            Stage::Admitting(step) => is_wanted(step),
            _ => false,
        };
        self.jobs.iter().filter(is_at_step).count()
    }

    /// The ledger knows a call only once it is admitted. This finds one whose hooks still run.
    fn job_repeated_by(&self, spec: &SpawnSpec) -> Option<SharedJob> {
        let is_repeated = |job: &&SharedJob| {
            let job = job.borrow();
            job.is_being_admitted() && job.spec.retry_keys.is_same_call(&spec.retry_keys)
        };
        self.jobs.iter().find(is_repeated).cloned()
    }

    fn locate(&self, spawn_id: &str) -> SpawnLocation {
        match self.jobs.iter().find(|job| job.borrow().spec.spawn_id == spawn_id) {
            Some(job) => SpawnLocation::InThisProcess(Rc::clone(job)),
            None => SpawnLocation::InStore(spawn_id.to_owned()),
        }
    }
}

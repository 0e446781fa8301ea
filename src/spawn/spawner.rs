//! The spawns of this process, and the limits on how many it takes on.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use super::admission::{Accepted, SpawnSpec};
use super::context::SpawnContext;
use super::executor::Task;
use super::handle::SpawnHandle;
use super::job::{Job, Queues, SharedJob, SpawnLocation};
use super::request::{Caller, SpawnRequest};
use super::store::{self, SpawnRecord, SpawnState};
use super::{lifecycle, worktree};
use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind};
use crate::platform::poll::Poller;
use crate::platform::random::Random;

/// The limit for jobs, and also for the calls that wait.
const MAX_WAITING: usize = 256;
const MAX_HELD_PROMPT_BYTES: usize = 4 << 20;
/// Nothing tells us when another process asks to cancel a spawn, so this is how often we look.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Nor does anything tell us when another process's agent ends and makes room.
const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Spawner {
    random: Random,
    /// The oldest first. One leaves when it is finished, and its result is saved.
    spawns: Vec<(SharedJob, Task)>,
    recoveries: Vec<Task>,
    has_cleaned_up: bool,
    /// A monotonic time.
    next_cancel_check_at: Duration,
    queues: Rc<Queues>,
    /// Each handle holds a clone.
    handle_counter: Rc<()>,
}

impl Spawner {
    pub fn new(random: Random) -> Self {
        Self {
            random,
            spawns: Vec::new(),
            recoveries: Vec::new(),
            has_cleaned_up: false,
            next_cancel_check_at: Duration::ZERO,
            queues: Rc::default(),
            handle_counter: Rc::new(()),
        }
    }

    /// Takes on a spawn, and makes the checks that need no waiting. [`Self::advance`] does the rest.
    pub fn submit(
        &mut self,
        request: SpawnRequest,
        caller: &Caller,
        context: &mut SpawnContext<'_>,
    ) -> Result<SpawnHandle, CallError> {
        self.check_room()?;
        // Those that queue get any room before this one does.
        self.queues.next_room_check_at.set(Duration::ZERO);
        let (counter, is_background) = (Rc::clone(&self.handle_counter), request.is_background());
        let unsaved_session_plans =
            self.jobs().filter_map(|job| job.borrow().spec.unsaved_session_plan.clone()).collect();
        let accepted =
            SpawnSpec::accept(request, caller, unsaved_session_plans, self.random, context)?;
        let mut handle = match accepted {
            Accepted::Repeat(id) => SpawnHandle::new(self.locate(&id), counter, context),
            Accepted::New(spec) => match self.job_repeated_by(&spec) {
                Some(job) => SpawnHandle::for_repeat(job, counter, context),
                None => SpawnHandle::for_own_job(self.start(*spec, context)?, counter, context),
            },
        };
        handle.replies_at_once = is_background;
        Ok(handle)
    }

    fn start(
        &mut self,
        spec: SpawnSpec,
        context: &mut SpawnContext<'_>,
    ) -> Result<SharedJob, CallError> {
        let job = Rc::new(RefCell::new(Job::new(spec, Rc::clone(&self.queues))));
        let mut task = Task::new(|server| lifecycle::run(Rc::clone(&job), server));
        if advance_spawn(&job, &mut task, context) {
            return job.borrow_mut().error.take().map_or_else(|| Ok(Rc::clone(&job)), Err);
        }
        self.spawns.push((Rc::clone(&job), task));
        if !self.has_cleaned_up {
            self.clean_up(context);
        }
        Ok(job)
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
                SpawnLocation::InThisProcess(job) => job.borrow_mut().is_cancelled = true,
                SpawnLocation::InStore(_) => {
                    context.store().request_cancel(spawn_id).map_err(|error| {
                        let hint =
                            format!("The request can't be left in the state folder: {error}");
                        CallError::new(ErrorKind::Internal, hint)
                    })?;
                }
            }
            self.queues
                .log_later(requester.event("spawn_cancel_requested").with("spawn_id", spawn_id));
        }
        Ok(SpawnHandle::for_cancel(location, Rc::clone(&self.handle_counter), context))
    }

    /// Removes the temporary files of dead processes, and starts to commit the work that they left.
    pub fn clean_up(&mut self, context: &SpawnContext<'_>) {
        self.has_cleaned_up = true;
        context.store().remove_leftovers(context.now());
        for id in context.store().worktrees().unfinished_ids() {
            self.recoveries.extend(worktree::recover(&id, context));
        }
    }

    /// Moves every spawn along. Poll the handles afterwards.
    pub fn advance(&mut self, context: &mut SpawnContext<'_>) {
        self.follow_cancel_requests(context);
        let now = context.now().monotonic;
        let Queues { may_look_for_room, next_room_check_at, .. } = &*self.queues;
        may_look_for_room.set(now >= next_room_check_at.get());
        if may_look_for_room.get() {
            next_room_check_at.set(now + ROOM_CHECK_INTERVAL);
        }
        self.spawns.retain_mut(|(job, task)| {
            let is_done = advance_spawn(job, task, context);
            let job = job.borrow();
            if job.is_finished() {
                context.store().remove_cancel_request(&job.spec.spawn_id);
            }
            if let Some(id) = job.spec.worktree_id().filter(|_| job.needs_recovery) {
                self.recoveries.extend(worktree::recover(id, context));
            }
            !is_done
        });
        self.recoveries.retain_mut(|recovery| !recovery.advance(context));
        // The log reports its own failure, and no call is left to tell.
        let _ = self.queues.flush_events(context);
    }

    /// No later call can fetch a result, so this ends the spawns that no call waits for, except
    /// those that were started to run by themselves.
    pub fn input_ended(&self, poller: &Poller) {
        for job in self.jobs() {
            let mut job = job.borrow_mut();
            if job.waiting_calls == 0 && !job.spec.request.is_background() {
                job.is_cancelled = true;
            }
        }
        poller.wake_now();
    }

    /// Starts to end every hook and agent.
    pub fn stop(&self, poller: &Poller) {
        for job in self.jobs() {
            let mut job = job.borrow_mut();
            (job.is_cancelled, job.is_server_stopping) = (true, true);
        }
        poller.wake_now();
    }

    pub fn is_busy(&self) -> bool {
        self.jobs().any(|job| !job.borrow().is_finished())
            || !self.recoveries.is_empty()
            || self.queues.has_events_worth_waiting_for()
    }

    /// Ends the spawns that another process has asked to cancel.
    fn follow_cancel_requests(&mut self, context: &SpawnContext<'_>) {
        if self.spawns.is_empty() {
            return;
        }
        let now = context.now().monotonic;
        if now >= self.next_cancel_check_at {
            self.next_cancel_check_at = now + CANCEL_CHECK_INTERVAL;
            for job in self.jobs() {
                let mut job = job.borrow_mut();
                if context.store().is_cancel_requested(&job.spec.spawn_id) {
                    job.is_cancelled = true;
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
            self.recoveries.extend(worktree::recover(&worktree.id, context));
        }
        location
    }

    fn check_room(&self) -> Result<(), CallError> {
        let waiting_calls = Rc::strong_count(&self.handle_counter) - 1;
        let prompt_bytes: usize =
            self.jobs().map(|job| job.borrow().spec.request.prompt.len()).sum();
        if waiting_calls.max(self.spawns.len()) < MAX_WAITING
            && prompt_bytes < MAX_HELD_PROMPT_BYTES
        {
            return Ok(());
        }
        let hint = "Too many spawns are waiting in this server. Wait for some to end.";
        Err(CallError::new(ErrorKind::TooManySpawns, hint))
    }

    fn jobs(&self) -> impl Iterator<Item = &SharedJob> {
        self.spawns.iter().map(|(job, _)| job)
    }

    /// The ledger knows a call only once it is admitted. This finds one whose hooks still run.
    fn job_repeated_by(&self, spec: &SpawnSpec) -> Option<SharedJob> {
        let is_repeated = |job: &&SharedJob| {
            let job = job.borrow();
            job.is_being_admitted() && job.spec.retry_keys.is_same_call(&spec.retry_keys)
        };
        self.jobs().find(is_repeated).cloned()
    }

    fn locate(&self, spawn_id: &str) -> SpawnLocation {
        match self.jobs().find(|job| job.borrow().spec.spawn_id == spawn_id) {
            Some(job) => SpawnLocation::InThisProcess(Rc::clone(job)),
            None => SpawnLocation::InStore(spawn_id.to_owned()),
        }
    }
}

/// Returns true once the spawn has nothing left to do. A panic fails this spawn and no other.
fn advance_spawn(job: &SharedJob, task: &mut Task, context: &mut SpawnContext<'_>) -> bool {
    let advanced = catch_unwind(AssertUnwindSafe(|| {
        let is_done = task.advance(context);
        job.borrow_mut().log_call_if_due(context);
        is_done
    }));
    advanced.unwrap_or_else(|_| {
        job.borrow_mut().end_after_panic(context);
        true
    })
}

//! The spawns of this process, and the limits on how many it takes on.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::admission::{Accepted, SpawnSpec};
use super::context::SpawnContext;
use super::executor::{self, Work};
use super::handle::SpawnHandle;
use super::job::{Job, Queues, SharedJob, SpawnLocation};
use super::request::{Caller, SpawnRequest};
use super::store::{self, SpawnRecord, SpawnState};
use super::{lifecycle, worktree};
use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind};
use crate::settings::Settings;

/// The limit for jobs, and also for the calls that wait.
const MAX_WAITING: usize = 256;
const MAX_HELD_PROMPT_BYTES: usize = 4 << 20;
/// Nothing tells us when another process asks to cancel a spawn, so this is how often we look.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Nor does anything tell us when another process's agent ends and makes room.
const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// How long a cancel waits for the spawn's end. An agent is killed well within this.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Spawner {
    pub context: Rc<SpawnContext>,
    /// The oldest first. One leaves when it is finished, and its result is saved.
    spawns: Vec<(SharedJob, Work)>,
    /// Each commits the work that an earlier spawn has left in its worktree.
    recoveries: Vec<Work>,
    has_cleaned_up: bool,
    /// A monotonic time.
    next_cancel_check_at: Duration,
    queues: Rc<Queues>,
    /// Each handle holds a clone.
    handle_counter: Rc<()>,
}

impl Spawner {
    pub fn new(context: Rc<SpawnContext>) -> Self {
        Self {
            context,
            spawns: Vec::new(),
            recoveries: Vec::new(),
            has_cleaned_up: false,
            next_cancel_check_at: Duration::ZERO,
            queues: Rc::default(),
            handle_counter: Rc::new(()),
        }
    }

    /// Takes on a spawn, and runs it until it first has to wait. [`Self::advance`] does the rest.
    pub fn submit(
        &mut self,
        request: SpawnRequest,
        caller: Caller,
        settings: &Arc<Settings>,
    ) -> Result<SpawnHandle, CallError> {
        self.check_room()?;
        // Those that queue get any room before this one does.
        self.queues.next_room_check_at.set(Duration::ZERO);
        let is_background = request.is_background();
        let unsaved_session_plans =
            self.jobs().filter_map(|job| job.borrow().spec.unsaved_session_plan.clone()).collect();
        let accepted =
            SpawnSpec::accept(request, caller, unsaved_session_plans, settings, &self.context)?;
        let is_unadmitted = matches!(accepted, Accepted::New(_));
        let mut own_job = None;
        let location = match accepted {
            Accepted::Repeat(id) => self.locate(&id),
            Accepted::New(spec) => {
                SpawnLocation::InThisProcess(match self.job_repeated_by(&spec) {
                    Some(job) => job,
                    None => Rc::clone(own_job.insert(self.start(*spec)?)),
                })
            }
        };
        let mut handle = self.handle(location, settings.policy.skillgate.spawn.reply_within);
        handle.own_job = own_job;
        handle.gets_refusal_as_error = is_unadmitted;
        handle.replies_at_once = is_background;
        Ok(handle)
    }

    fn start(&mut self, spec: SpawnSpec) -> Result<SharedJob, CallError> {
        let job = Rc::new(RefCell::new(Job::new(spec, Rc::clone(&self.queues))));
        let mut work: Work = Box::pin(lifecycle::run(Rc::clone(&job)));
        if advance_spawn(&job, &mut work) {
            return job.borrow_mut().error.take().map_or_else(|| Ok(Rc::clone(&job)), Err);
        }
        self.spawns.push((Rc::clone(&job), work));
        if !self.has_cleaned_up {
            self.clean_up();
        }
        Ok(job)
    }

    /// Waits for a spawn that the same client has made, through any process.
    pub fn watch(
        &mut self,
        spawn_id: &str,
        caller: &Attribution,
        settings: &Settings,
    ) -> Result<SpawnHandle, CallError> {
        self.check_room()?;
        let location = self.prepare_to_wait(&self.find_own(spawn_id, caller)?);
        Ok(self.handle(location, settings.policy.skillgate.spawn.reply_within))
    }

    /// As [`Self::cancel`], for a spawn that the same client has made.
    pub fn cancel_own(
        &mut self,
        spawn_id: &str,
        caller: &Attribution,
    ) -> Result<SpawnHandle, CallError> {
        self.find_own(spawn_id, caller)?;
        self.cancel(spawn_id, caller)
    }

    /// Asks for the end of a spawn of any process, and waits a short time for it. This works even
    /// when too many calls wait, since it makes room.
    pub fn cancel(
        &mut self,
        spawn_id: &str,
        requester: &Attribution,
    ) -> Result<SpawnHandle, CallError> {
        let record = self.find(spawn_id).ok_or_else(|| store::not_found(spawn_id))?;
        let location = self.prepare_to_wait(&record);
        if record.state == SpawnState::Running {
            match &location {
                SpawnLocation::InThisProcess(job) => job.borrow_mut().is_cancelled = true,
                SpawnLocation::InStore(_) => {
                    self.context.store().request_cancel(spawn_id).map_err(|error| {
                        let hint =
                            format!("The request can't be left in the state folder: {error}");
                        CallError::new(ErrorKind::Internal, hint)
                    })?;
                }
            }
            self.queues
                .log_later(requester.event("spawn_cancel_requested").with("spawn_id", spawn_id));
        }
        Ok(self.handle(location, CANCEL_TIMEOUT))
    }

    /// Removes the temporary files of dead processes, and starts to commit the work that they left.
    pub fn clean_up(&mut self) {
        self.has_cleaned_up = true;
        self.context.store().remove_leftovers(self.context.now());
        for id in self.context.store().worktrees().unfinished_ids() {
            self.recoveries.extend(worktree::recover(&id, &self.context));
        }
    }

    /// Moves every spawn along. Poll the handles afterwards.
    pub fn advance(&mut self) {
        self.follow_cancel_requests();
        let now = self.context.now().monotonic;
        let Queues { may_look_for_room, next_room_check_at, .. } = &*self.queues;
        may_look_for_room.set(now >= next_room_check_at.get());
        if may_look_for_room.get() {
            next_room_check_at.set(now + ROOM_CHECK_INTERVAL);
        }
        self.spawns.retain_mut(|(job, work)| {
            let is_done = advance_spawn(job, work);
            let job = job.borrow();
            if job.is_finished() {
                self.context.store().remove_cancel_request(&job.spec.spawn_id);
            }
            if let Some(id) = job.spec.worktree_id().filter(|_| job.needs_recovery) {
                self.recoveries.extend(worktree::recover(id, &self.context));
            }
            !is_done
        });
        self.recoveries.retain_mut(|recovery| !executor::advance(recovery));
        // The log reports its own failure, and no call is left to tell.
        let _ = self.queues.flush_events(&self.context);
    }

    /// No later call can fetch a result, so this ends the spawns that no call waits for, except
    /// those that were started to run by themselves.
    pub fn input_ended(&self) {
        for job in self.jobs() {
            let mut job = job.borrow_mut();
            if job.waiting_calls == 0 && !job.spec.request.is_background() {
                job.is_cancelled = true;
            }
        }
        self.context.poller.wake_now();
    }

    /// Starts to end every hook and agent.
    pub fn stop(&self) {
        for job in self.jobs() {
            let mut job = job.borrow_mut();
            (job.is_cancelled, job.is_server_stopping) = (true, true);
        }
        self.context.poller.wake_now();
    }

    pub fn is_busy(&self) -> bool {
        self.jobs().any(|job| !job.borrow().is_finished())
            || !self.recoveries.is_empty()
            || self.queues.has_events_worth_waiting_for()
    }

    /// Ends the spawns that another process has asked to cancel.
    fn follow_cancel_requests(&mut self) {
        if self.spawns.is_empty() {
            return;
        }
        let now = self.context.now().monotonic;
        if now >= self.next_cancel_check_at {
            self.next_cancel_check_at = now + CANCEL_CHECK_INTERVAL;
            for job in self.jobs() {
                let mut job = job.borrow_mut();
                if self.context.store().is_cancel_requested(&job.spec.spawn_id) {
                    job.is_cancelled = true;
                }
            }
        }
        self.context.poller.wake_at(self.next_cancel_check_at);
    }

    fn find(&self, spawn_id: &str) -> Option<SpawnRecord> {
        match self.locate(spawn_id) {
            SpawnLocation::InThisProcess(job) => Some(job.borrow().record()),
            SpawnLocation::InStore(_) => self.context.store().load(spawn_id),
        }
    }

    fn find_own(&self, spawn_id: &str, caller: &Attribution) -> Result<SpawnRecord, CallError> {
        match (self.find(spawn_id), caller.client.as_deref()) {
            (Some(record), Some(client)) if record.client == client => Ok(record),
            _ => Err(store::not_found(spawn_id)),
        }
    }

    /// Says where a spawn is. If it has left work uncommitted, this starts to commit that.
    fn prepare_to_wait(&mut self, record: &SpawnRecord) -> SpawnLocation {
        let location = self.locate(&record.spawn_id);
        if let SpawnLocation::InThisProcess(job) = &location {
            job.borrow_mut().publish();
        } else if let Some(worktree) = self.context.store().unfinished_worktree(record) {
            self.recoveries.extend(worktree::recover(&worktree.id, &self.context));
        }
        location
    }

    fn handle(&self, location: SpawnLocation, reply_within: Duration) -> SpawnHandle {
        SpawnHandle::new(location, reply_within, &self.handle_counter, &self.context)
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
fn advance_spawn(job: &SharedJob, work: &mut Work) -> bool {
    let advanced = catch_unwind(AssertUnwindSafe(|| {
        let is_done = executor::advance(work);
        job.borrow_mut().log_call_if_due();
        is_done
    }));
    advanced.unwrap_or_else(|_| {
        job.borrow_mut().end_after_panic();
        true
    })
}

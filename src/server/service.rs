//! The one path of every call (gates, handler, audit log), and the one table of calls that wait.
//!
//! It knows nothing of dialects, nor what a call waits for. Whoever makes a call gives a `Tag`
//! with it, such as the request's id, and gets that back with the result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use crate::audit::{Event, Log, RefusalCounter};
use crate::catalog::NotReady;
use crate::error::CallError;
use crate::gates::acl::Permissions;
use crate::gates::token::Credentials;
use crate::gates::{Admitted, Call, Gates, Identity};
use crate::handlers::mcp::subscription::{Change, SubscriberView, Subscription};
use crate::handlers::registry::{self, Method};
use crate::handlers::{Output, Phase, Poll, ServerState, Setup, Task, mcp};
use crate::platform::clock::{Moment, TimeSlice};
use crate::platform::poll::Poller;
use crate::project::Project;
use crate::settings::{Refresh, Settings, SettingsCache};
use crate::spawn::hooks::Answer;

/// How many similar refusals in a minute get an event each. The rest get one with their count.
const RECORDED_REFUSALS: u32 = 100;

pub struct Service<Tag> {
    settings: SettingsCache,
    gates: Gates,
    state: ServerState,
    refusals: RefusalCounter,
    /// In the order that they came.
    waiting: Vec<WaitingCall<Tag>>,
    phase: Phase,
    /// When the catalog's work last panicked.
    catalog_failed_at: Option<Moment>,
}

/// The progress or the result of a call, for whoever made it.
pub enum Update<Tag> {
    Progress {
        tag: Tag,
        step: u64,
        message: String,
    },
    /// The call waits for [`Service::answer`].
    Question {
        tag: Tag,
        id: String,
        text: String,
    },
    Done {
        tag: Tag,
        result: Result<Output, CallError>,
    },
}

struct WaitingCall<Tag> {
    /// `None` if nobody is to get its result: it is cancelled, or [`Service::detach`] was called.
    tag: Option<Tag>,
    /// Whether later calls may be answered before it, as they may before a spawn.
    may_finish_late: bool,
    progress_steps: u64,
    /// The id of the question whose answer it waits for.
    question: Option<String>,
    stage: CallStage,
}

enum CallStage {
    Running {
        task: Box<dyn Task>,
        call: Admitted,
    },
    /// It has its result, and its event is yet to be either counted or recorded.
    Finished {
        event: Option<Event>,
        result: Option<Result<Output, CallError>>,
    },
    /// No result is given before its event is in the audit log.
    Recording {
        event: Option<Event>,
        result: Option<Result<Output, CallError>>,
    },
}

impl<Tag: Clone> Service<Tag> {
    pub fn new(project: Project, setup: Setup) -> Self {
        let project = Rc::new(project);
        let settings = SettingsCache::load(Rc::clone(&project), (setup.clock)());
        let gates = Gates::new(Rc::clone(&project), setup.trust, &setup.environment);
        let state =
            ServerState::new(project, Rc::clone(settings.current()), setup, registry::tool_infos());
        Self {
            settings,
            gates,
            state,
            refusals: RefusalCounter::new(RECORDED_REFUSALS),
            waiting: Vec::new(),
            phase: Phase::Serving,
            catalog_failed_at: None,
        }
    }

    pub fn project(&self) -> &Project {
        &self.state.project
    }

    pub fn settings(&self) -> &Rc<Settings> {
        self.settings.current()
    }

    pub fn log(&mut self) -> &mut Log {
        &mut self.state.log
    }

    pub fn poller(&self) -> &Poller {
        &self.state.poller
    }

    pub fn start_slice(&self) -> TimeSlice {
        TimeSlice::start(self.state.clock)
    }

    /// Loads the settings again if they changed. Call it after reading requests and before serving them.
    pub fn refresh_settings(&mut self, now: Moment) {
        match self.settings.refresh(now) {
            Refresh::Unchanged => {}
            Refresh::Reloaded => self.state.use_settings(Rc::clone(self.settings.current())),
            Refresh::Pending(pause) => self.state.poller.wake_at((now + pause).monotonic),
        }
    }

    /// Whether a settings file is being replaced. Until that is over, no call may be started.
    pub fn is_waiting_for_settings(&self) -> bool {
        self.settings.is_pending()
    }

    /// Starts a call. Unless the update says that it is done, the rest comes from [`Self::advance`].
    pub fn call(
        &mut self,
        method: &'static Method,
        call: Call,
        tag: Tag,
        now: Moment,
    ) -> Option<Update<Tag>> {
        let method = method.entry_for(&call.arguments);
        let ServerState { settings, log, .. } = &mut self.state;
        let stage = match self.gates.admit(&method.spec, call, settings, log, now) {
            Ok(call) => match (method.start)(&call) {
                Ok(task) => CallStage::Running { task, call },
                Err(error) => CallStage::finished(&call, Some(Err(error))),
            },
            Err(rejection) => CallStage::Finished {
                event: Some(rejection.event),
                result: Some(Err(rejection.error)),
            },
        };
        let may_finish_late = method.may_finish_late();
        self.poll(
            WaitingCall {
                tag: Some(tag),
                may_finish_late,
                progress_steps: 0,
                question: None,
                stage,
            },
            now,
        )
    }

    /// Gives the catalog and the spawner one step each, and then each waiting call.
    pub fn advance(&mut self, now: Moment) -> Vec<Update<Tag>> {
        if self.is_waiting_for_settings() {
            self.refresh_settings(now);
        }
        self.record_due_refusal_counts(now);
        self.advance_catalog();
        self.advance_spawner();
        let mut updates = Vec::new();
        for waiting in std::mem::take(&mut self.waiting) {
            updates.extend(self.poll(waiting, now));
        }
        self.wake_for_catalog_work();
        updates
    }

    /// Whether later calls must wait: for the settings, or for a call whose result comes first.
    pub fn is_waiting_in_order(&self) -> bool {
        self.is_waiting_for_settings()
            || self.waiting.iter().any(|waiting| waiting.tag.is_some() && !waiting.may_finish_late)
    }

    /// Drops the waiting calls whose tag `matches`. They get no result.
    pub fn cancel(&mut self, matches: impl Fn(&Tag) -> bool) {
        for waiting in &mut self.waiting {
            if waiting.tag.as_ref().is_some_and(&matches) {
                waiting.cancel(&mut self.state);
            }
        }
    }

    /// Answers the question `id`, and returns whether a call was waiting for that. With a `tag`,
    /// the call's result goes there.
    pub fn answer(&mut self, id: &str, answer: Answer, tag: Option<Tag>) -> bool {
        let mut calls = self.waiting.iter_mut();
        let Some(waiting) = calls.find(|it| it.question.as_deref() == Some(id)) else {
            return false;
        };
        let CallStage::Running { task, .. } = &mut waiting.stage else { return false };
        task.answer(&mut self.state, answer);
        waiting.question = None;
        waiting.tag = tag.or(waiting.tag.take());
        true
    }

    /// Lets the call that has asked the question `id` wait without its tag, which has had its reply.
    pub fn detach(&mut self, id: &str) {
        for waiting in self.waiting.iter_mut().filter(|it| it.question.as_deref() == Some(id)) {
            waiting.tag = None;
        }
    }

    /// No further call will come, so each waiting one waits for its final result.
    pub fn end_input(&mut self) {
        self.phase = Phase::InputEnded;
        self.state.spawner.input_ended(&self.state.poller);
    }

    /// Starts to end all work. Reads are dropped, and spawns are answered as cancelled.
    pub fn stop(&mut self) {
        self.phase = Phase::Stopping;
        for waiting in &mut self.waiting {
            if !waiting.may_finish_late && matches!(waiting.stage, CallStage::Running { .. }) {
                waiting.cancel(&mut self.state);
            }
        }
        self.state.spawner.stop(&self.state.poller);
    }

    /// Records the refusals that were only counted so far. Call it before the process exits.
    pub fn record_refusal_counts(&mut self, now: Moment) {
        let log = &mut self.state.log;
        self.refusals.finish_period(now, |event| log.record(event, now).is_ok());
    }

    /// For a process that is about to exit. Freeing a large catalog piece by piece would only
    /// delay that, so its memory is left to the operating system.
    pub fn close(self) {
        std::mem::forget(self.state.catalog);
    }

    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty() || self.state.spawner.is_busy()
    }

    pub fn follow_switches_of(&mut self, host: Option<String>) {
        self.gates.follow_switches_of(host);
    }

    pub fn launch_warning(&self) -> Option<&'static str> {
        self.gates.launch_warning(self.settings())
    }

    pub fn identify(&mut self, credentials: &Credentials, now: Moment) -> Identity {
        self.gates.identify(credentials, &self.state.settings, now)
    }

    pub fn permissions(&self, identity: &Identity) -> Option<Permissions> {
        self.gates.permissions(identity, self.settings())
    }

    pub fn is_key_revoked(&mut self, identity: &Identity, now: Moment) -> bool {
        self.gates.is_key_revoked(identity, &self.state.settings, now)
    }

    /// What a model is told when its host connects as `identity`.
    pub fn instructions(&self, identity: &Identity, now: Moment) -> String {
        let rules =
            self.gates.skill_rules(identity, None, self.settings(), now).unwrap_or_default();
        mcp::instructions(&self.state.for_reading(rules.as_ref(), now), self.permissions(identity))
    }

    /// Adds to `changes` what a subscriber must be told, up to the moment `as_of`. After
    /// `NotReady`, call it again with the same moment.
    pub fn check_subscription(
        &self,
        subscription: &mut Subscription,
        as_of: Moment,
        slice: &TimeSlice,
        changes: &mut Vec<Change>,
    ) -> Result<(), NotReady> {
        let checked = self.with_subscriber_view(subscription, as_of, |subscription, view| {
            subscription.check(view, slice, changes)
        });
        checked.unwrap_or(Ok(()))
    }

    /// Notes how a subscriber's lists are at `as_of`, as far as the catalog is ready.
    pub fn take_first_fingerprints(&self, subscription: &mut Subscription, as_of: Moment) {
        self.with_subscriber_view(subscription, as_of, |subscription, view| {
            subscription.take_first_fingerprints(view);
        });
    }

    /// `None` if the host's settings are broken, or if `read` or the catalog's work panicked.
    fn with_subscriber_view<T>(
        &self,
        subscription: &mut Subscription,
        as_of: Moment,
        read: impl FnOnce(&mut Subscription, &SubscriberView<'_>) -> T,
    ) -> Option<T> {
        if self.catalog_failed_at.is_some_and(|failed| failed.monotonic >= as_of.monotonic) {
            return None;
        }
        let Subscription { identity, host_name, .. } = &*subscription;
        let rules = self.gates.skill_rules(identity, host_name.as_deref(), self.settings(), as_of);
        let rules = rules.ok()?;
        let context = self.state.for_reading(rules.as_ref(), as_of);
        let view = SubscriberView {
            context: &context,
            permissions: self.permissions(&subscription.identity),
        };
        let result = catch_unwind(AssertUnwindSafe(|| read(subscription, &view)));
        self.wake_for_catalog_work();
        result.ok()
    }

    /// Moves one call along, and puts it back in the table unless it is done.
    fn poll(&mut self, mut waiting: WaitingCall<Tag>, now: Moment) -> Option<Update<Tag>> {
        let mut update = None;
        if let CallStage::Running { task, call } = &mut waiting.stage {
            let polled =
                catch_unwind(AssertUnwindSafe(|| task.poll(&mut self.state, call, self.phase)));
            match polled.unwrap_or_else(|_| Err(CallError::from_panic())) {
                Ok(Poll::Waiting) => {}
                Ok(Poll::Progress(message)) => {
                    waiting.progress_steps += 1;
                    let step = waiting.progress_steps;
                    update = waiting.tag.clone().map(|tag| Update::Progress { tag, step, message });
                }
                Ok(Poll::Question { id, text }) => {
                    waiting.question = Some(id.clone());
                    update = waiting.tag.clone().map(|tag| Update::Question { tag, id, text });
                }
                Ok(Poll::Done(output)) => {
                    waiting.stage = CallStage::finished(call, Some(Ok(output)));
                }
                Err(error) => waiting.stage = CallStage::finished(call, Some(Err(error))),
            }
        }
        if let CallStage::Finished { event, result } = &mut waiting.stage {
            self.record_due_refusal_counts(now);
            let event = event.take().and_then(|event| self.refusals.filter(event, now));
            waiting.stage = CallStage::Recording { event, result: result.take() };
        }
        if let CallStage::Recording { event, result } = &mut waiting.stage {
            // The spawner may have logged a later time since `now` was read.
            let now = if waiting.may_finish_late { (self.state.clock)() } else { now };
            let recorded = match event {
                Some(event) => self.state.log.try_record(event, now),
                None => Ok(true),
            };
            match recorded {
                Ok(true) => {
                    return Some(Update::Done { tag: waiting.tag?, result: result.take()? });
                }
                Ok(false) => self.state.poller.wake_at((now + Log::RETRY_INTERVAL).monotonic),
                Err(error) => return Some(Update::Done { tag: waiting.tag?, result: Err(error) }),
            }
        }
        self.waiting.push(waiting);
        self.wake_for_catalog_work();
        update
    }

    /// Records the counts of refusals if their minute is over, and asks to be woken when it is.
    fn record_due_refusal_counts(&mut self, now: Moment) {
        let ServerState { log, poller, .. } = &mut self.state;
        if self.refusals.period_end().is_some_and(|end| end <= now.monotonic) {
            self.refusals.finish_period(now, |event| log.try_record(event, now).unwrap_or(false));
        }
        if let Some(end) = self.refusals.period_end() {
            poller.wake_at(end);
        }
    }

    fn advance_catalog(&mut self) {
        if self.phase == Phase::Stopping || !self.state.catalog.has_work() {
            return;
        }
        let slice = self.start_slice();
        if catch_unwind(AssertUnwindSafe(|| self.state.catalog.work(&slice))).is_ok() {
            return;
        }
        // The same work would panic again, so the reads that wait for it fail.
        self.state.reset_catalog();
        self.catalog_failed_at = Some((self.state.clock)());
        for waiting in self.waiting.iter_mut().filter(|waiting| !waiting.may_finish_late) {
            waiting.fail_after_panic();
        }
    }

    fn advance_spawner(&mut self) {
        let (spawner, mut context) = self.state.for_spawning();
        if catch_unwind(AssertUnwindSafe(|| spawner.advance(&mut context))).is_ok() {
            return;
        }
        // A job survives a panic in its own step. This one would stop every job at each turn.
        self.state.reset_spawner();
        for waiting in self.waiting.iter_mut().filter(|waiting| waiting.may_finish_late) {
            waiting.fail_after_panic();
        }
    }

    fn wake_for_catalog_work(&self) {
        if self.phase != Phase::Stopping && self.state.catalog.has_work() {
            self.state.poller.wake_now();
        }
    }
}

impl<Tag> WaitingCall<Tag> {
    fn cancel(&mut self, state: &mut ServerState) {
        self.tag = None;
        if let CallStage::Running { task, call } = &mut self.stage {
            task.cancel(state, call);
            self.stage = CallStage::finished(call, None);
        }
        state.poller.wake_now();
    }

    fn fail_after_panic(&mut self) {
        if let CallStage::Running { call, .. } = &self.stage {
            self.stage = CallStage::finished(call, Some(Err(CallError::from_panic())));
        }
    }
}

impl CallStage {
    /// The stage of a call that has its `result`, or was cancelled and has none.
    fn finished(call: &Admitted, result: Option<Result<Output, CallError>>) -> Self {
        let event = match &result {
            _ if call.is_recorded() => None,
            Some(Err(error)) => Some(call.attribution().failed(error)),
            Some(Ok(_)) | None => Some(call.attribution().allowed()),
        };
        Self::Finished { event, result }
    }
}

#[cfg(test)]
mod tests;

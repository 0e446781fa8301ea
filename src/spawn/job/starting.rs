//! Preparing the folder of a job's agent, and starting the agent once the audit log says so.

use std::io;
use std::path::Path;

use super::{CANCELLED_EARLY, CallEvent, Job, Stage};
use crate::budget::RunnerHealth;
use crate::error::{CallError, ErrorKind};
use crate::spawn::admission::SpawnSpec;
use crate::spawn::context::SpawnContext;
use crate::spawn::pending_events::PendingEvents;
use crate::spawn::runners::{AgentRun, RunInput, RunOutcome, as_plain_text};
use crate::spawn::store::SpawnState;

impl Job {
    /// Returns `None` while the worktree is being made.
    pub(super) fn prepare_folder(
        &mut self,
        events: &mut PendingEvents,
        context: &SpawnContext<'_>,
    ) -> Option<Stage> {
        let (Some(worktree), false) = (&mut self.worktree, self.is_cancelled) else {
            return Some(Stage::Starting(self.spec.root.clone()));
        };
        match worktree.open(&self.spec)? {
            Ok(ready) => {
                self.spec.warnings.extend(ready.warnings);
                self.variables = ready.variables;
                Some(Stage::Starting(ready.folder))
            }
            Err(error) => {
                // A call that has no event yet gets the error, and its own event is the denial.
                if !self.is_call_event_unwritten() {
                    events.push(self.spec.attribution.failed(&error));
                }
                let summary = error.hint.to_string();
                self.error = Some(error);
                let outcome =
                    RunOutcome::not_started(SpawnState::Failed, summary, RunnerHealth::Unknown);
                Some(self.settle(outcome, context))
            }
        }
    }

    /// Returns `None` while it waits for the log's lock.
    pub(super) fn start_agent(
        &mut self,
        folder: &Path,
        context: &mut SpawnContext<'_>,
    ) -> Option<Stage> {
        let outcome = if self.is_cancelled {
            RunOutcome::not_started(SpawnState::Cancelled, CANCELLED_EARLY, RunnerHealth::Unknown)
        } else {
            match self.log_start(context) {
                Ok(false) => {
                    context.wake_to_retry_lock();
                    return None;
                }
                Ok(true) => match self.launch(folder, context) {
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
    pub(super) fn log_call(&mut self, context: &mut SpawnContext<'_>) -> Result<bool, CallError> {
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
        while let Some(event) = self.spec.injection_event(self.injections_logged) {
            if !context.log.try_record(&event, now)? {
                return Ok(false);
            }
            self.injections_logged += 1;
        }
        let mut started = attribution
            .event("live_adapter_call_started")
            .with("reserved_usd", self.reserved.usd());
        if let Some(digest) = self.spec.agent_digest() {
            started = started.with("digest", digest);
        }
        if !context.log.try_record(&started, now)? {
            return Ok(false);
        }
        context.log.sync()?;
        // From here on the spawn is charged if this process dies.
        let record = self.spec.stored_running_record(self.reserved, now);
        context.store().save(&record).map_err(|error| {
            let hint = format!("The spawn can't be kept in the state folder: {error}");
            CallError::new(ErrorKind::Internal, hint)
        })?;
        Ok(true)
    }

    fn launch(&mut self, folder: &Path, context: &SpawnContext<'_>) -> io::Result<AgentRun> {
        let SpawnSpec { runner, request, .. } = &mut self.spec;
        let claim = self.claim.as_ref().ok_or(io::ErrorKind::NotFound)?;
        runner.find_usual_model(folder, context.environment)?;
        let input = RunInput {
            prompt: as_plain_text(std::mem::take(&mut request.prompt), runner.settings.output),
            cap: self.reserved,
            folder,
            variables: &self.variables,
            // A copy, so that the claim outlasts the run.
            output_file: claim.try_clone()?,
        };
        AgentRun::launch(runner, input, context)
    }
}

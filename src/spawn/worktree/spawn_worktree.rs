//! The worktree of one spawn of this process, from before its agent starts until after it ends.

use std::io;
use std::rc::Rc;

use super::close::{self, Closed};
use super::create::{self, ReadyWorktree, WorktreeRequest};
use super::steps::{LOCK_RETRY_INTERVAL, StepContext, Steps, TIMEOUT};
use crate::error::CallError;
use crate::spawn::admission::SpawnSpec;
use crate::spawn::context::SpawnContext;
use crate::spawn::store::{SpawnRecord, WorktreeLock};
use crate::util::text;

pub struct SpawnWorktree {
    id: String,
    context: StepContext,
    step: Step,
    lock: Option<WorktreeLock>,
}

enum Step {
    Idle,
    Opening(Steps<io::Result<ReadyWorktree>>),
    Closing(Steps<Closed>),
}

impl SpawnWorktree {
    /// `None` for a spawn that works in the user's checkout.
    pub fn for_spawn(spec: &SpawnSpec, context: &SpawnContext<'_>) -> Option<Self> {
        let id = spec.worktree_id()?.to_owned();
        Some(Self { id, context: StepContext::new(context), step: Step::Idle, lock: None })
    }

    /// Makes the worktree ready, and returns `None` until it is.
    pub fn open(&mut self, spec: &SpawnSpec) -> Option<Result<ReadyWorktree, CallError>> {
        let result = self.try_open(spec).transpose()?;
        self.step = Step::Idle;
        Some(result.map_err(|error| create::refusal(&error)))
    }

    /// Commits the agent's changes, and saves the spawn's final `record` with them. Returns `None`
    /// until that is done, and then whether it has saved the record. It also clears away what an
    /// `open` that didn't succeed has made.
    pub fn close(&mut self, record: &mut SpawnRecord, context: &SpawnContext<'_>) -> Option<bool> {
        if let Step::Opening(steps) = &mut self.step {
            self.context.is_cancelled.set(true);
            drop(steps.advance()?);
            self.context.is_cancelled = Rc::default();
        }
        if !matches!(self.step, Step::Closing(_)) {
            self.step = Step::Idle;
            let Some(lock) = self.lock.take() else { return Some(false) };
            let Some(worktree) = self.context.worktrees.unfinished(&self.id, &record.spawn_id)
            else {
                // This spawn never touched the worktree.
                if !lock.was_unfinished {
                    lock.finish();
                }
                return Some(false);
            };
            self.lock = Some(lock);
            self.step = Step::Closing(Steps::new(close::close(worktree, self.context.clone())));
        }
        let Step::Closing(steps) = &mut self.step else { return Some(false) };
        let closed = steps.advance()?;
        self.step = Step::Idle;
        closed.add_to(record);
        let is_saved = context.store().save_or_warn(record);
        if let Some(lock) = self.lock.take()
            && closed.is_finished
            && is_saved
        {
            lock.finish();
        }
        Some(is_saved)
    }

    fn try_open(&mut self, spec: &SpawnSpec) -> io::Result<Option<ReadyWorktree>> {
        if self.lock.is_none() {
            self.lock = self.context.worktrees.try_lock(&self.id)?;
            if self.lock.is_none() {
                // The changes of the spawn that this one resumes are still being committed.
                let now = (self.context.clock)();
                if now.since(spec.received_at) >= TIMEOUT {
                    return Err(io::Error::other("another process is using the worktree"));
                }
                self.context.poller.wake_at(now.monotonic + LOCK_RETRY_INTERVAL);
                return Ok(None);
            }
            let request = WorktreeRequest {
                id: self.id.clone(),
                spawn_id: spec.spawn_id.clone(),
                root: spec.root.clone(),
                commit_message: commit_message(spec),
                is_unfinished: self.lock.as_ref().is_some_and(|lock| lock.was_unfinished),
            };
            self.step = Step::Opening(Steps::new(create::open(request, self.context.clone())));
        }
        match &mut self.step {
            Step::Opening(steps) => steps.advance().transpose(),
            Step::Idle | Step::Closing(_) => Ok(None),
        }
    }
}

fn commit_message(spec: &SpawnSpec) -> String {
    let subject = spec.request.one_line_description();
    format!("{}\n\nSkillgate-Spawn: {}", text::escape_controls(&subject), spec.spawn_id)
}

//! What becomes of a job when its admission ends, and how one without a reservation is stored.

use std::io::{self, Write};

use super::{Job, Stage};
use crate::budget;
use crate::error::CallError;
use crate::spawn::admission::Decision;
use crate::spawn::context::SpawnContext;
use crate::spawn::pending_events::PendingEvents;
use crate::spawn::store::{SpawnRecord, SpawnState};
use crate::spawn::worktree::SpawnWorktree;

impl Job {
    pub(super) fn follow_decision(
        &mut self,
        decision: Decision,
        context: &SpawnContext<'_>,
    ) -> Stage {
        match decision {
            Decision::Reserved { amount, output_file } => {
                self.reserved = amount;
                self.claim = Some(output_file);
                self.worktree = SpawnWorktree::for_spawn(&self.spec, context);
                Stage::Preparing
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

    pub(super) fn refuse(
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

    pub(super) fn end_unadmitted(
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

    pub(super) fn claim_and_save(&mut self, context: &SpawnContext<'_>) -> io::Result<()> {
        self.claim = Some(context.store().claim(&self.spec.spawn_id)?);
        context.store().save(&self.record(context.now()))
    }
}

//! One call that waits for the result of a spawn.

use std::time::Duration;

use super::{Record, SpawnContext};
use crate::audit::Attribution;
use crate::error::CallError;
use crate::platform::clock::Moment;

/// Nothing tells us when another process's spawn ends, so its record is read this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub(super) u64);

pub enum News {
    Progress { step: u64, message: String },
    Done(Box<Result<Record, CallError>>),
}

pub struct Waiter {
    pub ticket: Ticket,
    pub spawn_id: String,
    /// When to answer `running` rather than wait on.
    pub answer_at: Option<Duration>,
    /// `None` once the call has its event in the audit log.
    unrecorded: Option<Attribution>,
    next_look: Duration,
    next_progress: Duration,
    step: u64,
}

impl Waiter {
    pub fn new(
        ticket: Ticket,
        spawn_id: String,
        attribution: Attribution,
        patience: Duration,
        now: Moment,
    ) -> Self {
        Self {
            ticket,
            spawn_id,
            answer_at: Some((now + patience).monotonic),
            unrecorded: Some(attribution),
            next_look: now.monotonic,
            next_progress: now.monotonic,
            step: 0,
        }
    }

    pub fn follow(&mut self, spawn_id: &str) {
        spawn_id.clone_into(&mut self.spawn_id);
    }

    pub fn deadline(&self) -> Duration {
        self.answer_at.map_or(self.next_look, |answer_at| answer_at.min(self.next_look))
    }

    pub fn is_patient(&self, now: Moment) -> bool {
        self.answer_at.is_none_or(|answer_at| now.monotonic < answer_at)
    }

    /// Notes that the spawn still runs, and says so if it is time to.
    pub fn report(&mut self, record: &Record, now: Moment) -> Option<(Ticket, News)> {
        self.next_look = now.monotonic + LOOK_INTERVAL;
        if now.monotonic < self.next_progress {
            return None;
        }
        self.next_progress = now.monotonic + PROGRESS_INTERVAL;
        self.step += 1;
        Some((self.ticket, News::Progress { step: self.step, message: record.summary.clone() }))
    }

    /// Gives the call its one event in the audit log, unless it has that already.
    pub fn record(
        &mut self,
        failure: Option<&CallError>,
        host: &mut SpawnContext<'_>,
    ) -> Result<(), CallError> {
        let Some(mut attribution) = self.unrecorded.take() else { return Ok(()) };
        attribution.concerns("spawn_id", &self.spawn_id);
        let event =
            failure.map_or_else(|| attribution.allowed(), |failure| attribution.failed(failure));
        host.log.record(&event, host.now)
    }

    pub fn answer(
        mut self,
        result: Result<Record, CallError>,
        host: &mut SpawnContext<'_>,
    ) -> (Ticket, News) {
        let recorded = self.record(result.as_ref().err(), host);
        (self.ticket, News::Done(recorded.and(result).into()))
    }
}

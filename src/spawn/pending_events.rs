//! Audit events of spawns that wait for the log's lock.

use std::collections::VecDeque;
use std::time::Duration;

use super::context::SpawnContext;
use crate::audit::Event;
use crate::error::{CallError, Retry};

const MAX_EVENTS: usize = 4_096;
/// How often the log is tried once it has failed because of its lock.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Events about things that have already happened, such as the cost of a run. So they aren't given
/// up while another process holds the lock, but written in order once it lets go.
#[derive(Default)]
pub struct PendingEvents {
    events: VecDeque<Event>,
    /// While the log fails because of its lock: its error, and the monotonic time of the next try.
    stalled: Option<(CallError, Duration)>,
}

impl PendingEvents {
    pub fn push(&mut self, event: Event) {
        if self.events.len() < MAX_EVENTS {
            self.events.push_back(event);
        } else {
            tracing::error!("an audit event is lost: {MAX_EVENTS} wait for the log's lock already");
        }
    }

    /// Writes the events durably. Returns false while it waits for the lock, and an error once
    /// that has lasted too long or the log can't be written at all.
    pub fn flush(&mut self, context: &mut SpawnContext<'_>) -> Result<bool, CallError> {
        if self.events.is_empty() {
            return Ok(true);
        }
        let now = context.now().monotonic;
        if let Some((error, retry_at)) = &self.stalled
            && now < *retry_at
        {
            context.poller.wake_at(*retry_at);
            return Err(error.clone());
        }
        self.stalled = None;
        let result = self.write(context);
        match &result {
            Ok(true) => {}
            Ok(false) => context.wake_to_retry_lock(),
            Err(error) if matches!(error.retry, Retry::AfterWait(_)) => {
                self.stalled = Some((error.clone(), now + RETRY_INTERVAL));
                context.poller.wake_at(now + RETRY_INTERVAL);
            }
            Err(_) => self.events.clear(),
        }
        result
    }

    /// Whether a server that is about to exit should wait for them.
    pub fn is_worth_waiting_for(&self) -> bool {
        !self.events.is_empty() && self.stalled.is_none()
    }

    fn write(&mut self, context: &mut SpawnContext<'_>) -> Result<bool, CallError> {
        while let Some(event) = self.events.front() {
            if !context.log.try_record(event, context.now())? {
                return Ok(false);
            }
            self.events.pop_front();
        }
        context.log.sync()?;
        Ok(true)
    }
}

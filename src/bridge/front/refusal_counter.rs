//! Turning refusals into audit events, without letting a flood of requests fill the log.
//!
//! The first refusal of a kind is recorded at once, and the rest of its period as one count.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use crate::audit::{self, Attribution, Event};

pub const PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct RefusalCounter {
    /// How many refusals aren't recorded yet, by cause and client.
    unrecorded: BTreeMap<(&'static str, Option<String>), u64>,
}

impl RefusalCounter {
    /// Counts a refusal, and returns the event to record now if it is the first of its kind.
    ///
    /// `client_id` must be a registered one, so that the kinds are few.
    pub fn add(&mut self, cause: &'static str, client_id: Option<&str>) -> Option<Event> {
        match self.unrecorded.entry((cause, client_id.map(str::to_owned))) {
            Entry::Vacant(entry) => {
                entry.insert(0);
                Some(denial(cause, client_id, 1))
            }
            Entry::Occupied(mut entry) => {
                *entry.get_mut() += 1;
                None
            }
        }
    }

    /// Starts a new period, and returns an event for each count of the old one.
    pub fn finish_period(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for ((cause, client_id), count) in std::mem::take(&mut self.unrecorded) {
            if count > 0 {
                events.push(denial(cause, client_id.as_deref(), count));
            }
        }
        events
    }
}

/// The fields that name the front and a client in the front's own events.
pub fn attribution(client_id: Option<&str>) -> Attribution {
    let client = client_id.map(|id| audit::client_digest(id).into());
    Attribution { handler: "bridge", client, ..Attribution::default() }
}

fn denial(cause: &'static str, client_id: Option<&str>, count: u64) -> Event {
    attribution(client_id).denied(cause).with("count", count)
}

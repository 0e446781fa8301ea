//! Refusals as audit events, in a number that no flood can raise.
//!
//! The first refusal of a kind is recorded at once, and the rest of its period as one count.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::audit::{self, Attribution, Event};

pub const PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Tally {
    /// Refusals not yet recorded, by cause and client.
    counts: BTreeMap<(&'static str, Option<String>), u64>,
}

impl Tally {
    /// The event to record now, if any. `client` must be a registered one, so the kinds are few.
    pub fn add(&mut self, cause: &'static str, client: Option<&str>) -> Option<Event> {
        let entry = self.counts.entry((cause, client.map(str::to_owned)));
        let count = entry.and_modify(|count| *count += 1).or_default();
        (*count == 0).then(|| event(cause, client, 1))
    }

    pub fn close_period(&mut self) -> impl Iterator<Item = Event> {
        let counted = std::mem::take(&mut self.counts).into_iter().filter(|(_, count)| *count > 0);
        counted.map(|((cause, client), count)| event(cause, client.as_deref(), count))
    }
}

/// How the front's own events name a client.
pub fn attribution(client: Option<&str>) -> Attribution {
    let client = client.map(|id| audit::client_digest(id).into());
    Attribution { handler: "bridge", client, ..Attribution::default() }
}

fn event(cause: &'static str, client: Option<&str>, count: u64) -> Event {
    attribution(client).denied(cause).with("count", count)
}

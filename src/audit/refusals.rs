//! Keeping a flood of refused calls from filling the log.
//!
//! In each period, the first refusals of a kind get an event each, and the rest share one event
//! with a `count`. A kind is made only of what a caller can't invent, so there are few of them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::event::Event;
use crate::platform::clock::Moment;

/// How long to wait before the next try, when the log didn't take a count.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct RefusalCounter {
    /// How many refusals of one kind get an event of their own in a period.
    allowance: u32,
    kinds: BTreeMap<Kind, Tally>,
    /// On the monotonic clock. A period starts with its first refusal.
    period_end: Duration,
}

/// The action, handler, method, reason and registered client of a refusal.
type Kind = [String; 5];

#[derive(Default)]
struct Tally {
    recorded: u32,
    /// How many more there were.
    count: u64,
    /// The fields that all of those have in common.
    common: Option<Event>,
}

impl RefusalCounter {
    pub const PERIOD: Duration = Duration::from_secs(60);

    pub fn new(allowance: u32) -> Self {
        Self { allowance, kinds: BTreeMap::new(), period_end: Duration::ZERO }
    }

    /// Returns `event` if it is to be recorded now, as any is that isn't a refusal. Otherwise it is
    /// counted for [`Self::finish_period`].
    pub fn filter(&mut self, event: Event, now: Moment) -> Option<Event> {
        if !event.is_refusal() {
            return Some(event);
        }
        if self.kinds.is_empty() {
            self.period_end = now.monotonic + Self::PERIOD;
        }
        let tally = self.kinds.entry(kind_of(&event)).or_default();
        if tally.recorded < self.allowance {
            tally.recorded += 1;
            return Some(event);
        }
        tally.count += 1;
        match &mut tally.common {
            Some(common) => common.keep_what_is_shared_with(&event),
            None => tally.common = Some(event),
        }
        None
    }

    /// The monotonic time at which to call [`Self::finish_period`], if a period has started.
    pub fn period_end(&self) -> Option<Duration> {
        if self.kinds.is_empty() { None } else { Some(self.period_end) }
    }

    /// Passes an event for each count to `record`, which tells whether it was written. From the
    /// first that isn't, the counts are kept and the period goes on a little longer.
    pub fn finish_period(&mut self, now: Moment, mut record: impl FnMut(&Event) -> bool) {
        while let Some(first) = self.kinds.first_entry() {
            let Tally { count, common, .. } = first.get();
            if let Some(common) = common
                && !record(&common.clone().with("count", *count))
            {
                self.period_end = now.monotonic + RETRY_INTERVAL;
                return;
            }
            first.remove();
        }
    }
}

fn kind_of(event: &Event) -> Kind {
    // A caller can claim any number of ids, so all that aren't registered are one kind.
    let client = if event.is_client_unregistered { "" } else { event.text("client_id") };
    [event.action, event.text("handler"), event.text("method"), event.text("reason"), client]
        .map(str::to_owned)
}

//! Counting the calls, skill reads and costs in a whole log.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::files::{self, ForwardLines};
use super::read::parse_time;
use crate::error::Diagnostic;
use crate::platform::fs::RegularFile;
use crate::util::money::Money;

/// A read counts for the last suggestion of its skill if it comes within this time. The log doesn't
/// say which conversation a read is in.
const READ_AFTER_SUGGESTION: SignedDuration = SignedDuration::from_mins(30);

#[derive(Default)]
pub struct Stats {
    pub events: u64,
    /// Lines that hold no event.
    pub skipped_lines: usize,
    /// By the digest of the client's id, which is empty for callers with no identity.
    pub clients: BTreeMap<String, Calls>,
    /// By id, the skills that were read through the server, given to an agent or used by a host.
    pub skills: BTreeMap<String, SkillUse>,
    /// By id, the skills that were suggested at a prompt.
    pub suggestions: BTreeMap<String, Suggestions>,
    /// By plan id, which is empty for unplanned spawns.
    pub plans: BTreeMap<String, Spend>,
    /// The plan and reservation of each run that has started and not ended, by spawn id.
    unfinished_runs: BTreeMap<String, (String, f64)>,
    /// What each native spawn cost, by spawn id. They are added to the unplanned spawns at the end.
    native_spawns: BTreeMap<String, NativeCost>,
}

#[derive(Default)]
pub struct Calls {
    pub allowed: u64,
    /// The calls of `list_skills` itself. What a host lists by itself, or asks at a prompt, is none.
    pub searches: u64,
    /// By reason.
    pub denied: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct SkillUse {
    pub all: Reads,
    /// By the skill's digest. Some events have none, such as a hook's.
    pub digests: BTreeMap<String, Reads>,
}

#[derive(Default)]
pub struct Suggestions {
    pub count: u64,
    /// How many were followed by a read.
    pub read: u64,
    /// When it was suggested and not yet read, by the digest of the client's id.
    unread: BTreeMap<String, Vec<Timestamp>>,
}

#[derive(Default)]
pub struct Reads {
    pub readers: BTreeMap<Reader, u64>,
    /// The `ts` of the latest.
    pub last_time: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Reader {
    /// The digest of a client's id.
    Client(String),
    /// The name of a host that used the skill without asking the server.
    Host(String),
}

#[derive(Default)]
pub struct Spend {
    pub spawns: u64,
    pub cost: Money,
}

/// A native spawn counts at its estimate until it is settled, which may happen in several parts.
#[derive(Default)]
struct NativeCost {
    estimate_usd: f64,
    settled_usd: Option<f64>,
}

/// The fields that are summed, borrowed from their line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct EventFields<'line> {
    ts: &'line str,
    action: &'line str,
    handler: &'line str,
    method: &'line str,
    transport: &'line str,
    #[serde(borrow)]
    host: Cow<'line, str>,
    client_id: &'line str,
    #[serde(borrow)]
    reason: Cow<'line, str>,
    #[serde(borrow)]
    skill: Cow<'line, str>,
    #[serde(borrow)]
    file: Cow<'line, str>,
    #[serde(borrow)]
    suggested: Cow<'line, str>,
    #[serde(borrow)]
    plan_id: Cow<'line, str>,
    #[serde(borrow)]
    spawn_id: Cow<'line, str>,
    digest: &'line str,
    cost_usd: Option<f64>,
    reserved_usd: Option<f64>,
    count: Option<u64>,
}

/// Sums the events in `folder` from `since` on. `progress` gets the length of each line read.
/// `recorded_usd` gives what a spawn's own record says that it cost.
pub fn collect(
    folder: &Path,
    since: Option<Timestamp>,
    recorded_usd: &dyn Fn(&str) -> Option<f64>,
    progress: &mut dyn FnMut(u64),
) -> Result<Stats, Diagnostic> {
    let mut stats = Stats::default();
    let is_wanted = |event: &EventFields<'_>| since.is_none() || parse_time(event.ts) >= since;
    for path in files::list(folder).map_err(|error| Diagnostic::unreadable(folder, &error))? {
        let unreadable = |error| Diagnostic::unreadable(&path, &error);
        let mut lines = ForwardLines::new(RegularFile::open(&path).map_err(unreadable)?.file);
        while let Some((line, _)) = lines.next_line().map_err(unreadable)? {
            progress(line.len() as u64 + 1);
            match serde_json::from_slice(line) {
                Ok(event) if is_wanted(&event) => stats.add(&event),
                Ok(_) => {}
                Err(_) => stats.skipped_lines += 1,
            }
        }
    }
    // A run that never ended counts as in the budget: at its record's cost, or else its reservation.
    for (spawn_id, (plan, reserved_usd)) in std::mem::take(&mut stats.unfinished_runs) {
        stats.add_spawn(&plan, recorded_usd(&spawn_id).unwrap_or(reserved_usd));
    }
    for cost in std::mem::take(&mut stats.native_spawns).into_values() {
        stats.add_spawn("", cost.settled_usd.unwrap_or(cost.estimate_usd));
    }
    Ok(stats)
}

impl Stats {
    fn add(&mut self, event: &EventFields<'_>) {
        self.events += 1;
        if let Some(usd) = event.reserved_usd {
            self.unfinished_runs
                .insert(event.spawn_id.to_string(), (event.plan_id.to_string(), usd));
        }
        if let Some(usd) = event.cost_usd {
            self.add_cost(event, usd);
        }
        match event.action {
            "native_skill_used" | "skill_injected" => self.add_read(event),
            "mcp_handler_invoked" => {
                let calls = entry(&mut self.clients, event.client_id);
                calls.allowed += 1;
                calls.searches +=
                    u64::from(event.handler == "list_skills" && event.method.is_empty());
                for id in event.suggested.split(", ").filter(|id| !id.is_empty()) {
                    entry(&mut self.suggestions, id).add(event);
                }
                // An allowed call has a reason if it then failed, as for a skill that isn't there.
                if event.handler == "get_skill"
                    && event.reason.is_empty()
                    && !event.skill.is_empty()
                {
                    self.add_read(event);
                }
            }
            "mcp_handler_denied" | "mcp_schema_rejected" | "native_skill_refused" => {
                let calls = entry(&mut self.clients, event.client_id);
                let denied = entry(&mut calls.denied, &event.reason);
                *denied = denied.saturating_add(event.count.unwrap_or(1));
            }
            _ => {}
        }
    }

    fn add_read(&mut self, event: &EventFields<'_>) {
        if let Some(suggestions) = self.suggestions.get_mut(&*event.skill) {
            suggestions.add_read(event);
        }
        let skill = entry(&mut self.skills, &event.skill);
        skill.all.add(event);
        if !event.digest.is_empty() {
            entry(&mut skill.digests, event.digest).add(event);
        }
    }

    fn add_cost(&mut self, event: &EventFields<'_>, usd: f64) {
        if event.action == "native_spawn_settled" {
            *entry(&mut self.native_spawns, &event.spawn_id).settled_usd.get_or_insert(0.0) += usd;
        } else if event.transport == "hook" {
            entry(&mut self.native_spawns, &event.spawn_id).estimate_usd = usd;
        } else {
            self.unfinished_runs.remove(&*event.spawn_id);
            self.add_spawn(&event.plan_id, usd);
        }
    }

    fn add_spawn(&mut self, plan: &str, usd: f64) {
        let spend = entry(&mut self.plans, plan);
        spend.spawns += 1;
        if let Some(cost) = Money::from_usd(usd) {
            spend.cost = spend.cost + cost;
        }
    }
}

impl Suggestions {
    fn add(&mut self, event: &EventFields<'_>) {
        self.count += 1;
        let Some(now) = parse_time(event.ts) else { return };
        let unread = entry(&mut self.unread, event.client_id);
        unread.retain(|time| now.duration_since(*time) <= READ_AFTER_SUGGESTION);
        unread.push(now);
    }

    fn add_read(&mut self, event: &EventFields<'_>) {
        let unread = match event.action {
            // A host's own loading has no client.
            "native_skill_used" => {
                self.unread.values_mut().max_by_key(|times| times.last().copied())
            }
            "mcp_handler_invoked" if event.file.is_empty() => self.unread.get_mut(event.client_id),
            _ => None,
        };
        if let (Some(time), Some(now)) = (unread.and_then(Vec::pop), parse_time(event.ts)) {
            self.read += u64::from(now.duration_since(time) <= READ_AFTER_SUGGESTION);
        }
    }
}

impl Reads {
    pub fn total(&self) -> u64 {
        self.readers.values().sum()
    }

    fn add(&mut self, event: &EventFields<'_>) {
        let reader = if event.action == "native_skill_used" {
            Reader::Host(event.host.to_string())
        } else {
            Reader::Client(event.client_id.to_owned())
        };
        *self.readers.entry(reader).or_default() += 1;
        if event.ts > self.last_time.as_str() {
            event.ts.clone_into(&mut self.last_time);
        }
    }
}

fn entry<'map, T: Default>(map: &'map mut BTreeMap<String, T>, key: &str) -> &'map mut T {
    map.entry(key.to_owned()).or_default()
}

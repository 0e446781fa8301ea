//! The log as a person reads it: the clients by name, and the sums of `audit stats` in order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::client_digest;
use super::stats::{Reader, Reads, SkillUse, Stats};
use crate::settings::Settings;
use crate::util::money::Money;

/// Finds a client's name from the digest of its id, which is all that the audit log has.
pub struct ClientNames(HashMap<String, String>);

impl ClientNames {
    pub fn new(settings: &Settings) -> Self {
        let clients = settings.policy.clients.iter().filter(|(_, client)| !client.name.is_empty());
        Self(clients.map(|(id, client)| (client_digest(id), client.name.clone())).collect())
    }

    /// The name of the client with this digest, if it is registered and has one.
    pub fn get(&self, digest: &str) -> Option<&str> {
        self.0.get(digest).map(String::as_str)
    }

    /// The name of the client with this digest. One that is no longer registered keeps its digest.
    pub fn name_of<'a>(&'a self, digest: &'a str) -> &'a str {
        match self.get(digest) {
            Some(name) => name,
            None if digest.is_empty() => "(unidentified)",
            None => digest,
        }
    }
}

#[derive(Serialize)]
pub struct Report<'a> {
    pub events: u64,
    pub clients: Vec<ClientRow<'a>>,
    /// Most used first.
    pub skills: Vec<SkillRow<'a>>,
    /// Most suggested first.
    pub suggestions: Vec<SuggestionRow<'a>>,
    pub never_used: Vec<&'a str>,
    pub plans: Vec<PlanRow<'a>>,
}

#[derive(Serialize)]
pub struct ClientRow<'a> {
    pub client: &'a str,
    pub allowed: u64,
    pub denied: u64,
    pub searches: u64,
    pub reasons: &'a BTreeMap<String, u64>,
}

#[derive(Serialize)]
pub struct SkillRow<'a> {
    pub skill: &'a str,
    pub reads: u64,
    /// The reads of each client, by its name.
    pub clients: BTreeMap<String, u64>,
    /// The one that was read last comes first.
    pub digests: Vec<DigestRow<'a>>,
}

#[derive(Serialize)]
pub struct SuggestionRow<'a> {
    pub skill: &'a str,
    pub suggested: u64,
    pub then_read: u64,
}

#[derive(Serialize)]
pub struct DigestRow<'a> {
    pub digest: &'a str,
    pub reads: u64,
    pub last_read: &'a str,
    pub clients: BTreeMap<String, u64>,
}

#[derive(Serialize)]
pub struct PlanRow<'a> {
    pub plan_id: &'a str,
    pub spawns: u64,
    pub cost_usd: f64,
    #[serde(skip)]
    pub cost: Money,
}

impl<'a> Report<'a> {
    /// `ids` are those of the skills that there are now.
    pub fn new(
        stats: &'a Stats,
        names: &'a ClientNames,
        ids: impl Iterator<Item = &'a str>,
    ) -> Self {
        let clients = stats.clients.iter().map(|(digest, calls)| ClientRow {
            client: names.name_of(digest),
            allowed: calls.allowed,
            denied: calls.denied.values().copied().fold(0, u64::saturating_add),
            searches: calls.searches,
            reasons: &calls.denied,
        });
        let mut skills: Vec<_> =
            stats.skills.iter().map(|(skill, usage)| SkillRow::new(skill, usage, names)).collect();
        skills.sort_by_key(|row| Reverse(row.reads));
        let suggestions = stats.suggestions.iter().map(|(skill, counts)| SuggestionRow {
            skill,
            suggested: counts.count,
            then_read: counts.read,
        });
        let mut suggestions: Vec<_> = suggestions.collect();
        suggestions.sort_by_key(|row| Reverse(row.suggested));
        let plans = stats.plans.iter().map(|(plan_id, spend)| PlanRow {
            plan_id,
            spawns: spend.spawns,
            cost_usd: spend.cost.usd(),
            cost: spend.cost,
        });
        Self {
            events: stats.events,
            clients: clients.collect(),
            skills,
            suggestions,
            never_used: ids.filter(|id| !stats.skills.contains_key(*id)).collect(),
            plans: plans.collect(),
        }
    }
}

impl<'a> SkillRow<'a> {
    fn new(skill: &'a str, usage: &'a SkillUse, names: &ClientNames) -> Self {
        let mut digests = Vec::new();
        for (digest, reads) in &usage.digests {
            digests.push(DigestRow {
                digest,
                reads: reads.total(),
                last_read: &reads.last_time,
                clients: by_client(reads, names),
            });
        }
        digests.sort_by_key(|row| Reverse(row.last_read));
        Self { skill, reads: usage.all.total(), clients: by_client(&usage.all, names), digests }
    }
}

fn by_client(reads: &Reads, names: &ClientNames) -> BTreeMap<String, u64> {
    let mut clients = BTreeMap::new();
    for (reader, count) in &reads.readers {
        let name = match reader {
            Reader::Client(digest) => names.name_of(digest).to_owned(),
            Reader::Host(host) => format!("{host} (hook)"),
        };
        *clients.entry(name).or_default() += count;
    }
    clients
}

//! Noticing that what a subscriber would get has changed.
//!
//! Each list and resource is reduced to a fingerprint of what this client may see of it. A change
//! of ACL then needs no case of its own, and a client learns nothing of what it may not read.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{URI, files, operation, project};
use crate::catalog::agents::Tier;
use crate::error::CallError;
use crate::gates::acl::Permissions;
use crate::gates::schema::schema;
use crate::gates::{Admitted, Identity};
use crate::handlers::{Answer, Context, HANDLERS, Operation};
use crate::platform::clock::Moment;

pub const MAX_RESOURCES: usize = 1_024;
const READERS: &[&str] = &["get_skill", "server.capabilities"];

pub static LISTEN: Operation = operation(
    "subscriptions/listen",
    &[
        "list_skills",
        "get_skill",
        "list_agents",
        "list_pitfalls",
        "get_audit_log",
        "server.capabilities",
        "spawn_agent",
    ],
    schema!("schemas/methods/listen.params.json"),
    accept,
);
pub static SUBSCRIBE: Operation = operation("resources/subscribe", READERS, URI, accept);
pub static UNSUBSCRIBE: Operation = operation("resources/unsubscribe", READERS, URI, accept);

#[derive(Clone, Copy)]
pub enum List {
    Tools,
    Prompts,
    Resources,
}

pub enum Change {
    List(List),
    Resource(String),
}

/// What one subscriber follows, and how each was when last looked at.
pub struct Watch {
    pub identity: Identity,
    lists: Vec<(List, Option<u64>)>,
    resources: BTreeMap<String, u64>,
    /// The skills' version at the last look, which spares reading files that can't have changed.
    skills_version: Option<u64>,
}

/// The project as one client may see it now.
pub struct Sight<'a> {
    pub context: &'a mut Context,
    pub permissions: Option<Permissions>,
    pub now: Moment,
}

impl Watch {
    pub fn new(identity: Identity, lists: Vec<List>) -> Self {
        let lists = lists.into_iter().map(|list| (list, None)).collect();
        Self { identity, lists, resources: BTreeMap::new(), skills_version: None }
    }

    /// Follows `uri` from now on, if there is room.
    pub fn follow(&mut self, uri: &str, sight: &mut Sight<'_>) -> bool {
        if self.resources.len() < MAX_RESOURCES {
            self.resources.insert(uri.to_owned(), sight.resource(uri));
        }
        self.resources.contains_key(uri)
    }

    pub fn followed(&self) -> usize {
        self.resources.len()
    }

    pub fn forget(&mut self, uri: &str) {
        self.resources.remove(uri);
    }

    pub fn lacks_first_look(&self) -> bool {
        self.lists.iter().all(|(_, seen)| seen.is_none()) && self.resources.is_empty()
    }

    /// What differs from the last look. The first finds no list changed.
    pub fn look(&mut self, sight: &mut Sight<'_>) -> Vec<Change> {
        let mut changes = Vec::new();
        for (list, seen) in &mut self.lists {
            let current = sight.list(*list);
            if seen.replace(current).is_some_and(|seen| seen != current) {
                changes.push(Change::List(*list));
            }
        }
        if self.resources.is_empty() {
            return changes;
        }
        let version = Some(fingerprint(sight.skills_version("get_skill")));
        let have_skills_changed = std::mem::replace(&mut self.skills_version, version) != version;
        for (uri, seen) in &mut self.resources {
            if have_skills_changed || !uri.starts_with(files::SCHEME) {
                let current = sight.resource(uri);
                if std::mem::replace(seen, current) != current {
                    changes.push(Change::Resource(uri.clone()));
                }
            }
        }
        changes
    }
}

impl Sight<'_> {
    fn may(&self, handler: &str) -> bool {
        self.permissions.is_some_and(|permissions| permissions.has(handler))
    }

    fn skills_version(&mut self, handler: &str) -> Option<u64> {
        self.may(handler).then(|| self.context.catalog.wait_for(|view| view.skills()).version)
    }

    fn list(&mut self, list: List) -> u64 {
        match list {
            List::Tools => {
                fingerprint(HANDLERS.each_ref().map(|tool| tool.is_offered_to(self.permissions)))
            }
            List::Resources => {
                fingerprint((self.skills_version("list_skills"), self.may("server.capabilities")))
            }
            List::Prompts => {
                let skills = self
                    .may("list_skills")
                    .then(|| self.context.catalog.wait_for(|view| view.skills()));
                let roster = self
                    .may("list_agents")
                    .then(|| self.context.catalog.wait_for(|view| view.agents()));
                let agents = roster.iter().flat_map(|roster| roster.of_tier(Tier::Subagent));
                let agents: Vec<_> =
                    agents.map(|agent| (&agent.name, &agent.description)).collect();
                fingerprint((skills.map(|skills| skills.listing_version), agents))
            }
        }
    }

    fn resource(&mut self, uri: &str) -> u64 {
        if uri.starts_with(project::SCHEME) {
            return fingerprint(
                self.may("server.capabilities").then(|| project::text(self.context, uri)),
            );
        }
        let skills =
            self.may("get_skill").then(|| self.context.catalog.wait_for(|view| view.skills()));
        fingerprint(skills.and_then(|skills| {
            files::resolve(&skills, uri).ok()?.read(&self.context.project, &skills, self.now).ok()
        }))
    }
}

/// The gates are all there is to accepting a subscription. The answer is its checked params.
#[allow(clippy::unnecessary_wraps)] // Every operation has one signature.
fn accept(_: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    Ok(Answer::View(call.arguments().clone()))
}

fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

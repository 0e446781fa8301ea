//! Parsing the files of agents, and gathering them into a snapshot.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::rc::Rc;

use super::agent::Agent;
use super::set::Agents;
use super::{definition, tables};
use crate::catalog::boundary::is_markdown;
use crate::catalog::discovery::agents::{AgentOrigin, Tier};
use crate::catalog::discovery::{self, Layout};
use crate::catalog::frontmatter::Page;
use crate::catalog::search::DocumentKey;
use crate::catalog::tracker::Collection;
use crate::catalog::tree::{Format, Root, Tree, Walk};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;

/// What one team file, subagent or persona says.
pub struct AgentFile {
    agents: Vec<Agent>,
    problems: Vec<Diagnostic>,
}

/// The snapshot that is being built.
#[derive(Default)]
pub struct AgentCollection {
    walk: Walk,
    agents: Vec<Agent>,
    keys: Vec<DocumentKey>,
    problems: Vec<Diagnostic>,
    /// The tier, name and description of each subagent and persona so far.
    seen: HashSet<(Tier, String, String)>,
    subagents_version: u64,
}

impl Format for AgentCollection {
    type Origin = AgentOrigin;
    type Parsed = AgentFile;

    fn is_document(name: &str) -> bool {
        is_markdown(Path::new(name))
    }

    fn parse(origin: &AgentOrigin, file: &Path, _: &str, text: &str) -> AgentFile {
        let source = file.strip_prefix(&origin.project_root).unwrap_or(file);
        if origin.tier.has_own_file() {
            let page = Page::parse(file, text);
            let agent = definition::agent(&page, origin.tier, source.to_owned());
            let is_other_kind_of_file = agent.is_none() && !page.fields.is_empty();
            let problems = if is_other_kind_of_file { Vec::new() } else { page.problems };
            return AgentFile { agents: Vec::from_iter(agent), problems };
        }
        let (roles, problems) = tables::roles(file, text);
        let agents = roles.into_iter().map(|role| Agent {
            tier: match origin.tier {
                Tier::Backend if role.has_authority => Tier::Staff,
                tier => tier,
            },
            domain: origin.domain.clone(),
            name: role.name,
            description: role.description,
            skills: role.skills,
            source: source.to_owned(),
            line: role.line,
        });
        AgentFile { agents: agents.collect(), problems }
    }
}

impl Collection for AgentCollection {
    type Snapshot = Agents;

    fn roots(layout: &Layout) -> Vec<Root<AgentOrigin>> {
        discovery::agents::roots(layout)
    }

    fn start_snapshot(&mut self, tree: &Tree<Self>) {
        self.walk = tree.walk();
    }

    fn build_snapshot(
        &mut self,
        tree: &Tree<Self>,
        layout: &Rc<Layout>,
        _: Moment,
    ) -> Option<Agents> {
        let Some(id) = self.walk.next(tree) else {
            let Self { agents, keys, problems, subagents_version, .. } = std::mem::take(self);
            let layout = Rc::clone(layout);
            return Some(Agents { layout, agents, problems, subagents_version, keys });
        };
        let listing = &tree.folders[id].listing;
        self.problems.extend(listing.warnings());
        for document in &listing.documents {
            match &document.parsed {
                Ok(file) => self.add(file, document.serial),
                Err(error) => {
                    let file = tree.folders.location(id).path.join(&*document.name);
                    self.problems.extend(error.warning(&file));
                }
            }
        }
        None
    }
}

impl AgentCollection {
    fn add(&mut self, file: &AgentFile, serial: u64) {
        self.problems.extend(file.problems.iter().cloned());
        for (row, agent) in file.agents.iter().enumerate() {
            // Tools that each want their own folder get copies of one file.
            if agent.tier.has_own_file()
                && !self.seen.insert((agent.tier, agent.name.clone(), agent.description.clone()))
            {
                continue;
            }
            if agent.tier == Tier::Subagent {
                let mut hasher = DefaultHasher::new();
                (self.subagents_version, &agent.name, &agent.description).hash(&mut hasher);
                self.subagents_version = hasher.finish();
            }
            self.agents.push(agent.clone());
            self.keys.push(DocumentKey { serial, row });
        }
    }
}

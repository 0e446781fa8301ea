//! Every agent at one moment, and finding one among them.

use std::rc::Rc;

use super::agent::Agent;
use crate::catalog::boundary::ReadError;
use crate::catalog::discovery::Layout;
use crate::catalog::discovery::agents::Tier;
use crate::catalog::frontmatter::Page;
use crate::catalog::search::{Corpus, Document, DocumentKey};
use crate::error::Diagnostic;
use crate::util::text;

pub struct Agents {
    pub(super) layout: Rc<Layout>,
    pub agents: Vec<Agent>,
    pub problems: Vec<Diagnostic>,
    /// Differs whenever the names or descriptions of the subagents do. It is 0 if there are none.
    pub subagents_version: u64,
    /// The search index's key for each of `agents`.
    pub(super) keys: Vec<DocumentKey>,
}

impl Agents {
    /// The agent called `name`, in any case and with any punctuation.
    pub fn find(&self, name: &str) -> Option<&Agent> {
        if let Some(exact) = self.agents.iter().find(|agent| agent.name == name) {
            return Some(exact);
        }
        let key = text::name_key(name);
        self.agents.iter().find(|agent| !key.is_empty() && text::name_key(&agent.name) == key)
    }

    pub fn of_tier(&self, tier: Tier) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(move |agent| agent.tier == tier)
    }

    /// What the file of a subagent or persona tells it to do. A role has no such text.
    pub fn instructions(&self, agent: &Agent) -> Result<String, ReadError> {
        match self.layout.root() {
            Some(root) if agent.tier.has_own_file() => {
                let text = self.layout.boundary.read_document(&root.join(&agent.source))?;
                Ok(Page::parse(&agent.source, &text).body.to_owned())
            }
            _ => Ok(String::new()),
        }
    }
}

impl Corpus for Agents {
    fn keys(&self) -> &[DocumentKey] {
        &self.keys
    }

    fn read(&self, position: usize, add: impl FnOnce(&Document<'_>)) {
        let agent = &self.agents[position];
        add(&Document {
            names: &[&agent.name, &agent.domain],
            description: &[&agent.description, &agent.skills.join(", ")],
            body: &self.instructions(agent).unwrap_or_default(),
        });
    }

    fn named_by(&self, query: &str) -> Vec<usize> {
        let exact = self.agents.iter().position(|agent| agent.name.eq_ignore_ascii_case(query));
        Vec::from_iter(exact)
    }
}

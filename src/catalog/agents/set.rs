//! Every agent at one moment, and finding one among them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::agent::Agent;
use super::definition::Definition;
use crate::catalog::boundary::ReadError;
use crate::catalog::discovery::Layout;
use crate::catalog::discovery::agents::Tier;
use crate::catalog::pins::{self, Coverage, PinnedAgent};
use crate::catalog::skills::Skills;
use crate::error::Diagnostic;
use crate::platform::path::PathExt;
use crate::util::text;

#[derive(Clone)]
pub struct Agents {
    pub(super) layout: Arc<Layout>,
    pub agents: Vec<Agent>,
    pub diagnostics: Vec<Diagnostic>,
    /// The pinned files that are missing or differ from the lock. Their agents' names are unknown.
    pub modified: Vec<Diagnostic>,
    /// Differs whenever the prompts of the subagents do. It is 0 if there are none.
    pub subagents_version: u64,
}

impl Agents {
    /// The agent with `name` as its id or name, in any case and with any punctuation. Of several
    /// with that name it is the first.
    pub fn find(&self, name: &str) -> Option<&Agent> {
        if let Some(exact) = self.agents.iter().find(|agent| agent.id == name) {
            return Some(exact);
        }
        let key = text::name_key(name);
        let fits = |own: &str| !key.is_empty() && text::name_key(own) == key;
        let fitting = self.agents.iter().filter(|agent| fits(&agent.name) || fits(&agent.id));
        fitting.min_by_key(|agent| (agent.precedence, agent.name != name, !fits(&agent.name)))
    }

    pub fn of_tier(&self, tier: Tier) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(move |agent| agent.tier == tier)
    }

    /// What the file of a subagent or persona says on disk now. A role has no such file, and so
    /// an empty definition.
    pub fn definition(&self, agent: &Agent) -> Result<Definition, ReadError> {
        if !agent.tier.has_own_file() {
            return Ok(Definition::default());
        }
        let file = self.file(agent);
        let read = |file: &Path| {
            let text = self.layout.boundary.read_document(file)?;
            Ok(Definition::parse(file, &text).map_err(ReadError::Unusable)?.1)
        };
        let mut definition: Definition = read(&file)?;
        let root = self.layout.root().unwrap_or(Path::new(""));
        let copies = agent.copies.iter().map(|copy| root.join(copy));
        for version in self.pinned(agent).versions.into_iter().chain(copies) {
            definition.limits.add(read(&version)?.limits);
        }
        Ok(definition)
    }

    /// The folder that `${CLAUDE_PLUGIN_ROOT}` stands for in the instructions of `agent`.
    pub fn plugin_root(&self, agent: &Agent) -> Option<PathBuf> {
        self.pinned(agent).root.or_else(|| Some(agent.plugin.as_ref()?.root.clone()))
    }

    /// A sentence that names the files that `agent` needs and that couldn't be pinned, if any.
    pub fn missing_note(&self, agent: &Agent) -> Option<String> {
        pins::missing_note(&format!("the agent {}", agent.id), &self.pinned(agent).missing)
    }

    /// The `instructions` of `agent` for a program on this machine: with the root of its plugin
    /// filled in, and with what it lacks.
    pub fn with_paths(&self, agent: &Agent, mut instructions: String) -> String {
        if let Some(root) = self.plugin_root(agent) {
            for written in ["${CLAUDE_PLUGIN_ROOT}", "$CLAUDE_PLUGIN_ROOT"] {
                instructions = instructions.replace(written, &root.text());
            }
        }
        match self.missing_note(agent) {
            Some(note) => format!("{instructions}\n\nNote: {note}\n"),
            None => instructions,
        }
    }

    fn pinned(&self, agent: &Agent) -> PinnedAgent<'_> {
        self.layout.boundary.pins.agent(&self.file(agent)).unwrap_or_default()
    }

    pub fn instructions(&self, agent: &Agent) -> Result<String, ReadError> {
        Ok(self.definition(agent)?.instructions)
    }

    /// The digest that the lock has for a pinned agent's file.
    pub fn pinned_digest(&self, agent: &Agent) -> Option<&str> {
        match self.layout.boundary.pins.coverage(&self.file(agent)) {
            Coverage::File(digest) => Some(digest),
            _ => None,
        }
    }

    /// What keeps pinned agents from being served, and so from being found by a name or a search.
    pub fn source_diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        let of_sources =
            self.diagnostics.iter().filter(|it| self.layout.source_diagnostics.contains(it));
        of_sources.chain(&self.modified)
    }

    /// The agents for a caller that sees only `skills`. One that is hidden with a skill or a plugin
    /// is left out, with the warnings about its file. With `is_secret`, the others don't name a
    /// hidden skill.
    pub(in crate::catalog) fn beside(&self, skills: &Skills, is_secret: bool) -> Self {
        let mut narrowed = Self {
            layout: Arc::clone(&self.layout),
            agents: Vec::new(),
            diagnostics: skills.without_hidden(&self.diagnostics),
            modified: skills.without_hidden(&self.modified),
            subagents_version: 0,
        };
        for agent in &self.agents {
            let file = self.file(agent);
            if skills.hides_file(&file, agent.plugin.as_ref()) {
                narrowed.diagnostics.retain(|diagnostic| diagnostic.path != file);
                continue;
            }
            let agent = if is_secret { agent.naming_only(skills) } else { agent.clone() };
            narrowed.subagents_version = agent.added_to(narrowed.subagents_version);
            narrowed.agents.push(agent);
        }
        narrowed
    }

    fn file(&self, agent: &Agent) -> PathBuf {
        // The source of an agent outside the project is absolute.
        self.layout.root().unwrap_or(Path::new("")).join(&agent.source)
    }
}

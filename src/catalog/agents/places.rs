//! Which files and folders hold agents, and the tier that each gives them.

use std::sync::Arc;

use serde::Serialize;

use crate::catalog::discovery::{self, Layout, Owner, Plugin, Precedence};
use crate::catalog::tree::Root;
use crate::hosts::folders::{PRIMARY_AGENTS, SECONDARY_AGENTS};
use crate::sources::lock::AGENTS_FOLDER;

pub const CLAUDE_FOLDER: &str = ".claude/agents";
const TEAM_FILES: [(&str, Tier); 2] =
    [(".claude/team.md", Tier::Backend), (".claude/frontend-team.md", Tier::Frontend)];
const DOMAIN_TEAM_FILES: [&str; 2] = ["team-personas.md", "frontend-team-personas.md"];
const PERSONA_FOLDERS: [(&str, Tier); 3] = [
    (".augment/personas", Tier::Persona),
    (".agent-src/personas", Tier::Persona),
    ("agents/personas", Tier::Persona),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Backend,
    Frontend,
    Staff,
    Domain,
    Subagent,
    Persona,
}

impl Tier {
    /// Whether an agent of this tier has a file to itself, and not a row in a team's table.
    pub fn has_own_file(self) -> bool {
        matches!(self, Self::Subagent | Self::Persona)
    }
}

/// What the agents in one team file or folder have in common.
#[derive(PartialEq, Eq)]
pub struct AgentOrigin {
    pub tier: Tier,
    pub domain: String,
    pub plugin: Option<Arc<Plugin>>,
    pub precedence: Precedence,
}

/// The team files, the hosts' folders of subagents and personas, plugins, the settings' paths, and
/// last the pinned sources.
pub fn roots(layout: &Layout) -> Vec<Root<AgentOrigin>> {
    let mut roots = usual_roots(layout);
    let subagents = |plugin, precedence| AgentOrigin {
        tier: Tier::Subagent,
        domain: String::new(),
        plugin,
        precedence,
    };
    for place in &layout.agents {
        roots.push(place.root(subagents(place.plugin.clone(), Precedence::Secondary)));
    }
    for folder in &layout.folders {
        if let Owner::Source(source, plugin) = &folder.owner
            && !source.locked.agents.is_empty()
        {
            let origin = subagents(Some(Arc::clone(plugin)), Precedence::Pinned);
            roots.push(Root::folder(source.folder.join(AGENTS_FOLDER), origin, &layout.boundary));
        }
    }
    roots
}

/// The files and folders in a project that hold agents without being named.
pub fn usual_places() -> impl Iterator<Item = &'static str> {
    let with_tier = TEAM_FILES.into_iter().chain(definition_folders());
    with_tier.map(|(place, _)| place).chain(SECONDARY_AGENTS.iter().copied())
}

fn usual_roots(layout: &Layout) -> Vec<Root<AgentOrigin>> {
    let Some(project_root) = layout.root() else { return Vec::new() };
    let origin = |tier, domain: &str| AgentOrigin {
        tier,
        domain: domain.to_owned(),
        plugin: None,
        precedence: Precedence::Primary,
    };
    let boundary = &layout.boundary;
    let mut roots = Vec::new();
    for (file, tier) in TEAM_FILES {
        roots.push(Root::file(project_root.join(file), origin(tier, ""), boundary));
    }
    for (domain, folder) in discovery::domains(project_root) {
        for file in DOMAIN_TEAM_FILES {
            roots.push(Root::file(folder.join(file), origin(Tier::Domain, &domain), boundary));
        }
    }
    for (folder, tier) in definition_folders() {
        roots.push(Root::folder(project_root.join(folder), origin(tier, ""), boundary));
    }
    for folder in SECONDARY_AGENTS.iter().copied() {
        let origin =
            AgentOrigin { precedence: Precedence::Secondary, ..origin(Tier::Subagent, "") };
        roots.push(Root::folder(project_root.join(folder), origin, boundary));
    }
    roots
}

fn definition_folders() -> impl Iterator<Item = (&'static str, Tier)> {
    PRIMARY_AGENTS.into_iter().map(|folder| (folder, Tier::Subagent)).chain(PERSONA_FOLDERS)
}

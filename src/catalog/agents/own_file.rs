//! A subagent or persona, which has a file to itself.

use std::path::Path;
use std::sync::Arc;

use super::agent::{Agent, add_skills};
use crate::catalog::discovery::agents::{AgentOrigin, Tier};
use crate::catalog::frontmatter::Page;
use crate::document;

/// The agent that the file at `source` defines. A README, or a note without frontmatter, is none.
pub fn agent(page: &Page<'_>, origin: &AgentOrigin, source: &Path) -> Option<Agent> {
    let tier = origin.tier;
    let stem = source.file_stem()?.to_str()?;
    let marked_stem = stem.strip_suffix(".agent");
    let has_fields =
        ["name", "description", "id", "role"].iter().any(|key| page.field(key).is_some());
    if stem.eq_ignore_ascii_case("readme") || !(has_fields || marked_stem.is_some()) {
        return None;
    }
    let name = page.name(if tier == Tier::Persona { "id" } else { "name" });
    let role = if page.field("description").is_none() { page.name("role") } else { None };

    let mut skills = Vec::new();
    add_skills(
        &mut skills,
        ["skill", "skills"].iter().filter_map(|key| page.field(key)).flat_map(document::names),
    );
    add_skills(&mut skills, imported_skills(page.body));
    if origin.plugin.is_some() {
        // Claude Code writes a plugin's skill as `plugin:skill`.
        skills = skills.iter().map(|skill| skill.replace(':', "/")).collect();
    }
    Some(Agent {
        id: String::new(),
        tier,
        domain: String::new(),
        name: name.unwrap_or_else(|| marked_stem.unwrap_or(stem).to_owned()),
        description: role.unwrap_or_else(|| page.description()),
        skills,
        absent_skills: Vec::new(),
        copies: Vec::new(),
        line: 1,
        source: source.to_owned(),
        plugin: origin.plugin.clone(),
        precedence: origin.precedence,
        user_invocable: page.flag("user-invocable") != Some(false),
        terms: Arc::default(),
    })
}

/// The skills that the text imports with `@path/to/<slug>/SKILL.md`.
fn imported_skills(body: &str) -> impl Iterator<Item = String> {
    let slug = |word: &str| {
        Some(word.strip_prefix('@')?.strip_suffix("/SKILL.md")?.rsplit('/').next()?.to_owned())
    };
    body.split_whitespace().filter_map(slug)
}

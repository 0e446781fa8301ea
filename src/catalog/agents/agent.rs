//! One agent, as lists show it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::{Serialize, Serializer};

use crate::catalog::discovery::agents::Tier;
use crate::catalog::discovery::skill_ids::address_part;
use crate::catalog::discovery::{Plugin, Precedence};
use crate::catalog::skills::{Filter, LookupError, Skill, Skills};
use crate::search::Terms;
use crate::util::text;

const MAX_SKILLS: usize = 64;

#[derive(Clone, Debug, Serialize)]
pub struct Agent {
    /// What no other agent is called: its name, after its plugin or where it lies if need be.
    pub id: String,
    pub tier: Tier,
    pub domain: String,
    pub name: String,
    pub description: String,
    /// The primary skill, then the others, each once.
    #[serde(flatten, serialize_with = "primary_and_secondary")]
    pub skills: Vec<String>,
    /// For a client with rules, the names that lead to no skill that it sees. They aren't in `skills`.
    #[serde(skip)]
    pub absent_skills: Vec<String>,
    /// Its file, relative to the root.
    #[serde(serialize_with = "crate::platform::path::serialize")]
    pub source: PathBuf,
    /// The files of its copies in other hosts' folders. Their limits hold too.
    #[serde(skip)]
    pub copies: Vec<PathBuf>,
    #[serde(skip)]
    pub line: usize,
    #[serde(skip)]
    pub plugin: Option<Arc<Plugin>>,
    #[serde(skip)]
    pub precedence: Precedence,
    /// Whether a subagent is a slash command.
    #[serde(skip)]
    pub user_invocable: bool,
    /// What a search knows of it. The scan fills this in. With fewer `skills` it is made again.
    #[serde(skip)]
    pub terms: Arc<OnceLock<Terms>>,
}

impl Agent {
    /// The skill that it means by `name`: its own plugin's or domain's, if several fit.
    pub fn find_skill<'a>(&self, name: &str, skills: &'a Skills) -> Option<&'a Arc<Skill>> {
        if let Some(plugin) = &self.plugin
            && let Ok(own) = skills.find(&format!("{}/{name}", plugin.name), Filter::default())
        {
            return Some(own);
        }
        skills.find_for_agent(name, &self.domain)
    }

    /// Those of its absent skills that exist, and are hidden from `skills`.
    pub fn hidden_skills(&self, skills: &Skills) -> Vec<String> {
        let is_hidden = |name: &&String| {
            let slug = name.rsplit('/').next().unwrap_or_default();
            skills.why_name_is_hidden(slug).is_some()
        };
        self.absent_skills.iter().filter(is_hidden).cloned().collect()
    }

    /// This agent without the names that lead to none of `skills`. A misspelt name goes as a
    /// hidden one does, so that the two can't be told apart.
    pub(super) fn naming_only(&self, skills: &Skills) -> Self {
        // A skill that isn't served is known by its slug alone, which a hidden one may share.
        let is_unserved = |slug: &str| {
            let found = skills.find(slug, Filter::default());
            matches!(found, Err(LookupError::Unusable(_) | LookupError::Modified(_)))
                || skills.unsynced_source_of(slug).is_some()
        };
        let is_known = |name: &String| {
            self.find_skill(name, skills).is_some() || (!name.contains('/') && is_unserved(name))
        };
        let (known, absent_skills): (_, Vec<_>) = self.skills.iter().cloned().partition(is_known);
        // The names of its skills are searched too.
        let terms = if absent_skills.is_empty() { Arc::clone(&self.terms) } else { Arc::default() };
        Self { skills: known, absent_skills, terms, ..self.clone() }
    }

    /// The `subagents_version` of some agents with this one after them.
    pub(super) fn added_to(&self, subagents_version: u64) -> u64 {
        if self.tier != Tier::Subagent {
            return subagents_version;
        }
        let place = (self.label(), self.precedence == Precedence::Primary);
        let mut hasher = DefaultHasher::new();
        (subagents_version, &self.name, &self.description, self.user_invocable, place)
            .hash(&mut hasher);
        hasher.finish()
    }

    /// What goes before its name in an id: its plugin or domain, or `codex` for `.codex/agents`.
    pub(super) fn label(&self) -> String {
        if let Some(plugin) = &self.plugin {
            return plugin.name.clone();
        }
        if !self.domain.is_empty() {
            return self.domain.clone();
        }
        address_part(&self.source.iter().next().unwrap_or_default().to_string_lossy())
    }
}

/// Appends the `names` that `skills` doesn't have yet.
pub fn add_skills(skills: &mut Vec<String>, names: impl IntoIterator<Item = String>) {
    for name in names {
        if !skills.contains(&name) && skills.len() < MAX_SKILLS && (1..=256).contains(&name.len()) {
            skills.push(name);
        }
    }
}

fn primary_and_secondary<S: Serializer>(
    skills: &[String],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let (primary, secondary) = match skills {
        [primary, rest @ ..] => (primary.as_str(), rest.join(", ")),
        [] => ("", String::new()),
    };
    serializer.collect_map([
        ("skill_primary", primary),
        ("skill_secondary", &text::clip(&secondary, 4_096)),
    ])
}

//! One agent, as lists show it.

use std::path::PathBuf;

use serde::{Serialize, Serializer};

use crate::catalog::discovery::agents::Tier;
use crate::util::text;

const MAX_SKILLS: usize = 64;

#[derive(Clone, Debug, Serialize)]
pub struct Agent {
    pub tier: Tier,
    pub domain: String,
    pub name: String,
    pub description: String,
    /// The primary skill, then the others, each once.
    #[serde(flatten, serialize_with = "primary_and_secondary")]
    pub skills: Vec<String>,
    /// Its file, relative to the root.
    pub source: PathBuf,
    #[serde(skip)]
    pub line: usize,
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

//! A skill's tier, id and address, which follow from where it lies.

use std::collections::HashSet;

use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::util::text;

const MAX_ADDRESS_PART: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Core,
    Frontend,
    Domain,
    Project,
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Frontend => "frontend",
            Self::Domain => "domain",
            Self::Project => "project",
        }
    }
}

impl Serialize for Tier {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The tier, domain and id of the skill whose folder is `parts` below a skills folder.
pub fn classify(parts: &[&str]) -> (Tier, String, String) {
    match parts {
        ["core", _] => (Tier::Core, String::new(), parts.join("/")),
        ["frontend", _] => (Tier::Frontend, String::new(), parts.join("/")),
        ["domains", domain, "skills", slug] => {
            (Tier::Domain, (*domain).to_owned(), format!("{domain}/{slug}"))
        }
        _ => (Tier::Project, String::new(), parts.join("/")),
    }
}

/// Takes `wanted`, or if that is taken, the first free one of `label/wanted`, `label-2/wanted`, ….
///
/// The change goes in front, because the last part must stay the skill's own name.
pub fn claim(taken: &mut HashSet<String>, wanted: &str, label: &str) -> String {
    let numbered = (2..=taken.len() + 2).map(|number| format!("{label}-{number}/{wanted}"));
    let mut candidates =
        [wanted.to_owned(), format!("{label}/{wanted}")].into_iter().chain(numbered);
    candidates
        .find(|candidate| taken.insert(candidate.clone()))
        .expect("there are more candidates than names taken")
}

/// `id` with each part spelled as the Agent Skills format demands of a name.
pub fn address(id: &str) -> String {
    id.split('/').map(address_part).collect::<Vec<_>>().join("/")
}

pub fn address_part(part: &str) -> String {
    let folded = text::fold(part);
    let words: Vec<&str> = folded
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        return format!("skill-{}", hex::encode(&Sha256::digest(part)[..4]));
    }
    text::prefix(&words.join("-"), MAX_ADDRESS_PART).trim_end_matches('-').to_owned()
}

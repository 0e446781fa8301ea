//! Which skills one client sees: the `skills` section of its entry in `mcp_client_registry`.

use glob::Pattern;
use serde::{Deserialize, Serialize};

use crate::util::text;

/// Every `names` here is all that one skill is called, each name folded by [`text::fold`].
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SkillRules {
    /// `None` allows every skill, and an empty list none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<SkillGlob>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<SkillGlob>,
}

/// A glob of skills' names that ignores case and accents, since macOS may store either otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct SkillGlob {
    pub written: String,
    /// An error here makes the settings invalid, so that no call is served with it.
    pattern: Result<Pattern, &'static str>,
}

impl SkillRules {
    pub fn can_hide(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty()
    }

    /// Whether `allow` lets the skill pass. `deny` may still hide it.
    pub fn allows(&self, names: &[String]) -> bool {
        match &self.allow {
            Some(globs) => globs.iter().any(|glob| glob.matches(names)),
            None => true,
        }
    }

    pub fn denies(&self, names: &[String]) -> bool {
        self.deny.iter().any(|glob| glob.matches(names))
    }

    /// Each list of globs, with its key.
    pub fn lists(&self) -> [(&'static str, &[SkillGlob]); 2] {
        [("allow", self.allow.as_deref().unwrap_or_default()), ("deny", &self.deny)]
    }
}

impl SkillGlob {
    pub fn matches(&self, names: &[String]) -> bool {
        let Ok(pattern) = &self.pattern else { return false };
        names.iter().any(|name| pattern.matches(name))
    }

    /// Why it is no glob, in words that don't repeat it.
    pub fn fault(&self) -> Option<&'static str> {
        self.pattern.as_ref().err().copied()
    }
}

impl From<String> for SkillGlob {
    fn from(written: String) -> Self {
        Self { pattern: parse_glob(&text::fold(&written)), written }
    }
}

impl From<SkillGlob> for String {
    fn from(glob: SkillGlob) -> Self {
        glob.written
    }
}

pub(super) fn parse_glob(glob: &str) -> Result<Pattern, &'static str> {
    let pattern = Pattern::new(glob).map_err(|error| error.msg)?;
    // Braces would be taken for plain text, and so would match nothing.
    if glob.contains('{') {
        return Err("a glob has no `{a,b}`");
    }
    Ok(pattern)
}

//! Which skills one caller sees: the `skills` section of its entry in `mcp_client_registry`, and
//! what its user has switched off in the host.

use std::path::PathBuf;
use std::sync::Arc;

use glob::Pattern;
use serde::{Deserialize, Serialize};

use crate::util::text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SkillRules {
    /// The list of the lowest layer that has one. `None` allows every skill, and an empty list none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<SkillGlob>>,
    /// The `allow` lists of the layers above that one. A skill must pass each of them too.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub narrowed_to: Vec<Vec<SkillGlob>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<SkillGlob>,
    /// A list for each host, of which a spawned agent has two: its own and its caller's. Of the
    /// switches in a list that fit a skill, the last counts.
    #[serde(skip)]
    pub switches: Vec<Vec<Switch>>,
    /// The rules for slash commands, if a switch leaves some skill to the user alone.
    #[serde(skip)]
    pub for_prompts: Option<Arc<Self>>,
}

/// A glob of skills' names that ignores case and accents, since macOS may store either otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct SkillGlob {
    pub written: String,
    /// An error here makes the settings invalid, so that no call is served with it.
    pattern: Result<Pattern, &'static str>,
}

/// All that one skill is called, each name folded by [`text::fold`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SkillNames {
    /// Those that follow from where it lies. Only these can allow it, as a skill chooses its `name`.
    pub given: Vec<String>,
    /// The others by which it can be asked for.
    pub other: Vec<String>,
    /// The long name of its slash command, such as `core-mail`. Only a glob without wildcards
    /// matches this, or `draft-*` would hide all that lies in a folder `draft`.
    pub command: String,
}

/// One setting by which a host turns skills off or on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    pub target: SwitchTarget,
    pub state: SwitchState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SwitchTarget {
    Name(SkillGlob),
    /// A skill's folder, resolved.
    Folder(PathBuf),
    /// `<plugin>@<marketplace>`
    Plugin(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchState {
    On,
    /// Only its slash command is left.
    ForUser,
    Off,
}

impl SkillRules {
    /// Whether the client's own entry hides anything. Unlike a switch, that keeps a secret.
    pub fn can_hide(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty()
    }

    /// Whether every `allow` has a glob that `fits`. `deny` may still hide the skill.
    pub fn allows(&self, fits: impl Fn(&SkillGlob) -> bool) -> bool {
        self.allow.iter().chain(&self.narrowed_to).all(|globs| globs.iter().any(&fits))
    }

    /// Whether the last switch whose target `fits` is one that hides.
    pub fn is_switched_off(&self, fits: impl Fn(&SwitchTarget) -> bool) -> bool {
        self.switches.iter().any(|of_one_host| {
            let last = of_one_host.iter().rfind(|switch| fits(&switch.target));
            last.is_some_and(|switch| switch.state != SwitchState::On)
        })
    }

    /// These rules for a call from a host that has `switches`.
    #[must_use]
    pub fn with_switches(&self, switches: &[Switch]) -> Self {
        let with = |added: Vec<Switch>| [self.switches.clone(), vec![added]].concat();
        let mut for_prompts = None;
        if switches.iter().any(|switch| switch.state == SwitchState::ForUser) {
            let mut switches = switches.to_vec();
            switches.retain(|switch| switch.state != SwitchState::ForUser);
            for_prompts = Some(Arc::new(Self { switches: with(switches), ..self.clone() }));
        }
        Self { switches: with(switches.to_vec()), for_prompts, ..self.clone() }
    }
}

impl SkillGlob {
    /// The glob for a host's `pattern`, in which only the characters of `wildcards` are special.
    pub fn of_host(pattern: &str, wildcards: &str) -> Self {
        let mut glob = String::new();
        for character in text::fold(pattern.trim()).chars() {
            match character {
                '*' if glob.ends_with('*') => {}
                _ if wildcards.contains(character) => glob.push(character),
                _ => glob.push_str(&Pattern::escape(&character.to_string())),
            }
        }
        Self { written: pattern.to_owned(), pattern: Pattern::new(&glob).map_err(|it| it.msg) }
    }

    /// Whether it matches in a list of what is allowed.
    pub fn allows(&self, names: &SkillNames) -> bool {
        names.given.iter().any(|name| self.matches(name))
    }

    /// Whether it matches in a list of what is hidden.
    pub fn hides(&self, names: &SkillNames) -> bool {
        names.given.iter().chain(&names.other).any(|name| self.matches(name))
            || self.pattern.as_ref().is_ok_and(|pattern| pattern.as_str() == names.command)
    }

    /// Whether it matches whatever skill the plugin or source `name` might have.
    pub fn covers_plugin(&self, name: &str) -> bool {
        // No name holds a NUL, so only a wildcard matches it.
        self.matches(&format!("{}/\0\0", text::fold(name)))
    }

    /// Whether it matches a `name` that is folded.
    pub fn matches(&self, name: &str) -> bool {
        self.pattern.as_ref().is_ok_and(|pattern| pattern.matches(name))
    }

    /// Why it is no glob, in words that don't repeat it.
    pub fn fault(&self) -> Option<&'static str> {
        self.pattern.as_ref().err().copied()
    }
}

impl From<String> for SkillGlob {
    fn from(written: String) -> Self {
        let written = written.trim().to_owned();
        Self { pattern: parse_glob(&text::fold(&written)), written }
    }
}

impl From<SkillGlob> for String {
    fn from(glob: SkillGlob) -> Self {
        glob.written
    }
}

fn parse_glob(glob: &str) -> Result<Pattern, &'static str> {
    if glob.is_empty() {
        return Err("a glob can't be empty");
    }
    let pattern = Pattern::new(glob).map_err(|error| error.msg)?;
    // Braces would be taken for plain text, and so would match nothing.
    if glob.contains('{') {
        return Err("a glob has no `{a,b}`");
    }
    Ok(pattern)
}

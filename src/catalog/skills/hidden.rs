//! The skills that a snapshot leaves out on purpose. It knows them only to keep their files out of
//! the skills around them, and to give the audit log the true reason for a miss.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::catalog::discovery::skill_ids::{self, SkillName};
use crate::catalog::entry::Location;
use crate::util::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenBy {
    /// `skillgate.skills.exclude`
    Exclusion,
    /// The `skills` section of the caller's entry in `mcp_client_registry`.
    ClientRules,
}

#[derive(Clone, Default)]
pub struct Hidden {
    /// Each folder by the path that it was found at, and by where that leads.
    folders: HashMap<PathBuf, HiddenBy>,
    /// By [`text::name_key`], which is the same for an id, its address and its prompt.
    names: HashMap<String, HiddenBy>,
}

/// A folder or link in a skills folder that isn't listed as a skill, but that a client's rules
/// must still be applied to.
pub struct Unlisted {
    pub kind: UnlistedKind,
    pub location: Location,
    /// What it would be called as a skill, for matching a client's rules.
    pub names: Vec<String>,
    /// Differs whenever its own files do, if a skill around it may serve them.
    pub fingerprint: u64,
}

#[derive(PartialEq, Eq)]
pub enum UnlistedKind {
    Excluded,
    /// A skill whose `SKILL.md` can't be read.
    Unusable,
    /// A copy of the skill in this folder.
    CopyOf(PathBuf),
    /// A link or folder that can't be followed, so that nobody knows whether it is a skill.
    Refused {
        is_in_skill: bool,
    },
}

impl HiddenBy {
    /// The reason in the audit log, where the caller is told `skill_not_found`.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Exclusion => "skill_excluded",
            // As long as `skill_not_found`, or the client could tell the two apart by the byte
            // offsets in the cursors of `get_audit_log`.
            Self::ClientRules => "skill_not_shown",
        }
    }
}

impl Unlisted {
    pub fn new(kind: UnlistedKind, name: &SkillName, location: Location) -> Self {
        let names = skill_ids::names_for_rules(&name.id, &name.slug, &name.plugins);
        Self { kind, location, names, fingerprint: 0 }
    }
}

impl Hidden {
    /// What is hidden from every client.
    pub(super) fn of_excluded(unlisted: &[Unlisted]) -> Self {
        let mut hidden = Self::default();
        for Unlisted { kind, location, names, .. } in unlisted {
            if *kind == UnlistedKind::Excluded {
                hidden.add_folder(&location.path, &location.resolved, HiddenBy::Exclusion);
                hidden.add_names(names, HiddenBy::Exclusion);
            }
        }
        hidden
    }

    pub(super) fn add_folder(&mut self, path: &Path, resolved: &Path, by: HiddenBy) {
        self.folders.insert(path.to_owned(), by);
        if resolved != path {
            self.folders.insert(resolved.to_owned(), by);
        }
    }

    pub(super) fn add_names(&mut self, names: &[String], by: HiddenBy) {
        self.names.extend(names.iter().map(|name| (text::name_key(name), by)));
    }

    pub(super) fn has_folders(&self) -> bool {
        !self.folders.is_empty()
    }

    pub(super) fn with_name(&self, name: &str) -> Option<HiddenBy> {
        self.names.get(&text::name_key(name)).copied()
    }

    pub(super) fn by_rules(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.is_folder_hidden_by_rules(folder))
    }

    pub(super) fn is_folder_hidden_by_rules(&self, folder: &Path) -> bool {
        self.folders.get(folder) == Some(&HiddenBy::ClientRules)
    }

    /// What hides `path`, if it belongs to a hidden skill inside the skill at `outer`. Of several
    /// such skills, the outermost counts.
    pub(super) fn inside(&self, outer: &Location, path: &Path) -> Option<HiddenBy> {
        if !self.has_folders() {
            return None;
        }
        [&outer.path, &outer.resolved].into_iter().find_map(|top| {
            let below_top = path.ancestors().take_while(|it| it != top && it.starts_with(top));
            below_top.filter_map(|folder| self.folders.get(folder)).last().copied()
        })
    }
}

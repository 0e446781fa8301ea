//! Applying a client's `allow` and `deny` to the skills. The result is a snapshot of its own, with
//! no trace of the others in its lists, warnings or versions.

use std::path::Path;
use std::rc::Rc;

use super::hidden::{Hidden, HiddenBy, Unlisted, UnlistedKind};
use super::set::Skills;
use super::skill::Skill;
use crate::settings::{SkillGlob, SkillRules};

/// Whether the client sees what lies in each folder of a skill, listed or not.
struct Verdicts<'a> {
    rules: &'a SkillRules,
    /// The folders that `deny` matches, by both their paths. All that lies in them is denied too.
    denied: foldhash::HashSet<&'a Path>,
    is_shown: foldhash::HashMap<&'a Path, bool>,
    hidden: Hidden,
}

impl Skills {
    /// The skills that a client with `rules` sees.
    pub(in crate::catalog) fn under_rules(&self, rules: &SkillRules) -> Self {
        let mut verdicts = Verdicts::new(self, rules);
        let (mut skills, _) = self.keeping(|skill| verdicts.shows(skill.folder()));
        skills.diagnostics.retain(|diagnostic| verdicts.shows(&diagnostic.path));
        skills.withheld.retain(|withheld| verdicts.shows(&withheld.path));
        skills.has_modified = skills.all.iter().any(|skill| skill.header.is_modified);
        for source in &mut skills.unsynced {
            let had_skills = !source.slugs.is_empty();
            let all_slugs = std::mem::take(&mut source.slugs);
            for slug in all_slugs {
                let names = source.names_for_rules(&slug);
                if rules.allows(&names) && !rules.denies(&names) {
                    source.slugs.push(slug);
                } else {
                    verdicts.hidden.add_names(&names, HiddenBy::ClientRules);
                }
            }
            if had_skills && source.slugs.is_empty() {
                skills.diagnostics.retain(|diagnostic| *diagnostic != source.warning);
            }
        }

        let unlisted = self.unlisted.iter().filter(|unlisted| {
            unlisted.kind != UnlistedKind::Excluded && verdicts.shows(&unlisted.location.path)
        });
        let fingerprints = skills.all.iter().map(|skill| skill.fingerprint);
        let fingerprints = fingerprints.chain(unlisted.map(|unlisted| unlisted.fingerprint));
        skills.listing_version =
            skills.all.iter().map(Skill::listing_hash).fold(0, u64::wrapping_add);
        skills.version = fingerprints.fold(skills.listing_version, u64::wrapping_add);
        skills.unlisted = Rc::default();
        skills.hidden = Rc::new(verdicts.hidden);
        skills
    }

    /// Whether `glob` matches any skill, be it one that is excluded, broken or not synced.
    pub fn has_match(&self, glob: &SkillGlob) -> bool {
        self.all.iter().any(|skill| glob.matches(&skill.names_for_rules()))
            || self.unlisted.iter().any(|unlisted| glob.matches(&unlisted.names))
            || self.unsynced.iter().any(|source| {
                source.slugs.iter().any(|slug| glob.matches(&source.names_for_rules(slug)))
            })
    }
}

impl<'a> Verdicts<'a> {
    fn new(skills: &'a Skills, rules: &'a SkillRules) -> Self {
        let mut verdicts = Self {
            rules,
            denied: foldhash::HashSet::default(),
            is_shown: foldhash::HashMap::default(),
            hidden: Hidden::clone(&skills.hidden),
        };
        let names: Vec<Vec<String>> = skills.all.iter().map(Skill::names_for_rules).collect();
        for (skill, names) in skills.all.iter().zip(&names) {
            if rules.denies(names) {
                verdicts.denied.extend([skill.folder(), skill.resolved_folder()]);
            }
        }
        for Unlisted { kind, location, names, .. } in skills.unlisted.iter() {
            let is_denied = match kind {
                // It may be a whole skills folder, of which some was read.
                UnlistedKind::Refused { .. } => false,
                UnlistedKind::CopyOf(original) => {
                    verdicts.denied.contains(original.as_path()) || rules.denies(names)
                }
                UnlistedKind::Excluded | UnlistedKind::Unusable => rules.denies(names),
            };
            if is_denied {
                verdicts.denied.extend([location.path.as_path(), location.resolved.as_path()]);
            }
        }
        for (skill, names) in skills.all.iter().zip(&names) {
            verdicts.decide_skill(skill, names, rules.allows(names));
        }
        for unlisted in skills.unlisted.iter() {
            verdicts.decide_unlisted(unlisted);
        }
        for (skill, names) in skills.all.iter().zip(&names) {
            if skill.file_target.as_deref().is_some_and(|target| verdicts.hides_target(target)) {
                verdicts.decide_skill(skill, names, false);
            }
        }
        verdicts
    }

    fn decide_skill(&mut self, skill: &'a Skill, names: &[String], is_allowed: bool) {
        if !self.decide(skill.folder(), skill.resolved_folder(), is_allowed) {
            self.hidden.add_names(names, HiddenBy::ClientRules);
            self.hidden.add_names(std::slice::from_ref(&skill.header.name), HiddenBy::ClientRules);
        }
    }

    /// Whether the file that a link leads to belongs to a hidden skill.
    fn hides_target(&self, resolved: &Path) -> bool {
        for folder in resolved.ancestors() {
            if let Some(is_shown) = self.is_shown.get(folder) {
                return !is_shown;
            }
            // A skill that is reached through a link has its verdict under the link's path.
            if self.hidden.is_folder_hidden_by_rules(folder) {
                return true;
            }
        }
        false
    }

    fn decide_unlisted(&mut self, unlisted: &'a Unlisted) {
        let Unlisted { kind, location, names, .. } = unlisted;
        let is_allowed = match kind {
            UnlistedKind::CopyOf(original) => self.shows(original),
            UnlistedKind::Refused { .. } if self.rules.denies(names) => false,
            // The skill around it decides.
            UnlistedKind::Refused { is_in_skill: true } => return,
            UnlistedKind::Refused { .. } | UnlistedKind::Excluded | UnlistedKind::Unusable => {
                self.rules.allows(names)
            }
        };
        if !self.decide(&location.path, &location.resolved, is_allowed) {
            self.hidden.add_names(names, HiddenBy::ClientRules);
        }
    }

    /// Records whether a folder is shown, and returns that.
    fn decide(&mut self, path: &'a Path, resolved: &Path, is_allowed: bool) -> bool {
        let is_denied = |path: &Path| {
            !self.denied.is_empty() && path.ancestors().any(|folder| self.denied.contains(folder))
        };
        let is_shown = is_allowed && !is_denied(path) && (resolved == path || !is_denied(resolved));
        *self.is_shown.entry(path).or_insert(true) &= is_shown;
        if !is_shown {
            self.hidden.add_folder(path, resolved, HiddenBy::ClientRules);
        }
        is_shown
    }

    /// The verdict on the nearest skill around `path`. What belongs to no skill is shown.
    fn shows(&self, path: &Path) -> bool {
        path.ancestors().find_map(|folder| self.is_shown.get(folder)).copied().unwrap_or(true)
    }
}

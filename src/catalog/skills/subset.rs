//! The skills that a model may choose from, as a snapshot of their own.

use std::collections::HashSet;
use std::path::Path;
use std::rc::{Rc, Weak};

use super::set::{Skills, Withheld};
use super::skill::Skill;
use crate::catalog::entry;
use crate::catalog::search::{Hit, Ranked};

/// Who chooses among a client's skills. A model isn't offered those that only a user may invoke.
/// Unlike the client's rules, this keeps no secret: a model that asks for one is told why not.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Chooser {
    /// Whether the caller is a model that chooses skills by itself.
    pub is_model: bool,
}

impl Chooser {
    pub fn is_offered(self, skill: &Skill) -> bool {
        !self.is_model || skill.header.model_invocable
    }
}

/// For each snapshot that is still in use, the subset for a model, or `None` if that is all of it.
#[derive(Default)]
pub struct Subsets(Vec<(Weak<Skills>, Option<Subset>)>);

struct Subset {
    skills: Rc<Skills>,
    /// For each skill of the whole, its position in `skills`.
    positions: Vec<Option<usize>>,
}

impl Subsets {
    pub fn skills(&mut self, whole: Rc<Skills>, chooser: Chooser) -> Rc<Skills> {
        match self.subset(&whole, chooser) {
            Some(subset) => Rc::clone(&subset.skills),
            None => whole,
        }
    }

    /// All callers share one search index, so its results are narrowed afterwards.
    pub fn ranked(&mut self, ranked: Ranked<Skills>, chooser: Chooser) -> Ranked<Skills> {
        let Some(subset) = self.subset(&ranked.among, chooser) else { return ranked };
        let in_subset = |mut hit: Hit| {
            hit.position = subset.positions[hit.position]?;
            Some(hit)
        };
        let hits = ranked.hits.into_iter().filter_map(in_subset).collect();
        Ranked { among: Rc::clone(&subset.skills), hits }
    }

    fn subset(&mut self, whole: &Rc<Skills>, chooser: Chooser) -> Option<&Subset> {
        if chooser == Chooser::default() {
            return None;
        }
        let known = self.0.iter().position(|(known, _)| known.as_ptr() == Rc::as_ptr(whole));
        let position = known.unwrap_or_else(|| {
            self.0.retain(|(known, _)| known.strong_count() > 0);
            self.0.push((Rc::downgrade(whole), Subset::new(whole, chooser)));
            self.0.len() - 1
        });
        self.0[position].1.as_ref()
    }
}

impl Subset {
    fn new(whole: &Skills, chooser: Chooser) -> Option<Self> {
        let hidden: Vec<&Skill> =
            whole.all.iter().filter(|skill| !chooser.is_offered(skill)).collect();
        if hidden.is_empty() {
            return None;
        }
        let (mut skills, positions) = whole.keeping(|skill| chooser.is_offered(skill));
        let hidden_files: HashSet<&Path> = hidden.iter().map(|skill| &*skill.file).collect();
        skills.diagnostics.retain(|diagnostic| !hidden_files.contains(&*diagnostic.path));
        // Whoever asks for such a skill by its name is told why it isn't there.
        for skill in hidden {
            let message = "is only for the user to start";
            let error = entry::unusable(&skill.file, message, "use its slash command");
            skills.withheld.push(Withheld {
                slug: skill.slug.clone(),
                path: skill.file.clone(),
                error,
            });
        }
        Some(Self { skills: Rc::new(skills), positions })
    }
}

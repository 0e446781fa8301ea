//! The skills that one kind of caller may see, as a snapshot of their own.

use std::collections::HashSet;
use std::path::Path;
use std::rc::{Rc, Weak};

use super::set::{Skills, Withheld};
use super::skill::Skill;
use crate::catalog::entry;
use crate::catalog::search::Ranked;

/// Which skills a caller sees. Every reason to hide one belongs in [`Self::shows`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Visibility {
    /// Whether the caller is a model that chooses skills by itself.
    pub is_model: bool,
}

impl Visibility {
    pub fn shows(self, skill: &Skill) -> bool {
        !self.is_model || skill.header.model_invocable
    }
}

/// The subsets of the snapshot that was last asked for.
#[derive(Default)]
pub struct Subsets {
    whole: Weak<Skills>,
    /// `None` where nothing is hidden.
    by_visibility: Vec<(Visibility, Option<Subset>)>,
}

struct Subset {
    skills: Rc<Skills>,
    /// For each skill of the whole, its position in `skills`.
    positions: Vec<Option<usize>>,
}

impl Subsets {
    pub fn skills(&mut self, whole: Rc<Skills>, visibility: Visibility) -> Rc<Skills> {
        match self.subset(&whole, visibility) {
            Some(subset) => Rc::clone(&subset.skills),
            None => whole,
        }
    }

    /// All callers share one search index, so its results are narrowed afterwards.
    pub fn ranked(&mut self, ranked: Ranked<Skills>, visibility: Visibility) -> Ranked<Skills> {
        let Some(subset) = self.subset(&ranked.among, visibility) else { return ranked };
        let positions = renumber(&ranked.positions, &subset.positions);
        Ranked { among: Rc::clone(&subset.skills), positions }
    }

    fn subset(&mut self, whole: &Rc<Skills>, visibility: Visibility) -> Option<&Subset> {
        if visibility == Visibility::default() {
            return None;
        }
        if self.whole.as_ptr() != Rc::as_ptr(whole) {
            *self = Self { whole: Rc::downgrade(whole), by_visibility: Vec::new() };
        }
        let known = self.by_visibility.iter().position(|(known, _)| *known == visibility);
        let position = known.unwrap_or_else(|| {
            self.by_visibility.push((visibility, Subset::new(whole, visibility)));
            self.by_visibility.len() - 1
        });
        self.by_visibility[position].1.as_ref()
    }
}

impl Subset {
    fn new(whole: &Skills, visibility: Visibility) -> Option<Self> {
        let hidden: Vec<&Skill> =
            whole.all.iter().filter(|skill| !visibility.shows(skill)).collect();
        if hidden.is_empty() {
            return None;
        }
        let mut skills = whole.clone();
        skills.all.retain(|skill| visibility.shows(skill));
        skills.keys.clear();
        let mut positions = vec![None; whole.all.len()];
        for (position, skill) in whole.all.iter().enumerate() {
            if visibility.shows(skill) {
                positions[position] = Some(skills.keys.len());
                skills.keys.push(whole.keys[position]);
            }
        }
        skills.by_slug = renumber(&whole.by_slug, &positions);
        skills.by_address = renumber(&whole.by_address, &positions);

        let hidden_files: HashSet<&Path> = hidden.iter().map(|skill| &*skill.file).collect();
        skills.problems.retain(|problem| !hidden_files.contains(&*problem.path));
        // Whoever asks for such a skill by its name is told why it isn't there.
        for skill in hidden {
            let message = "is only for the user to start";
            let error = entry::unusable(&skill.file, message, "use its slash command");
            skills.withheld.push(Withheld { slug: skill.slug.clone(), error });
        }
        Some(Self { skills: Rc::new(skills), positions })
    }
}

fn renumber(in_whole: &[usize], positions: &[Option<usize>]) -> Vec<usize> {
    in_whole.iter().filter_map(|position| positions[*position]).collect()
}

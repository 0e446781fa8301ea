//! The skills for which the caller's host has a slash command of its own, and so needs no prompt.
//!
//! A second command is a nuisance, but a missing one is a loss. So in doubt, a skill isn't one of them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::catalog::skills::{ENTRY_FILE, Precedence, Skill, Skills};
use crate::handlers::context::ReadContext;
use crate::hosts::Host;
use crate::hosts::own_skills::{Naming, OwnSkills};
use crate::platform::path::PathExt;

/// The [`Skill::folder`] of each, for the host that gives `host_name` in its `clientInfo`.
pub fn find<'a>(
    context: &ReadContext<'_>,
    skills: &'a Skills,
    host_name: Option<&str>,
) -> HashSet<&'a Path> {
    let ReadContext { project, environment, .. } = *context;
    let host = Host::calling_itself(host_name)
        .filter(|host| !context.is_remote() && host.has_skill_commands(project, environment));
    let (Some(host @ Host { own_skills: Some(own), .. }), Some(root)) = (host, &project.root)
    else {
        return HashSet::new();
    };
    let personal = project.home.iter().flat_map(|it| host.personal_skill_folders(it, environment));
    let personal: Vec<PathBuf> = personal.collect();
    let mut folders = [host.skill_folders_in(root, environment), personal.clone()].concat();
    folders.extend(folders.clone().iter().filter_map(|folder| folder.resolve().ok()));
    folders.sort();
    folders.dedup();

    let is_found = |path: &Path| {
        folders.iter().any(|folder| {
            if own.is_deep { path.starts_with(folder) } else { path.parent() == Some(folder) }
        })
    };
    let places = skills.places().filter(|place| is_found(place.path) || is_found(place.resolved));
    let found: HashSet<&Path> = places.map(|place| place.original).collect();

    // Of several skills with one name, the host has a command for only one.
    let mut by_name = HashMap::<&str, Vec<&Skill>>::new();
    for skill in skills.all().iter().filter(|it| found.contains(it.folder()) && can_load(own, it)) {
        let name = if own.naming == Naming::Folder { &skill.slug } else { &skill.header.name };
        by_name.entry(name).or_default().push(skill);
    }
    let entries =
        personal.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let taken: HashSet<_> =
        entries.filter(|_| own.prefers_personal).map(|it| it.file_name()).collect();
    let is_displaced = |skill: &Skill| {
        skill.precedence != Precedence::Personal
            && taken.contains(std::ffi::OsStr::new(&skill.slug))
    };
    let alone = by_name.into_values().filter(|namesakes| namesakes.len() == 1).flatten();
    alone.filter(|skill| !is_displaced(skill)).map(Skill::folder).collect()
}

fn can_load(own: &OwnSkills, skill: &Skill) -> bool {
    let header = &skill.header;
    match own.naming {
        Naming::Folder => skill.file.ends_with(ENTRY_FILE),
        Naming::Frontmatter => header.is_well_formed(),
        Naming::Both => header.is_well_formed() && header.name == skill.slug,
    }
}

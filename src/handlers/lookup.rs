//! Finding and reading a skill for a caller, with an error that says what to do instead.

use super::context::ReadContext;
use crate::catalog::ReadError;
use crate::catalog::skills::{Contents, Filter, LookupError, Skill, Skills};
use crate::error::Diagnostic;
use crate::error::{CallError, ErrorKind};
use crate::settings::{NO_ROOT_HINT, Project};
use crate::util::text;

pub fn find_skill<'a>(
    project: &Project,
    skills: &'a Skills,
    name: &str,
    filter: Filter<'_>,
) -> Result<&'a Skill, CallError> {
    skills.find(name, filter).map_err(|error| match error {
        LookupError::Unknown if project.root.is_none() => not_found(name, NO_ROOT_HINT),
        LookupError::Unknown
            if !matches!(skills.find(name, Filter::default()), Err(LookupError::Unknown)) =>
        {
            not_found(name, "There is such a skill, but not with that `tier` or `domain`.")
        }
        LookupError::Unknown => {
            let names = skills
                .all()
                .iter()
                .map(|skill| if name.contains('/') { &*skill.id } else { &*skill.slug });
            not_found(name, &suggest(name, names, "Find skills with list_skills."))
        }
        LookupError::Ambiguous(ids) => {
            let ids = ids.join(", ");
            CallError::invalid(
                "slug",
                format!("names several skills; use one of {}", text::clip(&ids, 2_000)),
            )
        }
        LookupError::Escape => path_escape(),
        LookupError::Unusable(problem) => unusable(project, name, problem),
    })
}

pub fn open_skill<'a>(
    context: &ReadContext<'_>,
    skills: &'a Skills,
    skill: &Skill,
) -> Result<Contents<'a>, CallError> {
    skills
        .open(skill, (context.clock)())
        .map_err(|error| unreadable(context.project, &skill.id, error, "It was just removed."))
}

pub fn read_file(
    project: &Project,
    contents: &Contents<'_>,
    file: &str,
) -> Result<Vec<u8>, CallError> {
    contents.read_file(file).map_err(|error| {
        let paths = contents.files.iter().map(|file| file.path.as_str());
        unreadable(project, file, error, &suggest(file, paths, "The skill lists its files."))
    })
}

pub fn not_found(name: &str, hint: &str) -> CallError {
    CallError::not_found(ErrorKind::SkillNotFound, name, hint)
}

pub fn path_escape() -> CallError {
    let hint = "That path leaves the skill's folder, or leads to something that is never served.";
    CallError::new(ErrorKind::PathEscape, hint)
}

pub fn unreadable(project: &Project, name: &str, error: ReadError, if_missing: &str) -> CallError {
    match error {
        ReadError::Missing => not_found(name, if_missing),
        ReadError::Escape => path_escape(),
        ReadError::Unusable(problem) => unusable(project, name, &problem),
    }
}

fn unusable(project: &Project, name: &str, problem: &Diagnostic) -> CallError {
    not_found(name, &project.with_relative_path(problem).to_string())
}

fn suggest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>, advice: &str) -> String {
    match text::nearest(wanted, known).as_slice() {
        [] => advice.to_owned(),
        nearest => format!("Did you mean {}? {advice}", nearest.join(" or ")),
    }
}

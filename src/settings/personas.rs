//! Choosing the active personas, which `list_agents` returns as the `cast`.

use std::collections::HashSet;
use std::path::Path;

use super::file;
use super::load::Settings;
use crate::document::ignore::Patterns;
use crate::error::Diagnostic;
use crate::project::Project;

const IGNORE_FILE: &str = ".augmentignore";

/// What decides the active personas, besides the settings.
pub struct CastInputs<'a> {
    /// The id of each persona, and its file relative to the root.
    pub files: Vec<(&'a str, &'a Path)>,
    /// The `personas` of the skill that was asked about. They replace those of the settings.
    pub from_skill: Option<&'a [String]>,
    /// Ids that the caller asked for. They are added even if the settings ignore them.
    pub requested: &'a [String],
}

/// The ids of the active personas, in order and each once, and warnings about their settings.
pub fn cast(
    project: &Project,
    settings: &Settings,
    inputs: &CastInputs<'_>,
) -> (Vec<String>, Vec<Diagnostic>) {
    let mut warnings = Vec::new();
    let mut cast = match inputs.from_skill {
        Some(named) => named.to_vec(),
        None => from_settings(project, settings, inputs, &mut warnings),
    };
    cast.extend_from_slice(inputs.requested);
    let mut seen = HashSet::new();
    cast.retain(|id| seen.insert(id.clone()));
    (cast, warnings)
}

/// The personas that the settings choose, less those whose file `.augmentignore` hides.
fn from_settings(
    project: &Project,
    settings: &Settings,
    inputs: &CastInputs<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<String> {
    let replacement = names_unless_locked(settings, "override", warnings);
    let ignored = names_unless_locked(settings, "ignore", warnings);
    let mut cast =
        if replacement.is_empty() { settings.names("personas.default") } else { replacement };
    cast.extend(settings.names("personas.specialists.auto_include"));
    cast.retain(|id| !ignored.contains(id));

    let Some(patterns) = ignore_patterns(project, warnings) else { return cast };
    for (id, file) in &inputs.files {
        if cast.iter().any(|active| active == id) && file.is_relative() && patterns.ignores(file) {
            cast.retain(|active| active != id);
        }
    }
    cast
}

/// The names under `personas.<key>`. A lock on `personas.default` turns them into a warning.
fn names_unless_locked(
    settings: &Settings,
    key: &str,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<String> {
    let names = settings.names(&format!("personas.{key}"));
    if names.is_empty() || settings.lock_covering("personas.default").is_none() {
        return names;
    }
    let message = format!("`personas.{key}` is skipped, since `personas.default` is locked");
    warnings.push(settings.diagnostic_at(&["personas", key], message, "remove it"));
    Vec::new()
}

fn ignore_patterns(project: &Project, warnings: &mut Vec<Diagnostic>) -> Option<Patterns> {
    let path = project.root.as_ref()?.join(IGNORE_FILE);
    match file::read(&path) {
        Ok(text) => Some(Patterns::parse(&text?)),
        Err(diagnostic) => {
            warnings.push(diagnostic);
            None
        }
    }
}

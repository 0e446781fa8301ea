//! Which personas make up the cast.

use std::path::Path;

use super::{Project, Settings, layers};
use crate::document::ignore::Patterns;
use crate::error::Diagnostic;

const IGNORE_FILE: &str = ".augmentignore";

/// What a caller knows that bears on the cast.
pub struct Casting<'a> {
    /// The id of each persona, and its file relative to the root.
    pub files: Vec<(&'a str, &'a Path)>,
    /// The `personas` of the skill in hand, which replace the configured cast.
    pub from_skill: Option<&'a [String]>,
    /// Ids asked for outright, whatever the settings ignore.
    pub requested: &'a [String],
}

/// The ids of the cast, in order and each once, and warnings about the settings behind it.
pub fn cast(
    project: &Project,
    settings: &Settings,
    casting: &Casting<'_>,
) -> (Vec<String>, Vec<Diagnostic>) {
    let mut warnings = Vec::new();
    let mut cast = match casting.from_skill {
        Some(named) => named.to_vec(),
        None => configured(project, settings, casting, &mut warnings),
    };
    cast.extend_from_slice(casting.requested);
    let mut seen = std::collections::HashSet::new();
    cast.retain(|id| seen.insert(id.clone()));
    (cast, warnings)
}

fn configured(
    project: &Project,
    settings: &Settings,
    casting: &Casting<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<String> {
    let mut unless_locked = |key: &str| {
        let names = settings.names(&format!("personas.{key}"));
        if names.is_empty() || settings.lock_over("personas.default").is_none() {
            return names;
        }
        let message = format!("`personas.{key}` is skipped, since `personas.default` is locked");
        warnings.push(settings.problem(&["personas", key], message, "remove it"));
        Vec::new()
    };
    let (replacement, ignored) = (unless_locked("override"), unless_locked("ignore"));
    let mut cast =
        if replacement.is_empty() { settings.names("personas.default") } else { replacement };
    cast.extend(settings.names("personas.specialists.auto_include"));
    cast.retain(|id| !ignored.contains(id));

    if let Some(patterns) = project.root.as_deref().and_then(|root| ignore_patterns(root, warnings))
    {
        let is_hidden = |file: &Path| file.is_relative() && patterns.ignores(file);
        cast.retain(|id| !casting.files.iter().any(|(known, file)| known == id && is_hidden(file)));
    }
    cast
}

fn ignore_patterns(root: &Path, warnings: &mut Vec<Diagnostic>) -> Option<Patterns> {
    let text =
        layers::read(&root.join(IGNORE_FILE)).map_err(|problem| warnings.push(problem)).ok()??;
    Some(Patterns::parse(&text))
}

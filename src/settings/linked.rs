//! Sibling repositories that the IDE has attached to this project.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::layers::{LOCAL_FILE, Layer};
use super::merged::Settings;
use super::workspace;
use crate::error::Diagnostic;
use crate::platform::path::PathExt;
use crate::project::Project;

pub const KEY: &str = "linked_projects";
pub const LIMIT_KEY: &str = "linked_projects_max_files";

/// A Git repository outside the project that the IDE or the settings attach to it.
#[derive(Debug, Serialize)]
pub struct Sibling {
    /// Absolute, with symlinks resolved.
    #[serde(serialize_with = "crate::platform::path::serialize")]
    pub path: PathBuf,
    pub decision: Decision,
    /// The file that attaches it, relative to the root.
    #[serde(serialize_with = "crate::platform::path::serialize")]
    pub source: PathBuf,
}

/// Whether the user wants agents to keep a sibling in mind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Undecided,
    Included,
    Declined,
}

impl Sibling {
    /// Counts the files outside `.git`, and stops once it knows.
    pub fn has_more_files_than(&self, limit: u64) -> bool {
        let walk =
            WalkDir::new(&self.path).into_iter().filter_entry(|entry| entry.file_name() != ".git");
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        walk.flatten().filter(|entry| !entry.file_type().is_dir()).nth(limit).is_some()
    }
}

impl Decision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Undecided => "undecided",
            Self::Included => "included",
            Self::Declined => "declined",
        }
    }
}

/// The siblings that a workspace file or `linked_projects` names. It never looks inside one.
pub fn siblings(project: &Project, settings: &Settings) -> (Vec<Sibling>, Vec<Diagnostic>) {
    let (mut siblings, mut diagnostics) = (Vec::<Sibling>::new(), Vec::new());
    let Some(root) = &project.root else { return (siblings, diagnostics) };
    // Each folder, and the file that names it.
    let mut named = Vec::new();
    for file in workspace::candidate_files(root) {
        match workspace::attached_folders(&file, project) {
            Ok(folders) => named.extend(folders.into_iter().map(|folder| (folder, file.clone()))),
            Err(diagnostic) => diagnostics.push(diagnostic),
        }
    }
    let decisions = recorded_decisions(root, settings);
    for (folder, _) in &decisions {
        named.push((folder.clone(), root.join(LOCAL_FILE)));
    }
    for (folder, file) in named {
        let Some(path) = resolve_sibling(root, &folder) else { continue };
        if path.to_str().is_none() || siblings.iter().any(|sibling| sibling.path == path) {
            continue;
        }
        let decision = match decisions.iter().rfind(|(decided, _)| *decided == path) {
            Some((_, decision)) => *decision,
            None => Decision::Undecided,
        };
        siblings.push(Sibling { path, decision, source: project.relative(&file).to_owned() });
    }
    (siblings, diagnostics)
}

/// The resolved form of `path`, if it is a repository that neither holds nor lies in `root`.
pub fn resolve_sibling(root: &Path, path: &Path) -> Option<PathBuf> {
    let path = root.join(path).resolve().ok()?;
    let overlaps_root = path.starts_with(root) || root.starts_with(&path);
    if !overlaps_root && path.join(".git").exists() { Some(path) } else { None }
}

/// The decisions in `linked_projects`. Only the local layer counts.
fn recorded_decisions(root: &Path, settings: &Settings) -> Vec<(PathBuf, Decision)> {
    let mut decisions = Vec::new();
    let local = settings.sources.iter().find(|source| source.layer == Layer::Local);
    let Some(local) = local else { return decisions };
    let Value::Array(entries) = &local.values[KEY] else { return decisions };
    for entry in entries {
        let Some(written) = entry["path"].as_str() else { continue };
        let Ok(path) = root.join(written).resolve() else { continue };
        match entry["include"].as_bool() {
            Some(true) => decisions.push((path, Decision::Included)),
            Some(false) => decisions.push((path, Decision::Declined)),
            None => {}
        }
    }
    decisions
}

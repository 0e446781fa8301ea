//! Sibling repositories that the IDE has attached to this project.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::file;
use super::layers::{LOCAL_FILE, Layer};
use super::load::Settings;
use crate::document;
use crate::error::Diagnostic;
use crate::platform::fs;
use crate::platform::path::{PathExt, from_url_path};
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

/// How many files a sibling may have before it counts as large.
pub fn file_limit(settings: &Settings) -> Result<u64, Diagnostic> {
    settings.get(LIMIT_KEY).and_then(crate::document::whole_number).ok_or_else(|| {
        let message = format!("`{LIMIT_KEY}` is not a whole number");
        settings.diagnostic_at(&[LIMIT_KEY], message, "correct the value")
    })
}

/// The siblings that a workspace file or `linked_projects` names. It never looks inside one.
pub fn siblings(project: &Project, settings: &Settings) -> (Vec<Sibling>, Vec<Diagnostic>) {
    let (mut siblings, mut diagnostics) = (Vec::<Sibling>::new(), Vec::new());
    let Some(root) = &project.root else { return (siblings, diagnostics) };
    // Each folder, and the file that names it.
    let mut named = Vec::new();
    for file in candidate_files(root) {
        match attached_folders(&file, project) {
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

const JETBRAINS_FILES: [&str; 2] = [".idea/modules.xml", ".idea/vcs.xml"];

/// The files in `root` that may attach folders, whether or not they exist.
fn candidate_files(root: &Path) -> Vec<PathBuf> {
    let is_workspace = |path: &PathBuf| path.extension().is_some_and(|it| it == "code-workspace");
    let mut files: Vec<_> = fs::entries(root).filter(is_workspace).collect();
    files.sort();
    files.extend(JETBRAINS_FILES.map(|file| root.join(file)));
    files
}

/// The folders that the workspace file at `path` attaches.
fn attached_folders(path: &Path, project: &Project) -> Result<Vec<PathBuf>, Diagnostic> {
    let Some(text) = file::read(path)? else { return Ok(Vec::new()) };
    if path.extension().is_some_and(|extension| extension == "xml") {
        jetbrains_folders(path, document::without_bom(&text), project)
    } else {
        vscode_folders(path, &text)
    }
}

fn vscode_folders(path: &Path, text: &str) -> Result<Vec<PathBuf>, Diagnostic> {
    let workspace = file::parse(path, text)?.to_value();
    let mut folders = Vec::new();
    for entry in workspace["folders"].as_array().into_iter().flatten() {
        if let Some(folder) = entry["path"].as_str() {
            folders.push(PathBuf::from(folder.replace('\\', "/")));
        } else if let Some(uri) = entry["uri"].as_str() {
            folders.push(path_from_url(uri));
        }
    }
    Ok(folders)
}

fn jetbrains_folders(
    path: &Path,
    text: &str,
    project: &Project,
) -> Result<Vec<PathBuf>, Diagnostic> {
    let xml = roxmltree::Document::parse(text).map_err(|error| {
        Diagnostic::new(path, format!("not valid XML: {error}"), "mend the syntax there")
            .at(error.pos().row as usize)
    })?;
    let mut folders = Vec::new();
    for element in xml.descendants() {
        if element.has_tag_name("mapping") {
            folders.extend(jetbrains_path(element, project));
        } else if element.has_tag_name("module") {
            folders.extend(module_folder(element, project));
        }
    }
    Ok(folders)
}

/// The path that an element names, with its leading variable filled in.
fn jetbrains_path(element: roxmltree::Node<'_, '_>, project: &Project) -> Option<PathBuf> {
    let attributes = ["directory", "filepath", "fileurl"];
    let written = attributes.into_iter().find_map(|name| element.attribute(name))?;
    let path = path_from_url(written);
    if let Ok(rest) = path.strip_prefix("$PROJECT_DIR$") {
        return Some(project.root.as_ref()?.join(rest));
    }
    if let Ok(rest) = path.strip_prefix("$USER_HOME$") {
        return Some(project.home.as_ref()?.path.join(rest));
    }
    Some(path)
}

/// The folder of a module. Its element names an `.iml` file, in that folder or in `.idea` there.
fn module_folder(element: roxmltree::Node<'_, '_>, project: &Project) -> Option<PathBuf> {
    let iml_file = jetbrains_path(element, project)?;
    let mut folder = iml_file.parent()?;
    if folder.ends_with(".idea") {
        folder = folder.parent()?;
    }
    Some(folder.to_owned())
}

fn path_from_url(written: &str) -> PathBuf {
    match written.strip_prefix("file://") {
        Some(path) => from_url_path(&percent_decode_str(path).decode_utf8_lossy()),
        None => written.into(),
    }
}

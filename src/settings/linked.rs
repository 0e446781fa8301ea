//! Sibling repositories that the IDE has attached to this project.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::{Layer, Project, Settings, layers};
use crate::document;
use crate::error::Diagnostic;

pub const KEY: &str = "linked_projects";
pub const LIMIT_KEY: &str = "linked_projects_max_files";
const JETBRAINS_FILES: [&str; 2] = [".idea/modules.xml", ".idea/vcs.xml"];

#[derive(Debug, Serialize)]
pub struct Sibling {
    /// Absolute, with symlinks resolved.
    pub path: PathBuf,
    pub decision: Decision,
    /// The file that attaches it, relative to the root.
    pub source: PathBuf,
}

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

/// The attached siblings and those included by hand. It never looks inside one.
pub fn siblings(project: &Project, settings: &Settings) -> (Vec<Sibling>, Vec<Diagnostic>) {
    let (mut siblings, mut problems) = (Vec::<Sibling>::new(), Vec::new());
    let Some(root) = &project.root else { return (siblings, problems) };
    let mut attached = Vec::new();
    for file in workspace_files(root).into_iter().chain(JETBRAINS_FILES.map(|file| root.join(file)))
    {
        match attached_by(&file, project) {
            Ok(paths) => attached.extend(paths.into_iter().map(|path| (path, file.clone()))),
            Err(problem) => problems.push(problem),
        }
    }
    let decisions = decisions(root, settings);
    attached
        .extend(decisions.iter().map(|(path, _)| (path.clone(), root.join(layers::LOCAL_FILE))));
    for (path, file) in attached {
        let Some(path) = as_sibling(root, &path) else { continue };
        if path.to_str().is_some() && siblings.iter().all(|sibling| sibling.path != path) {
            let decided = decisions.iter().rfind(|(decided, _)| *decided == path);
            let decision = decided.map_or(Decision::Undecided, |(_, decision)| *decision);
            siblings.push(Sibling { path, decision, source: project.relative(&file).to_owned() });
        }
    }
    (siblings, problems)
}

/// The resolved form of `path`, if it is a repository that neither holds nor lies in `root`.
pub fn as_sibling(root: &Path, path: &Path) -> Option<PathBuf> {
    let path = root.join(path).canonicalize().ok()?;
    (!path.starts_with(root) && !root.starts_with(&path) && path.join(".git").exists())
        .then_some(path)
}

/// The entries of `linked_projects` as written. Only the local layer has a say.
pub fn recorded(settings: &Settings) -> &[Value] {
    let local = settings.sources.iter().find(|source| source.layer == Layer::Local);
    local.and_then(|local| local.values.get(KEY)?.as_array()).map_or(&[], Vec::as_slice)
}

fn decisions(root: &Path, settings: &Settings) -> Vec<(PathBuf, Decision)> {
    let decision = |entry: &Value| {
        let path = root.join(entry.get("path")?.as_str()?).canonicalize().ok()?;
        Some((
            path,
            if entry.get("include")?.as_bool()? { Decision::Included } else { Decision::Declined },
        ))
    };
    recorded(settings).iter().filter_map(decision).collect()
}

fn workspace_files(root: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> = entries
        .filter(|path| path.extension().is_some_and(|end| end == "code-workspace"))
        .collect();
    files.sort();
    files
}

fn attached_by(file: &Path, project: &Project) -> Result<Vec<PathBuf>, Diagnostic> {
    let Some(text) = layers::read(file)? else { return Ok(Vec::new()) };
    if file.extension().is_some_and(|end| end == "xml") {
        return attached_by_jetbrains(file, document::without_bom(&text), project);
    }
    let workspace = layers::parse(file, &text)?.to_value();
    let folders = workspace["folders"].as_array().into_iter().flatten();
    let path = |folder: &Value| match folder["path"].as_str() {
        Some(path) => Some(PathBuf::from(path.replace('\\', "/"))),
        None => folder["uri"].as_str().map(from_url),
    };
    Ok(folders.filter_map(path).collect())
}

fn attached_by_jetbrains(
    file: &Path,
    text: &str,
    project: &Project,
) -> Result<Vec<PathBuf>, Diagnostic> {
    let xml = roxmltree::Document::parse(text).map_err(|error| {
        Diagnostic::new(file, format!("not valid XML: {error}"), "mend the syntax there")
            .at(error.pos().row as usize)
    })?;
    let folder = |node: roxmltree::Node<'_, '_>| {
        let written = ["directory", "filepath", "fileurl"]
            .into_iter()
            .find_map(|name| node.attribute(name))?;
        let path = from_url(written);
        let path = match (path.strip_prefix("$PROJECT_DIR$"), path.strip_prefix("$USER_HOME$")) {
            (Ok(rest), _) => project.root.as_ref()?.join(rest),
            (_, Ok(rest)) => project.home.as_ref()?.join(rest),
            _ => path,
        };
        if node.has_tag_name("mapping") {
            return Some(path);
        }
        // A module is named by its `.iml` file, which lies in its folder or in `.idea` there.
        let folder = path.parent()?;
        Some(if folder.ends_with(".idea") { folder.parent()? } else { folder }.to_owned())
    };
    Ok(xml
        .descendants()
        .filter(|node| node.has_tag_name("mapping") || node.has_tag_name("module"))
        .filter_map(folder)
        .collect())
}

fn from_url(written: &str) -> PathBuf {
    match written.strip_prefix("file://") {
        Some(path) => percent_decode_str(path).decode_utf8_lossy().into_owned().into(),
        None => written.into(),
    }
}

//! Reading which folders an IDE's workspace files attach to the project.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::file;
use crate::document;
use crate::error::Diagnostic;
use crate::platform::path::from_url_path;
use crate::project::Project;

const JETBRAINS_FILES: [&str; 2] = [".idea/modules.xml", ".idea/vcs.xml"];

/// The files in `root` that may attach folders, whether or not they exist.
pub fn candidate_files(root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Ok(entries) = std::fs::read_dir(root) {
        for entry in entries.flatten() {
            let path = entry.path();
            if path.extension().is_some_and(|extension| extension == "code-workspace") {
                files.push(path);
            }
        }
    }
    files.sort();
    files.extend(JETBRAINS_FILES.map(|file| root.join(file)));
    files
}

/// The folders that the workspace file at `path` attaches.
pub fn attached_folders(path: &Path, project: &Project) -> Result<Vec<PathBuf>, Diagnostic> {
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

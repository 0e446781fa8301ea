//! Comparing the settings, the lock and every synced file.

use std::path::{Path, PathBuf};

use super::report::Findings;
use crate::catalog::{Layout, is_dependency_folder};
use crate::error::Diagnostic;
use crate::platform::fs;
use crate::project::Project;
use crate::review;
use crate::settings::Settings;
use crate::sources::folder::RECORD_FILE;
use crate::sources::{LOCK_FILE, PinnedSource, Pins, place};

pub fn check(project: &Project, root: &Path, settings: &Settings, findings: &mut Findings) {
    let Pins { sources, diagnostics } = Pins::find(project, settings);
    findings.add_errors(diagnostics);
    if sources.is_empty() {
        return;
    }
    let layout = Layout::find(project, settings);
    for source in sources {
        findings.add_warnings(missing_files(&source));
        let Some(folder) = &source.folder else {
            findings.add_warnings([source.not_synced(root)]);
            continue;
        };
        findings.add_notes(uncovered(&layout, folder).iter().map(|path| {
            let message = format!("isn't in {LOCK_FILE}, so it isn't served");
            let fix = "delete it unless it is yours, as a script that is run could still use it";
            Diagnostic::new(path, message, fix)
        }));
    }
    // These include what is served from an earlier revision until the next sync.
    for served in &layout.boundary.pins.sources {
        for file in served.locked.files() {
            let path = served.folder.join(file.path);
            match layout.boundary.check_pinned(&path) {
                Some(error) => findings.add_errors([error]),
                None => findings.add_warnings(check_mode(&path, file.is_executable)),
            }
        }
    }
}

/// A warning for each file that couldn't be pinned, at the folder of its skill.
fn missing_files(source: &PinnedSource) -> Vec<Diagnostic> {
    let unsynced = place::relative(&source.name, &source.locked);
    let folder = source.folder.as_ref().unwrap_or(&unsynced);
    let mut warnings = Vec::new();
    for (top, holder) in source.locked.holders() {
        let name = top.split_once('/').map_or(&*top, |(_, name)| name);
        for (file, why) in &holder.missing {
            let message = format!("{}/{name} lacks `{file}`: it {why}", source.name);
            let path = folder.join(holder.synced_path(&top, ""));
            let fix = "ask its author to commit plain files, or accept this if it works without";
            warnings.push(Diagnostic::new(&path, review::for_display(&message), fix));
        }
    }
    warnings
}

/// A wrong mode is only a warning, which a team can accept: the file is still served, and some
/// file systems mark every file as executable.
fn check_mode(path: &Path, should_be_executable: bool) -> Option<Diagnostic> {
    let message = match (fs::executable_bit(path)?, should_be_executable) {
        (true, false) => format!("is executable, and {LOCK_FILE} says that it isn't"),
        (false, true) => format!("isn't executable, and {LOCK_FILE} says that it is"),
        _ => return None,
    };
    Some(Diagnostic::new(path, message, "run `skillgate source sync` to restore it"))
}

/// What has been added below `folder`, except what running the scripts leaves behind.
fn uncovered(layout: &Layout, folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if !layout.boundary.pins.covers(&path) {
            if !is_dependency_folder(&path) && !path.ends_with(RECORD_FILE) {
                found.push(path);
            }
        } else if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
            found.extend(uncovered(layout, &path));
        }
    }
    found.sort();
    found
}

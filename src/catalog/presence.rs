//! Whether a project has any agents or pitfalls, found out quickly enough for a handshake.
//!
//! It looks only at the places where they would be, and walks no folder. `false` is certain, and
//! `true` means that there may be something to list or to warn of.

use std::cell::Cell;
use std::path::Path;

use super::agents::places;
use super::boundary::{Boundary, ReadError};
use super::discovery::{FoundLayout, Layout};
use super::entry::{Target, is_hidden};
use super::pitfalls::{self, PitfallFile};
use super::tree::{Format, Root};
use crate::platform::clock::Moment;
use crate::project::Project;
use crate::settings::Settings;

/// A file of pitfalls that is larger than this is taken to hold some.
const MAX_PARSED_BYTES: u64 = 2_048;

/// Enough for a project with a few plugins or a small glob. A count, unlike a time limit, gives
/// the same answer each time.
const MAX_STEPS: usize = 22;

thread_local! {
    /// Every check for changed tools asks again, and a search parses the whole lock.
    static LAST_LAYOUT: Cell<Option<FoundLayout>> = const { Cell::new(None) };
}

pub fn has_agents(project: &Project, settings: &Settings) -> bool {
    // Most projects that have agents keep them here, which saves looking in some sixty places.
    if let Some(root) = &project.root
        && let folder = root.join(places::CLAUDE_FOLDER)
        && folder.is_dir()
        && has_entry_besides_readme(&folder)
    {
        return true;
    }
    // The user's own folders hold only skills.
    let project = Project { home: None, ..project.clone() };
    let found =
        FoundLayout::find(LAST_LAYOUT.take(), &project, settings, Some(MAX_STEPS), Moment::now());
    let has_agents = !found.is_complete
        || !found.layout.agent_diagnostics.is_empty()
        || places::roots(&found.layout).iter().any(is_filled);
    LAST_LAYOUT.set(Some(found));
    has_agents
}

pub fn has_pitfalls(project: &Project) -> bool {
    // Where pitfalls are doesn't depend on any other place of the layout.
    let layout = Layout { boundary: Boundary::new(project), ..Layout::default() };
    // Most projects that have pitfalls have some here. Looking in every domain would make the start
    // a quarter slower.
    let universal = project.root.as_ref().map(|root| root.join(pitfalls::UNIVERSAL_FILE));
    if universal.is_some_and(|file| file.is_file() && !is_empty_list(&file, &layout)) {
        return true;
    }
    let roots = PitfallFile::roots(&layout);
    roots.iter().any(|root| is_filled(root) && !is_empty_list(&root.path, &layout))
}

fn is_filled<Origin>(root: &Root<Origin>) -> bool {
    match &root.target {
        Target::Refused(error) => *error != ReadError::Missing,
        Target::File(_) => true,
        Target::Folder(folder) => has_entry_besides_readme(folder),
    }
}

fn has_entry_besides_readme(folder: &Path) -> bool {
    let Ok(entries) = folder.read_dir() else { return true };
    let mut names = entries.flatten().map(|entry| entry.file_name());
    names.any(|name| !is_hidden(&name) && !name.eq_ignore_ascii_case("readme.md"))
}

fn is_empty_list(file: &Path, layout: &Layout) -> bool {
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_PARSED_BYTES) {
        return false;
    }
    let Ok(text) = layout.boundary.read_document(file) else { return false };
    let (pitfalls, diagnostics) = pitfalls::parse(file, &text, "");
    pitfalls.is_empty() && diagnostics.is_empty()
}

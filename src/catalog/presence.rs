//! Whether a project has any agents or pitfalls, found out quickly enough for a handshake.

use std::path::Path;

use super::boundary::ReadError;
use super::discovery::quick::QuickLayout;
use super::discovery::{self, Layout};
use super::entry::{Target, is_hidden};
use super::pitfalls;
use super::tree::Root;
use crate::settings::{Project, Settings};

/// A file of pitfalls that is larger than this is taken to hold some.
const MAX_PARSED_BYTES: u64 = 2_048;

/// `false` is certain. `true` means that there may be something to list or to warn of.
pub struct Presence {
    pub has_agents: bool,
    pub has_pitfalls: bool,
}

impl Presence {
    /// Looks only at the places where they would be, and walks no folder.
    pub fn find(project: &Project, settings: &Settings) -> Self {
        let QuickLayout { layout, is_complete } = QuickLayout::find(project, settings);
        let holds_pitfalls = |root: &Root<String>| is_filled(root) && !is_empty_list(root, &layout);
        Self {
            has_agents: !is_complete
                || !layout.agent_problems.is_empty()
                || discovery::agents::roots(&layout).iter().any(is_filled),
            has_pitfalls: discovery::pitfalls::roots(&layout).iter().any(holds_pitfalls),
        }
    }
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

fn is_empty_list(root: &Root<String>, layout: &Layout) -> bool {
    if !root.path.metadata().is_ok_and(|metadata| metadata.len() <= MAX_PARSED_BYTES) {
        return false;
    }
    let Ok(text) = layout.boundary.read_document(&root.path) else { return false };
    let (pitfalls, problems) = pitfalls::parse(&root.path, &text, &root.origin);
    pitfalls.is_empty() && problems.is_empty()
}

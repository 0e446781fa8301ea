//! Which files and folders hold commands, and what a command is called for lying there.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Layout, Plugin};
use crate::catalog::frontmatter::{MAX_NAME_BYTES, one_line};
use crate::catalog::tree::Root;
use crate::platform::path::PathExt;

pub(super) const PROJECT_FOLDER: &str = ".claude/commands";

/// What the commands in one folder have in common.
#[derive(PartialEq, Eq)]
pub struct CommandOrigin {
    /// The folder, or the one file that a plugin's manifest names.
    path: PathBuf,
    /// What the manifest calls that file.
    name: Option<String>,
    pub plugin: Option<Arc<Plugin>>,
}

/// The project's folder, then the places of each plugin.
pub fn roots(layout: &Layout) -> Vec<Root<CommandOrigin>> {
    let mut roots = Vec::new();
    if let Some(project_root) = layout.root() {
        let path = project_root.join(PROJECT_FOLDER);
        let origin = CommandOrigin { path: path.clone(), name: None, plugin: None };
        roots.push(Root::folder(path, origin, &layout.boundary));
    }
    for place in &layout.commands {
        roots.push(place.root(CommandOrigin {
            path: place.path.clone(),
            name: place.name.clone(),
            plugin: place.plugin.clone(),
        }));
    }
    roots
}

impl CommandOrigin {
    /// `git/sync` for `git/sync.md` in a commands folder.
    pub fn command_name(&self, file: &Path) -> String {
        let name = match file.strip_prefix(&self.path) {
            Ok(below) if !below.as_os_str().is_empty() => {
                below.with_extension("").text().into_owned()
            }
            _ => match &self.name {
                Some(name) => name.clone(),
                None => file.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            },
        };
        one_line(&name, MAX_NAME_BYTES)
    }
}

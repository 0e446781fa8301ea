//! What makes a host turn to skillgate for one purpose: a set of hooks, or a plugin.

use std::path::Path;

use super::entry::read_quietly;
use super::hooks::{HookFile, HookSet, OwnHandler};
use crate::error::Diagnostic;
use crate::settings::edit::EditTransaction;

pub enum Trigger {
    Hooks(&'static HookFile, HookSet),
    /// A file of the project, and its text.
    Plugin(&'static str, &'static str),
}

impl Trigger {
    /// Its file in the project.
    pub fn path(&self) -> &'static str {
        match self {
            Self::Hooks(file, _) => file.path,
            Self::Plugin(path, _) => path,
        }
    }

    pub fn hook_file(&self) -> Option<&'static HookFile> {
        if let Self::Hooks(file, _) = self { Some(file) } else { None }
    }

    pub fn install(&self, edit: &mut EditTransaction<'_>) -> Result<(), Diagnostic> {
        match self {
            Self::Hooks(file, set) => file.install_set(set, edit),
            Self::Plugin(path, text) => {
                let path = edit.path(path);
                // Git may have checked it out with other line ends.
                let is_current = edit.read(&path)?.is_some_and(|it| it.lines().eq(text.lines()));
                if is_current { Ok(()) } else { edit.write(&path, (*text).to_owned()) }
            }
        }
    }

    /// Its handlers in the project at `root`.
    pub(super) fn handlers(&self, root: &Path) -> Vec<OwnHandler> {
        let Self::Hooks(file, set) = self else { return Vec::new() };
        let document = read_quietly(&root.join(file.path));
        document.map(|it| file.handlers_in(set, &it.to_value())).unwrap_or_default()
    }

    /// Whether the project has all of it.
    pub fn is_installed(&self, root: &Path) -> bool {
        self.has_first_event(root) && self.missing_events(root).is_empty()
    }

    /// The first event is the one without which it does nothing.
    pub fn has_first_event(&self, root: &Path) -> bool {
        match self {
            Self::Hooks(_, set) => !self.missing_events(root).contains(&set.events[0].0),
            Self::Plugin(path, _) => root.join(path).is_file(),
        }
    }

    pub fn missing_events(&self, root: &Path) -> Vec<&'static str> {
        let Self::Hooks(_, set) = self else { return Vec::new() };
        set.missing(&self.handlers(root)).into_iter().map(|(event, _)| event).collect()
    }

    /// Whether the running server answers it, and no process has to read the catalog.
    pub fn calls_server(&self) -> bool {
        matches!(self, Self::Hooks(_, set) if (set.fields)(set.events[0].0)["type"] == "mcp_tool")
    }
}

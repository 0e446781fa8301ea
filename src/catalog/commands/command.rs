//! One command, and all of them at one moment.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::catalog::boundary::ReadError;
use crate::catalog::discovery::{Layout, Plugin};
use crate::error::Diagnostic;

/// What lists show of a command. Its text stays on disk.
#[derive(Debug)]
pub struct Command {
    /// Its path below the commands folder, with `/` and without the extension.
    pub name: String,
    pub description: String,
    pub argument_hint: Option<String>,
    pub plugin: Option<Rc<Plugin>>,
    pub file: PathBuf,
    /// Where `file` leads, if it or a folder above it is a link.
    pub link_target: Option<PathBuf>,
}

pub struct Commands {
    pub(super) layout: Rc<Layout>,
    /// The project's own come first, then those of each plugin.
    pub all: Vec<Rc<Command>>,
    pub diagnostics: Vec<Diagnostic>,
    /// Differs whenever the names, descriptions or hints do. It is 0 if there are no commands.
    pub listing_version: u64,
}

impl Command {
    /// The `listing_version` of some commands with this one after them.
    pub(super) fn added_to(&self, listing_version: u64) -> u64 {
        let Self { name, description, argument_hint, plugin, .. } = self;
        let plugin_name = plugin.as_ref().map(|plugin| &plugin.name);
        let mut hasher = DefaultHasher::new();
        (listing_version, name, description, argument_hint, plugin_name).hash(&mut hasher);
        hasher.finish()
    }
}

impl Commands {
    /// A copy without the links to what `is_hidden`, and with no diagnostics, which could name them.
    pub(in crate::catalog) fn without_links_to(&self, is_hidden: impl Fn(&Path) -> bool) -> Self {
        let mut all = self.all.clone();
        all.retain(|command| !command.link_target.as_deref().is_some_and(&is_hidden));
        let listing_version = all.iter().fold(0, |version, command| command.added_to(version));
        Self { layout: Rc::clone(&self.layout), all, diagnostics: Vec::new(), listing_version }
    }

    /// The text of a command's file as it is on disk now.
    pub fn text(&self, command: &Command) -> Result<String, ReadError> {
        self.layout.boundary.read_document(&command.file)
    }
}

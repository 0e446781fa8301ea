//! One command, and all of them at one moment.

use std::path::PathBuf;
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
}

pub struct Commands {
    pub(super) layout: Rc<Layout>,
    /// The project's own come first, then those of each plugin.
    pub all: Vec<Rc<Command>>,
    pub problems: Vec<Diagnostic>,
    /// Differs whenever the names, descriptions or hints do. It is 0 if there are no commands.
    pub listing_version: u64,
}

impl Commands {
    /// The text of a command's file as it is on disk now.
    pub fn text(&self, command: &Command) -> Result<String, ReadError> {
        self.layout.boundary.read_document(&command.file)
    }
}

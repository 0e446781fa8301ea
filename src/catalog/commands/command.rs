//! One command, and all of them at one moment.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use crate::catalog::boundary::ReadError;
use crate::catalog::discovery::{Layout, Plugin};
use crate::catalog::skills::Skills;
use crate::error::Diagnostic;
use crate::settings::{SkillRules, SwitchTarget};
use crate::util::text;

/// What lists show of a command. Its text stays on disk.
#[derive(Debug)]
pub struct Command {
    /// Its path below the commands folder, with `/` and without the extension.
    pub name: String,
    pub description: String,
    pub argument_hint: Option<String>,
    pub plugin: Option<Arc<Plugin>>,
    pub file: PathBuf,
}

pub struct Commands {
    pub(super) layout: Arc<Layout>,
    /// The project's own come first, then those of each plugin.
    pub all: Vec<Arc<Command>>,
    pub diagnostics: Vec<Diagnostic>,
    /// Differs whenever the names, descriptions or hints do. It is 0 if there are no commands.
    pub listing_version: u64,
}

impl Command {
    /// Claude Code takes a command for a skill, and switches it off in the same way.
    fn is_switched_off(&self, rules: &SkillRules) -> bool {
        let name = match &self.plugin {
            Some(plugin) => text::fold(&format!("{}/{}", plugin.name, self.name)),
            None => text::fold(&self.name),
        };
        rules.is_switched_off(|it| matches!(it, SwitchTarget::Name(glob) if glob.matches(&name)))
    }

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
    /// The commands for a caller that has `rules` and sees only `skills`.
    pub(in crate::catalog) fn beside(&self, skills: &Skills, rules: Option<&SkillRules>) -> Self {
        let (mut all, mut diagnostics) = (Vec::new(), skills.without_hidden(&self.diagnostics));
        for command in &self.all {
            if skills.hides_file(&command.file, command.plugin.as_ref())
                || rules.is_some_and(|rules| command.is_switched_off(rules))
            {
                diagnostics.retain(|diagnostic| diagnostic.path != command.file);
            } else {
                all.push(Arc::clone(command));
            }
        }
        let listing_version = all.iter().fold(0, |version, command| command.added_to(version));
        Self { layout: Arc::clone(&self.layout), all, diagnostics, listing_version }
    }

    /// The text of a command's file as it is on disk now.
    pub fn text(&self, command: &Command) -> Result<String, ReadError> {
        self.layout.boundary.read_document(&command.file)
    }
}

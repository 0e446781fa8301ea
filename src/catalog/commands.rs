//! Commands: Markdown files that a user runs by name, as in `.claude/commands`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::boundary::{ReadError, is_markdown};
use super::discovery::{Layout, Plugin};
use super::frontmatter::{MAX_NAME_BYTES, Page, one_line};
use super::skills::Skills;
use super::tree::{Format, Root, Source, Tree};
use crate::error::Diagnostic;
use crate::platform::path::PathExt;
use crate::settings::{SkillRules, SwitchTarget};
use crate::util::text;

pub(super) const PROJECT_FOLDER: &str = ".claude/commands";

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
    layout: Arc<Layout>,
    /// The project's own come first, then those of each plugin.
    pub all: Vec<Arc<Command>>,
    pub diagnostics: Vec<Diagnostic>,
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
}

impl Commands {
    pub(super) fn new(tree: &Tree<CommandFile>, layout: &Arc<Layout>) -> Self {
        let (mut all, mut diagnostics) = (Vec::new(), Vec::new());
        tree.walk(|_, path, folder| {
            for file in folder.readable_documents(path, &mut diagnostics) {
                diagnostics.extend_from_slice(&file.diagnostics);
                all.extend(file.command.clone());
            }
        });
        Self { layout: Arc::clone(layout), all, diagnostics }
    }

    /// The commands for a caller that has `rules` and sees only `skills`.
    pub(super) fn beside(&self, skills: &Skills, rules: Option<&SkillRules>) -> Self {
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
        Self { layout: Arc::clone(&self.layout), all, diagnostics }
    }

    /// The text of a command's file as it is on disk now.
    pub fn text(&self, command: &Command) -> Result<String, ReadError> {
        self.layout.boundary.read_document(&command.file)
    }
}

/// What one file in a commands folder says.
#[derive(Default)]
pub struct CommandFile {
    command: Option<Arc<Command>>,
    diagnostics: Vec<Diagnostic>,
}

impl Format for CommandFile {
    type Origin = CommandOrigin;

    /// The project's folder, then the places of each plugin.
    fn roots(layout: &Layout) -> Vec<Root<CommandOrigin>> {
        let own = layout.root().map(|root| {
            Root::folder(root.join(PROJECT_FOLDER), CommandOrigin::default(), &layout.boundary)
        });
        let of_plugins = layout.commands.iter().map(|place| {
            place.root(CommandOrigin { name: place.name.clone(), plugin: place.plugin.clone() })
        });
        own.into_iter().chain(of_plugins).collect()
    }

    fn is_document(name: &str) -> bool {
        is_markdown(Path::new(name))
    }

    fn parse(Source { root, file, text, .. }: Source<'_, CommandOrigin>) -> Self {
        let mut page = Page::parse(file, text);
        let is_readme = file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"));
        if is_readme && page.field("description").is_none() {
            return Self::default();
        }
        let mut command = None;
        if page.body.trim().is_empty() {
            let message = "has no text, so it is no slash command";
            page.diagnostics.push(Diagnostic::new(file, message, "write what the command does"));
        } else if page.flag("user-invocable") != Some(false) {
            command = Some(Arc::new(Command {
                name: command_name(root, file),
                description: page.description(),
                argument_hint: page.argument_hint(),
                plugin: root.origin.plugin.clone(),
                file: file.to_owned(),
            }));
        }
        Self { command, diagnostics: page.diagnostics }
    }

    fn diagnostics(&mut self) -> &mut Vec<Diagnostic> {
        &mut self.diagnostics
    }
}

/// What the commands in one folder have in common.
#[derive(Default, PartialEq, Eq)]
pub struct CommandOrigin {
    /// What a plugin's manifest calls the command, if the root is one file.
    name: Option<String>,
    pub plugin: Option<Arc<Plugin>>,
}

/// `git/sync` for `git/sync.md` in a commands folder.
fn command_name(root: &Root<CommandOrigin>, file: &Path) -> String {
    let name = match (file.strip_prefix(&root.path), &root.origin.name) {
        (Ok(below), _) if !below.as_os_str().is_empty() => {
            below.with_extension("").text().into_owned()
        }
        (_, Some(name)) => name.clone(),
        (_, None) => file.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    };
    one_line(&name, MAX_NAME_BYTES)
}

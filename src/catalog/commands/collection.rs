//! Parsing the files of commands, and gathering them into a snapshot.

use std::path::Path;
use std::sync::Arc;

use super::command::{Command, Commands};
use crate::catalog::boundary::is_markdown;
use crate::catalog::discovery::commands::CommandOrigin;
use crate::catalog::discovery::{self, Layout};
use crate::catalog::frontmatter::Page;
use crate::catalog::tree::{Format, Root, Source, Tree};
use crate::error::Diagnostic;

/// What one file in a commands folder says.
#[derive(Default)]
pub struct CommandFile {
    command: Option<Arc<Command>>,
    diagnostics: Vec<Diagnostic>,
}

impl Format for CommandFile {
    type Origin = CommandOrigin;

    fn roots(layout: &Layout) -> Vec<Root<CommandOrigin>> {
        discovery::commands::roots(layout)
    }

    fn is_document(name: &str) -> bool {
        is_markdown(Path::new(name))
    }

    fn parse(Source { root, file, text, .. }: Source<'_, CommandOrigin>) -> Self {
        let origin = &root.origin;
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
                name: origin.command_name(file),
                description: page.description(),
                argument_hint: page.argument_hint(),
                plugin: origin.plugin.clone(),
                file: file.to_owned(),
            }));
        }
        Self { command, diagnostics: page.diagnostics }
    }

    fn diagnostics(&mut self) -> &mut Vec<Diagnostic> {
        &mut self.diagnostics
    }
}

impl Commands {
    pub(in crate::catalog) fn new(tree: &Tree<CommandFile>, layout: &Arc<Layout>) -> Self {
        let (mut all, mut diagnostics) = (Vec::new(), Vec::new());
        tree.walk(|_, path, folder| {
            for file in folder.readable_documents(path, &mut diagnostics) {
                diagnostics.extend_from_slice(&file.diagnostics);
                all.extend(file.command.clone());
            }
        });
        let listing_version = all.iter().fold(0, |version, command| command.added_to(version));
        Self { layout: Arc::clone(layout), all, diagnostics, listing_version }
    }
}

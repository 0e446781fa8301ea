//! Finishing an edit: writing the files and naming them, or showing a diff for `--dry-run`.

use std::path::Path;

use clap::Args;
use diffy::DiffOptions;

use super::console::Colour;
use super::context::Context;
use super::error::Outcome;
use crate::error::Diagnostic;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::edit::{EditTransaction, FileChange};
use crate::util::redact;

#[derive(Args)]
pub struct DryRunArgs {
    /// Show the changes as a diff, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl DryRunArgs {
    /// Prints `warnings`, and then writes the changes or shows them.
    pub fn finish(
        &self,
        edit: &EditTransaction<'_>,
        warnings: &[Diagnostic],
        context: &Context,
    ) -> Outcome {
        for warning in warnings {
            context.console.warn(edit.project().with_relative_path(warning));
        }
        if edit.changes().is_empty() {
            return Ok(context.console.say("Nothing to change.")?);
        }
        if !self.dry_run {
            return commit(edit, context);
        }
        edit.check_targets()?;
        for change in edit.changes() {
            context.console.say(diff(change, edit.project()).trim_end_matches('\n'))?;
        }
        Ok(())
    }
}

/// Writes the files and names each one.
pub fn commit(edit: &EditTransaction<'_>, context: &Context) -> Outcome {
    edit.commit()?;
    for FileChange { path, before, after, .. } in edit.changes() {
        let verb = match (before, after) {
            (_, None) => "removed",
            (None, _) => "created",
            _ => "updated",
        };
        context.console.label(Colour::Green, verb, edit.project().relative(path).text())?;
    }
    Ok(())
}

fn diff(change: &FileChange, project: &Project) -> String {
    let side = |text: &Option<String>| match text {
        Some(text) => (project.relative(&change.path), text.replace("\r\n", "\n")),
        None => (Path::new("/dev/null"), String::new()),
    };
    let ((old_path, old), (new_path, new)) = (side(&change.before), side(&change.after));
    let diff = DiffOptions::new()
        .set_original_filename(old_path.text().into_owned())
        .set_modified_filename(new_path.text().into_owned())
        .create_patch(&old, &new)
        .to_string();
    redact::text(&diff).into_owned()
}

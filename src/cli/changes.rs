//! Ending an edit: writing it and saying so, or showing it as a diff.

use std::path::Path;

use clap::Args;
use diffy::DiffOptions;

use super::console::Colour;
use super::{Context, Outcome};
use crate::error::Diagnostic;
use crate::settings::Project;
use crate::settings::edit::{Change, Edit};
use crate::util::redact;

#[derive(Args)]
pub struct Writing {
    /// Show the changes as a diff, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl Writing {
    pub fn finish(&self, edit: &Edit<'_>, warnings: &[Diagnostic], context: &Context) -> Outcome {
        for warning in warnings {
            context.console.warn(edit.project().shorten(warning));
        }
        if edit.changes().is_empty() {
            return Ok(context.console.say("Nothing to change.")?);
        }
        if !self.dry_run {
            return commit(edit, context);
        }
        for change in edit.changes() {
            context.console.say(diff(change, edit.project()).trim_end_matches('\n'))?;
        }
        Ok(())
    }
}

/// Writes the files and names each one.
pub fn commit(edit: &Edit<'_>, context: &Context) -> Outcome {
    edit.commit()?;
    for Change { path, before, after, .. } in edit.changes() {
        let verb = match (before, after) {
            (_, None) => "removed",
            (None, _) => "created",
            _ => "updated",
        };
        context.console.label(Colour::Green, verb, edit.project().relative(path).display())?;
    }
    Ok(())
}

fn diff(change: &Change, project: &Project) -> String {
    let side = |text: &Option<String>| match text {
        Some(text) => (project.relative(&change.path), text.replace("\r\n", "\n")),
        None => (Path::new("/dev/null"), String::new()),
    };
    let ((old_path, old), (new_path, new)) = (side(&change.before), side(&change.after));
    let diff = DiffOptions::new()
        .set_original_filename(old_path.display().to_string())
        .set_modified_filename(new_path.display().to_string())
        .create_patch(&old, &new)
        .to_string();
    redact::text(&diff).into_owned()
}

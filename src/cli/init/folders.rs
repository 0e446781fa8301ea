//! Adding the repository's folders of skills and agents to the team file.

use std::rc::Rc;

use glob::Pattern;
use serde_json::Value;

use crate::catalog::{Catalog, repository};
use crate::cli::console::{Colour, Console};
use crate::cli::unserved::{Cause, Group, Served};
use crate::document;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::edit::EditTransaction;
use crate::settings::edit::set::set;
use crate::settings::{Layer, Settings};
use crate::util::text;

/// What became of the folders that weren't served.
pub struct Folders {
    added: Vec<Group>,
    left_out: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// What is served once the edit is written.
    pub served: Served,
}

pub fn add(edit: &mut EditTransaction<'_>) -> Result<Folders, Diagnostic> {
    let repository = repository::walk(edit.project().require_root()?);
    let mut served = read_served(edit)?;
    let mut added = Vec::new();
    let mut warnings = Vec::new();
    for group in served.missing(&repository.files) {
        if group.cause != Cause::NotNamed {
            continue;
        }
        let mut entries = team_entries(&edit.settings()?, &group.key());
        let entry = Value::from(entry_for(&group, &served));
        if !entries.contains(&entry) {
            entries.push(entry);
            warnings.extend(set(edit, Layer::Team, &group.key(), &entries.into())?);
            added.push(group);
        }
    }
    warnings.dedup();
    if !added.is_empty() {
        served = read_served(edit)?;
    }
    let mut left_out: Vec<_> =
        served.missing(&repository.files).iter().map(Group::with_count).collect();
    left_out.extend(repository.diagnostics.iter().map(|it| edit.project().with_relative_path(it)));
    Ok(Folders { added, left_out, warnings, served })
}

impl Folders {
    pub fn print(&self, is_dry_run: bool, console: &Console) -> std::io::Result<()> {
        for group in &self.added {
            let (folder, key) = (group.folder.text(), group.key().join("."));
            let line = format!("{folder} ({}) to `{key}`", group.count());
            let verb = if is_dry_run { "would add" } else { "added" };
            console.label(Colour::Green, verb, text::escape_controls(&line))?;
        }
        for diagnostic in &self.left_out {
            console.label(
                Colour::Cyan,
                "left out",
                text::escape_controls(&diagnostic.to_string()),
            )?;
        }
        Ok(())
    }
}

/// What an IDE would be served with the changes so far. Its entry has no `--skills`.
fn read_served(edit: &EditTransaction<'_>) -> Result<Served, Diagnostic> {
    let project = Rc::new(Project { skills: Vec::new(), ..edit.project().clone() });
    let settings = Rc::new(edit.settings()?);
    let catalog = Catalog::new(Rc::clone(&project), Rc::clone(&settings), Moment::now);
    Ok(Served::read(&catalog, &project, &settings))
}

/// The list at `key` as the team wrote it, in whichever of its two files.
fn team_entries(settings: &Settings, key: &[&str]) -> Vec<Value> {
    for source in settings.sources.iter().rev().filter(|source| source.layer == Layer::Team) {
        if let Some(Value::Array(entries)) = document::lookup(&source.document.to_value(), key) {
            return entries.clone();
        }
    }
    Vec::new()
}

/// How the settings name the group's folder.
fn entry_for(group: &Group, served: &Served) -> String {
    let mut entry = Pattern::escape(&group.folder.text());
    // A plain path could take a name from what is served today. What a glob matches never does.
    if group.names.iter().any(|name| served.has_name(name))
        && !entry.contains('[')
        && let Some(last) = entry.pop()
    {
        entry.extend(['[', last, ']']);
    }
    entry
}

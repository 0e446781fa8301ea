//! Moving settings from their older files to the current ones.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use super::editable_file::EditableFile;
use super::sync::add_missing;
use super::transaction::EditTransaction;
use super::yaml_editor::Comments;
use super::{flat, gitignore, secrets};
use crate::document;
use crate::error::Diagnostic;
use crate::settings::layers::{DEVELOPER_FILE, Layer, OLD_DEVELOPER_FILE, TEAM_FILE};
use crate::settings::load::Settings;

/// The sections that belong in the team file, and so move there from the developer's.
const TEAM_SECTIONS: [&str; 5] = ["project", "quality", "memory", "review_routing", "roles"];

/// Merges the developer's older files into the current one, and moves the team's sections out.
/// Returns warnings about the keys that stay with the developer.
pub fn migrate(edit: &mut EditTransaction<'_>) -> Result<Vec<Diagnostic>, Diagnostic> {
    let [current, old, flat] =
        [DEVELOPER_FILE, OLD_DEVELOPER_FILE, flat::FILE].map(|file| edit.path(file));
    let sources: Vec<&PathBuf> =
        [&current, &old, &flat].into_iter().filter(|path| path.is_file()).collect();
    let before = edit.settings()?;
    let mut developer = merge_files(edit, &current, &sources)?;
    let merged = developer.contents();
    let mut team = edit.open(&edit.path(TEAM_FILE))?;
    let mut migration = TeamMigration {
        settings: &before,
        developer: &mut developer,
        team: &mut team,
        warnings: Vec::new(),
    };
    for section in TEAM_SECTIONS {
        migration.move_to_team(&[section])?;
    }
    let warnings = migration.warnings;

    let on_disk = edit.open(&current)?;
    let is_new_secret = |(path, value): &(Vec<&str>, &Value)| {
        on_disk.get(path) != Some(*value) && secrets::is_possible(path, value)
    };
    if document::leaves(developer.value()).iter().any(is_new_secret) {
        secrets::check_untracked(&current)?;
    }

    // In this order, a crash between two files leaves a key in both and never in neither.
    gitignore::update(edit)?;
    let obsolete: Vec<&PathBuf> =
        sources.iter().copied().filter(|path| **path != current).collect();
    if !obsolete.is_empty() || developer.contents() != merged {
        for source in sources.iter().rev() {
            edit.copy(source, &backup_path(edit))?;
        }
    }
    edit.save(&team)?;
    // The new file gets the mode of the one that it replaces.
    if let Some(&first) = sources.first()
        && *first != current
    {
        edit.copy(first, &current)?;
    }
    edit.save(&developer)?;
    for path in obsolete {
        edit.delete(path)?;
    }
    check_nothing_changed(&before, &edit.settings()?, &flat)?;
    Ok(warnings)
}

/// One file with the settings of all `sources`, of which the earlier ones win.
fn merge_files(
    edit: &EditTransaction<'_>,
    path: &Path,
    sources: &[&PathBuf],
) -> Result<EditableFile, Diagnostic> {
    let mut merged = EditableFile::parse(path, "")?;
    for source in sources {
        let file = if source.ends_with(flat::FILE) {
            flat::convert(source, &edit.read(source)?.unwrap_or_default())?
        } else {
            edit.open(source)?
        };
        if merged.contents().is_empty() {
            merged = EditableFile::parse(path, &file.contents())?;
        } else {
            add_missing(&mut merged, &file, &[])?;
        }
    }
    Ok(merged)
}

/// Moves keys from the developer's file to the team's.
struct TeamMigration<'a> {
    settings: &'a Settings,
    developer: &'a mut EditableFile,
    team: &'a mut EditableFile,
    /// One for each key that has to stay in the developer's file.
    warnings: Vec<Diagnostic>,
}

impl TeamMigration<'_> {
    /// Moves what it can of `path`. A value that the team has decided otherwise, or has locked,
    /// stays: moving it would change the settings of everyone else. So does what may be a secret.
    fn move_to_team(&mut self, path: &[&str]) -> Result<(), Diagnostic> {
        let Some(value) = self.developer.get(path) else { return Ok(()) };
        let is_locked = self.settings.conflicting_lock(Layer::Developer, path).is_some();
        let is_secret = secrets::is_possible(path, value);
        if !is_locked && !is_secret && self.team.can_add(path) {
            let mut team = self.team.clone();
            let comments = team.copy(self.developer, path, path, None)?;
            if !secrets::is_in_new_comment(&self.team.contents(), &team.contents()) {
                *self.team = team;
                return self.developer.remove_with_empty_parents(path, comments);
            }
        }
        if self.team.get(path) == Some(value) {
            return self.developer.remove_with_empty_parents(path, Comments::Keep);
        }
        let keys: Vec<String> = self.developer.keys(path).into_iter().map(str::to_owned).collect();
        if keys.is_empty() && !value.is_null() {
            let (cause, fix) = if is_locked {
                ("locks it", "remove it if it is stale")
            } else if self.team.can_add(path) {
                ("is committed and it may hold a secret", "move it by hand if it holds none")
            } else {
                ("has another value", "remove it if it is stale")
            };
            let message = format!("`{}` stays here, since {TEAM_FILE} {cause}", path.join("."));
            self.warnings.push(Diagnostic::new(self.developer.path(), message, fix));
        }
        for key in &keys {
            self.move_to_team(&[path, &[key]].concat())?;
        }
        Ok(())
    }
}

fn backup_path(edit: &EditTransaction<'_>) -> PathBuf {
    let time = Timestamp::from_millisecond(edit.now().unix_ms).unwrap_or_default();
    let name = format!("{}{}", gitignore::BACKUP_PREFIX, time.strftime("%Y%m%dT%H%M%SZ"));
    let mut path = edit.path(&name);
    for number in 2.. {
        if matches!(edit.read(&path), Ok(None)) {
            break;
        }
        path = edit.path(format!("{name}.{number}"));
    }
    path
}

/// Fails if the migration changes any merged value. The flat file's values are the one difference
/// allowed: nothing read them before.
fn check_nothing_changed(
    before: &Settings,
    after: &Settings,
    flat: &Path,
) -> Result<(), Diagnostic> {
    let mut leaves = document::leaves(&before.values);
    leaves.extend(document::leaves(&after.values));
    for (path, _) in leaves {
        let may_come_from_flat_file = flat.is_file()
            && before.origin(&path).is_none_or(|(source, _)| source.layer < Layer::Developer);
        let old = document::lookup(&before.values, &path).unwrap_or(&Value::Null);
        let new = document::lookup(&after.values, &path).unwrap_or(&Value::Null);
        if old != new && !may_come_from_flat_file {
            let message = format!("migrating would change `{}`", path.join("."));
            return Err(before.diagnostic_at(&path, message, "keep it in one developer file only"));
        }
    }
    Ok(())
}

//! Moving settings from their older files to the current ones.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use super::set::lock_against;
use super::sync::add_missing;
use super::{Comments, Draft, Edit, flat, gitignore};
use crate::document;
use crate::error::Diagnostic;
use crate::settings::layers::{DEVELOPER_FILE, OLD_DEVELOPER_FILE, TEAM_FILE};
use crate::settings::{Layer, Settings};
use crate::util::redact;

const TEAM_SECTIONS: [&str; 5] = ["project", "quality", "memory", "review_routing", "roles"];

/// Returns warnings about the keys that stay with the developer, or perhaps should.
pub fn migrate(edit: &mut Edit<'_>) -> Result<Vec<Diagnostic>, Diagnostic> {
    let [current, old, flat] =
        [DEVELOPER_FILE, OLD_DEVELOPER_FILE, flat::FILE].map(|file| edit.path(file));
    let sources: Vec<&PathBuf> =
        [&current, &old, &flat].into_iter().filter(|path| path.is_file()).collect();
    let before = edit.settings()?;
    let mut developer = gather(edit, &current, &sources)?;
    let gathered = developer.contents();
    let mut team = edit.open(&edit.path(TEAM_FILE))?;
    let mut mover =
        Mover { settings: &before, developer: &mut developer, team: &mut team, kept: Vec::new() };
    TEAM_SECTIONS.iter().try_for_each(|section| mover.hand_over(&[section]))?;
    let mut warnings = mover.kept;
    warnings.extend(moved_secrets(&team, &edit.open(team.path())?));

    // In this order, a crash between two files leaves a key in both and never in neither.
    gitignore::update(edit)?;
    let retired: Vec<&PathBuf> = sources.iter().copied().filter(|path| **path != current).collect();
    if !retired.is_empty() || developer.contents() != gathered {
        sources.iter().rev().try_for_each(|source| edit.copy(source, &backup_path(edit)))?;
    }
    edit.save(&team)?;
    if let Some(first) = sources.first().filter(|first| ***first != current) {
        edit.copy(first, &current)?;
    }
    edit.save(&developer)?;
    retired.iter().try_for_each(|path| edit.delete(path))?;
    check_nothing_changed(&before, &edit.settings()?, &flat).map(|()| warnings)
}

/// One file with the settings of all `sources`, of which the earlier ones win.
fn gather(edit: &Edit<'_>, path: &Path, sources: &[&PathBuf]) -> Result<Draft, Diagnostic> {
    let mut gathered = Draft::parse(path, "")?;
    for source in sources {
        let draft = if source.ends_with(flat::FILE) {
            flat::convert(source, &edit.read(source)?.unwrap_or_default())?
        } else {
            edit.open(source)?
        };
        if gathered.contents().is_empty() {
            gathered = Draft::parse(path, &draft.contents())?;
        } else {
            add_missing(&mut gathered, &draft, &[])?;
        }
    }
    Ok(gathered)
}

struct Mover<'a> {
    settings: &'a Settings,
    developer: &'a mut Draft,
    team: &'a mut Draft,
    kept: Vec<Diagnostic>,
}

impl Mover<'_> {
    /// Moves what it can of `path`. A value that the team has decided otherwise, or has locked,
    /// stays: moving it would change the settings of everyone else.
    fn hand_over(&mut self, path: &[&str]) -> Result<(), Diagnostic> {
        let Some(value) = self.developer.get(path) else { return Ok(()) };
        let is_locked = lock_against(self.settings, Layer::Developer, path).is_some();
        if !is_locked && self.team.has_room_for(path) {
            let comments = self.team.copy(self.developer, path, path, None)?;
            return self.developer.prune(path, comments);
        }
        if self.team.get(path) == Some(value) {
            return self.developer.prune(path, Comments::Stay);
        }
        let keys: Vec<String> = self.developer.keys(path).into_iter().map(str::to_owned).collect();
        if keys.is_empty() && !value.is_null() {
            let cause = if is_locked { "locks it" } else { "has another value" };
            let message = format!("`{}` stays here, since {TEAM_FILE} {cause}", path.join("."));
            self.kept.push(Diagnostic::new(
                self.developer.path(),
                message,
                "remove it if it is stale",
            ));
        }
        keys.iter().try_for_each(|key| self.hand_over(&[path, &[key]].concat()))
    }
}

/// The team file is committed, which the files that these values come from were not.
fn moved_secrets(team: &Draft, before: &Draft) -> Vec<Diagnostic> {
    let is_secret = |(path, value): &(Vec<&str>, &Value)| {
        let mut redacted = (*value).clone();
        redact::under_key(&path.join("."), &mut redacted);
        redacted != **value && before.get(path).is_none()
    };
    let warning = |(path, _): (Vec<&str>, _)| {
        let message = format!("`{}` has moved here, and looks like a secret", path.join("."));
        Diagnostic::new(team.path(), message, "move it to the local file before you commit")
    };
    document::leaves(team.value()).into_iter().filter(is_secret).map(warning).collect()
}

fn backup_path(edit: &Edit<'_>) -> PathBuf {
    let time = Timestamp::from_millisecond(edit.now.unix_ms).unwrap_or_default();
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

/// The flat file's values are the one difference allowed: nothing read them before.
fn check_nothing_changed(
    before: &Settings,
    after: &Settings,
    flat: &Path,
) -> Result<(), Diagnostic> {
    let is_from_flat_file = |path: &[&str]| {
        flat.is_file()
            && before.origin(path).is_none_or(|(source, _)| source.layer < Layer::Developer)
    };
    let given = |settings: &Settings, path: &[&str]| {
        document::lookup(&settings.view, path).filter(|value| !value.is_null()).cloned()
    };
    let leaves = document::leaves(&before.view).into_iter().chain(document::leaves(&after.view));
    for (path, _) in leaves.filter(|(path, _)| !is_from_flat_file(path)) {
        if given(before, &path) != given(after, &path) {
            let message = format!("migrating would change `{}`", path.join("."));
            return Err(before.problem(&path, message, "keep it in one developer file only"));
        }
    }
    Ok(())
}

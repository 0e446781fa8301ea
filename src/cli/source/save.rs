//! Reading and writing the team file and the lock together.
//!
//! No lock is held while Git runs or a person reads. A change is instead refused if another command
//! has changed the same source in the meantime.

use std::path::Path;

use serde_json::json;

use crate::cli::console::Colour;
use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::error::Diagnostic;
use crate::git::sparse;
use crate::platform::clock::Moment;
use crate::platform::fs;
use crate::platform::signals::Signals;
use crate::project::Project;
use crate::settings::edit::{self, Comments, EditTransaction};
use crate::settings::layers::TEAM_FILE;
use crate::settings::policy::SourceSpec;
use crate::settings::{Layer, Settings};
use crate::sources::folder::Files;
use crate::sources::lock::MAX_LOCK_BYTES;
use crate::sources::store::Store;
use crate::sources::{LOCK_FILE, Lock, LockedSource};

/// The settings and the lock, as they were at one moment.
pub struct Snapshot {
    pub settings: Settings,
    pub lock: Lock,
}

/// What one source becomes.
pub struct Change<'a> {
    pub name: &'a str,
    /// `None` removes the source.
    pub pinned: Option<(&'a SourceSpec, &'a LockedSource, &'a Files)>,
}

impl Snapshot {
    pub fn read(project: &Project, context: &Context) -> Result<Self, Error> {
        // Another command can't be between its two files while this is held.
        let _edit = EditTransaction::begin(project, Moment::now())?;
        let lock = Lock::read(project.require_root()?);
        let lock = lock.map_err(|diagnostic| project.with_relative_path(&diagnostic))?;
        Ok(Self { settings: context.settings(project)?, lock })
    }

    pub fn spec(&self, name: &str) -> Option<&SourceSpec> {
        self.settings.policy.skillgate.sources.get(name)
    }

    /// Fails if a file other than the team's has a say in the source, since the lock is the team's.
    pub fn check_is_the_teams(&self, name: &str) -> Result<(), Diagnostic> {
        let key = ["skillgate", "sources", name];
        for source in self.settings.sources.iter().filter(|source| !source.is_team_file()) {
            if crate::document::lookup(&source.values, &key).is_some() {
                let message = format!("sets the source `{name}`, but {LOCK_FILE} is for the team");
                let diagnostic =
                    Diagnostic::new(&source.path, message, format!("move it to {TEAM_FILE}"));
                return Err(diagnostic.at(source.document.line_of(&key)));
            }
        }
        Ok(())
    }
}

/// Syncs the files, and then writes the lock and the team file.
pub fn save(
    changes: &[Change<'_>],
    before: &Snapshot,
    project: &Project,
    context: &Context,
) -> Outcome {
    let root = project.require_root()?;
    let mut edit = EditTransaction::begin(project, Moment::now())?;
    let now = Snapshot { settings: edit.settings()?, lock: Lock::read(root)? };
    sparse::require_checked_out(&root.join(LOCK_FILE))?;
    let mut lock = now.lock.clone();
    let mut team = edit.open(&edit.layer_file(Layer::Team))?;
    for Change { name, pinned } in changes {
        if now.spec(name) != before.spec(name)
            || now.lock.sources.get(*name) != before.lock.sources.get(*name)
        {
            let message =
                format!("the source `{name}` was changed meanwhile; run the command again");
            return Err(Error::failed(message));
        }
        let key = ["skillgate", "sources", name];
        if let Some((spec, locked, _)) = pinned {
            team.set(&key, &json!(spec))?;
            lock.sources.insert((*name).to_owned(), (*locked).clone());
        } else {
            if team.get(&key).is_some() {
                team.remove_with_empty_parents(&key, Comments::Keep)?;
            }
            lock.sources.remove(*name);
        }
    }
    edit.save(&team)?;
    edit.check_settings()?;
    edit.check_targets()?;
    let lock_path = root.join(LOCK_FILE);
    check_lock(&lock, root, &lock_path)?;

    let store = Store::new(project, &context.environment);
    let tell = teller(context);
    let pinned = || changes.iter().filter_map(|change| Some((change.name, change.pinned?)));
    for Change { name, .. } in changes {
        store.record(name);
    }
    for (name, (_, locked, _)) in pinned() {
        store.check_room(name, locked)?;
    }
    for (name, (_, locked, files)) in pinned() {
        store.install(name, locked, files, &tell)?;
        if let Err(diagnostic) = store.add_to_cache(locked, files, &tell) {
            context.console.warn(diagnostic);
        }
    }
    remove_abandoned(root);
    // From here on, Ctrl-C and SIGTERM can't come between the two files.
    let _signals = Signals::install()?;
    write_lock(&lock, &now.lock, &lock_path)?;
    if let Err(diagnostic) = edit.commit() {
        write_lock(&now.lock, &lock, &lock_path)?;
        return Err(diagnostic.into());
    }
    let mut outcome = Ok(());
    for Change { name, pinned } in changes {
        outcome = outcome.and(store.tidy(name, &tell));
        let earlier = now.lock.sources.get(*name).map(LockedSource::revision);
        match pinned {
            Some((_, locked, _)) if earlier == Some(locked.revision()) => {}
            Some(_) => outcome = outcome.and(store.share(name, &tell)),
            // Another worktree may still pin the source.
            None => store.tell_of_own_files(name, &tell),
        }
    }
    if !edit.changes().is_empty() {
        context.console.label(Colour::Green, "wrote", TEAM_FILE)?;
    }
    if lock != now.lock {
        context.console.label(Colour::Green, "wrote", LOCK_FILE)?;
    }
    Ok(outcome?)
}

/// Prints what becomes of a person's own files. A closed output doesn't stop the work.
pub fn teller(context: &Context) -> impl Fn(&str, &str) {
    |label, line| drop(context.console.label(Colour::Yellow, label, line))
}

/// Removes what a killed command left beside the two files, even if neither has to be written.
pub fn remove_abandoned(root: &Path) {
    fs::remove_abandoned(&root.join(LOCK_FILE));
    fs::remove_abandoned(&root.join(TEAM_FILE));
}

/// Fails unless `lock` can be written, and then be read again.
fn check_lock(lock: &Lock, root: &Path, path: &Path) -> Result<(), Diagnostic> {
    let text = lock.to_text();
    if text.len() as u64 > MAX_LOCK_BYTES {
        return Err(Diagnostic::new(path, "would pass its limit of 8 MiB", "use --include"));
    }
    Lock::parse(path, &text)?;
    edit::check_within(root, path)
}

fn write_lock(lock: &Lock, current: &Lock, path: &Path) -> Result<(), Diagnostic> {
    if lock == current {
        return Ok(());
    }
    fs::replace_keeping_mode(path, lock.to_text().as_bytes())
        .map_err(|error| Diagnostic::unwritable(path, &error))
}

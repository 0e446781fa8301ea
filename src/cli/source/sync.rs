//! `skillgate source sync`.

use super::save::{self, Snapshot};
use super::{fetch, list, show};
use crate::cli::console::Colour;
use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::platform::clock::Moment;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::edit::EditTransaction;
use crate::sources::folder::Written;
use crate::sources::store::Store;
use crate::sources::url::Url;
use crate::sources::{PinnedSource, Pins, folder};
use crate::util::text;

pub fn run(project: &Project, context: &Context) -> Outcome {
    let Snapshot { settings, lock } = Snapshot::read(project, context)?;
    let pins = Pins::of_lock(lock, project, &settings);
    for diagnostic in &pins.diagnostics {
        context.console.error(project.with_relative_path(diagnostic));
    }
    if !pins.diagnostics.is_empty() {
        return Err(Error::Reported);
    }
    let store = Store::new(project, &context.environment);
    let mut outcome = Ok(());
    let mut lines = Vec::new();
    for source in &pins.sources {
        // One source that can't be reached doesn't keep the others from being synced.
        match sync(source, &store, context) {
            Ok(line) => lines.push(line),
            Err(Error::Failed(message)) => {
                context.console.error(message);
                outcome = Err(Error::Reported);
            }
            Err(error) => return Err(error),
        }
    }
    for (label, line) in lines {
        // A closed output must not turn a failure into success.
        let _ = context.console.label(Colour::Green, label, line);
    }
    tidy(&store, project, context)?;
    for source in pins.sources.iter().filter(|source| source.folder.is_none()) {
        store.share(&source.name, &save::teller(context))?;
    }
    if pins.sources.is_empty() {
        context.console.say(list::NO_SOURCES)?;
    }
    outcome
}

/// Finishes what a pull, a switch of branches or an interrupted command has left to do.
fn tidy(store: &Store<'_>, project: &Project, context: &Context) -> Outcome {
    // No other command can be between writing a folder and pinning it while this is held.
    let _edit = EditTransaction::begin(project, Moment::now())?;
    save::remove_abandoned(project.require_root()?);
    for name in store.names() {
        store.record(&name);
        store.tidy(&name, &save::teller(context))?;
    }
    Ok(())
}

/// Makes the source's folder what the lock says, and returns a label and a text that say so.
fn sync(
    source: &PinnedSource,
    store: &Store<'_>,
    context: &Context,
) -> Result<(&'static str, String), Error> {
    let PinnedSource { name, locked, .. } = source;
    let mut lines =
        vec![format!("{name} at {}, {}", show::short(&locked.commit), show::contents(locked))];
    if let Some(synced) = &source.folder {
        let differences = folder::differences(synced, locked);
        for (file, how) in &differences {
            lines.push(format!("  {how}: {}", text::escape_controls(&file.path)));
        }
        let foreign = Written::of(locked).foreign(synced).unwrap_or_default();
        for own in foreign.iter().filter(|own| !own.is_edit) {
            let path = own.path.text();
            lines.push(format!("  not in the lock, and left: {}", text::escape_controls(&path)));
        }
        if differences.is_empty() {
            return Ok(("up to date", lines.join("\n")));
        }
    }
    let tell = save::teller(context);
    let mut files = store.read(name, locked);
    if !files.has_all(locked) {
        let url = Url::parse(&locked.url).map_err(Error::failed)?;
        files = fetch::pinned_files(&url, locked, context)
            .map_err(|error| fetch::failure(name, &url, &error))?;
        if let Err(diagnostic) = store.add_to_cache(locked, &files, &tell) {
            context.console.warn(diagnostic);
        }
    }
    store.install(name, locked, &files, &tell)?;
    Ok((if source.folder.is_some() { "repaired" } else { "synced" }, lines.join("\n")))
}

//! `skillgate source sync`.

use super::save::Snapshot;
use super::{fetch, list, show};
use crate::cli::console::Colour;
use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::platform::path::PathExt;
use crate::settings::Project;
use crate::sources::store::{SPARE_REVISIONS, Store};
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
    if pins.sources.is_empty() {
        return Ok(context.console.say(list::NO_SOURCES)?);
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
    outcome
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
        if differences.is_empty() {
            return Ok(("up to date", lines.concat()));
        }
        for (path, how) in differences {
            lines.push(format!("  {how}: {}", text::escape_controls(&path.text())));
        }
    }
    let mut files = store.read(name, locked);
    if !files.has_all(locked) {
        let url = Url::parse(&locked.url).map_err(Error::failed)?;
        files = fetch::pinned_files(&url, locked, context)
            .map_err(|error| fetch::failure(name, &url, &error))?;
        if let Err(diagnostic) = store.add_to_cache(locked, &files) {
            context.console.warn(diagnostic);
        }
    }
    store.install(name, locked, &files)?;
    if let Err(diagnostic) = store.prune(name, SPARE_REVISIONS) {
        context.console.warn(diagnostic);
    }
    Ok((if source.folder.is_some() { "repaired" } else { "synced" }, lines.join("\n")))
}

//! Adding the sources that the lock pins to a layout.

use std::rc::Rc;

use super::draft::Draft;
use super::layout::{Owner, Plugin, Precedence, UnsyncedSource};
use super::wanted::Content;
use crate::catalog::pins::{Coverage, SyncedSource};
use crate::error::Diagnostic;
use crate::settings::{Project, Settings};
use crate::sources::{LOCK_FILE, PinnedSource, Pins, place};

pub fn add(draft: &mut Draft, project: &Project, settings: &Settings) {
    let Some(root) = &project.root else { return };
    let has_lock = draft.look_at(&root.join(LOCK_FILE));
    if has_lock || !settings.policy.skillgate.sources.is_empty() {
        let Pins { sources, diagnostics } = Pins::find(project, settings);
        for diagnostic in diagnostics {
            draft.layout.source_diagnostics.push(diagnostic.clone());
            draft.report_for_all(diagnostic);
        }
        for source in sources {
            let not_synced = source.not_synced(root);
            add_source(draft, source, not_synced);
        }
    }
    report_uncovered_folders(draft);
}

fn add_source(draft: &mut Draft, source: PinnedSource, not_synced: Diagnostic) {
    let PinnedSource { name, locked, candidates, .. } = source;
    // Each is stamped before it is tried, so that no sync falls in between.
    let synced = candidates.into_iter().find(|it| draft.look_at(it) && place::is_real_folder(it));
    let Some(folder) = synced else {
        if !locked.agents.is_empty() {
            draft.report(Content::Agents, not_synced.clone());
        }
        draft.report(Content::Skills, not_synced.clone());
        draft.layout.source_diagnostics.push(not_synced.clone());
        let slugs = locked.skills.into_keys().collect();
        return draft.layout.unsynced.push(UnsyncedSource { name, slugs, warning: not_synced });
    };
    let layout = &mut draft.layout;
    let plugin = Rc::new(Plugin { name: name.clone(), root: folder.clone() });
    let source = Rc::new(SyncedSource { name, folder: folder.clone(), locked });
    layout.boundary.pins.sources.push(Rc::clone(&source));
    layout.add_folder(folder.clone(), folder, Owner::Source(source, plugin), Precedence::Pinned);
}

/// Reports each skills folder that was named among the synced files, and gives nothing.
fn report_uncovered_folders(draft: &mut Draft) {
    let layout = &mut draft.layout;
    for folder in &layout.folders {
        if layout.boundary.pins.coverage(&folder.resolved) == Coverage::Uncovered {
            let message = format!("isn't served, as {LOCK_FILE} says what is served from there");
            let fix = "take it out of the paths of skills";
            layout.diagnostics.push(Diagnostic::new(&folder.path, message, fix));
        }
    }
}

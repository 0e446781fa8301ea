//! As much of the layout as can be found without keeping a handshake waiting.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::Value;

use super::finder::Finder;
use super::layout::Layout;
use super::primary;
use crate::git::sparse::Sparse;
use crate::platform::clock::Moment;
use crate::platform::stamp::Stamp;
use crate::project::Project;
use crate::settings::Settings;

/// Enough for a project with a few plugins or a small glob. A count, unlike a time limit, gives
/// the same answer each time.
const MAX_STEPS: usize = 25;

pub struct QuickLayout {
    pub layout: Layout,
    /// Whether the search came to its end. It stops at the first place that holds agents.
    pub is_complete: bool,
}

/// A result, and all that it was made from.
struct Found {
    quick: Rc<QuickLayout>,
    primary: Layout,
    layers: Vec<Value>,
    stamps: Vec<(PathBuf, Option<Stamp>)>,
}

thread_local! {
    /// Every check for changed tools asks again, and a search parses the whole lock.
    static LAST: RefCell<Option<Found>> = const { RefCell::new(None) };
}

impl QuickLayout {
    pub fn find(project: &Project, settings: &Settings) -> Rc<Self> {
        // The user's own folders hold only skills.
        let project = Project { home: None, ..project.clone() };
        let primary = primary::find(&project, settings);
        let layers = || settings.sources.iter().map(|source| &source.values);
        if let Some(last) = LAST.take()
            && last.primary == primary
            && last.layers.iter().eq(layers())
            && last.stamps.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
        {
            let quick = Rc::clone(&last.quick);
            LAST.set(Some(last));
            return quick;
        }
        let mut finder = Finder::new(primary.clone(), &project, settings, Moment::now());
        if let Some(sparse) = project.root.as_deref().and_then(Sparse::containing) {
            finder.draft.look_at(&sparse.index_file());
        }
        let mut is_complete = false;
        for _ in 0..MAX_STEPS {
            is_complete = !finder.step(&project, settings);
            if is_complete || !finder.draft.layout.agents.is_empty() {
                break;
            }
        }
        let draft = finder.draft;
        let quick = Rc::new(Self { layout: draft.layout, is_complete });
        if draft.is_settled {
            let (layers, stamps) =
                (layers().cloned().collect(), draft.stamps.into_iter().collect());
            LAST.set(Some(Found { quick: Rc::clone(&quick), primary, layers, stamps }));
        }
        quick
    }
}

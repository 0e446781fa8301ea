//! As much of the layout as can be found without keeping a handshake waiting.

use super::finder::Finder;
use super::layout::Layout;
use super::primary;
use crate::platform::clock::Moment;
use crate::settings::{Project, Settings};

/// Enough for a project with a few plugins or a small glob. A count, unlike a time limit, gives
/// the same answer each time.
const MAX_STEPS: usize = 25;

pub struct QuickLayout {
    pub layout: Layout,
    /// Whether the search came to its end. It stops at the first place that holds agents.
    pub is_complete: bool,
}

impl QuickLayout {
    pub fn find(project: &Project, settings: &Settings) -> Self {
        // The user's own folders hold only skills.
        let project = Project { home: None, ..project.clone() };
        let primary = primary::find(&project, settings);
        // The time matters only for stamps, which aren't kept.
        let mut finder = Finder::new(primary, &project, settings, Moment::default());
        let mut is_complete = false;
        for _ in 0..MAX_STEPS {
            is_complete = !finder.step(&project, settings);
            if is_complete || !finder.draft.layout.agents.is_empty() {
                break;
            }
        }
        Self { layout: finder.draft.layout, is_complete }
    }
}

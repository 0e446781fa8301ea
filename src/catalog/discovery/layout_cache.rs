//! The layout as it was last found, which all three kinds of content share.

use std::rc::Rc;
use std::time::Duration;

use super::layout::Layout;
use crate::platform::clock::Moment;
use crate::settings::{Project, Settings};

pub struct LayoutCache {
    project: Rc<Project>,
    settings: Rc<Settings>,
    last: Option<FoundLayout>,
    have_settings_changed: bool,
}

pub struct FoundLayout {
    /// An unchanged layout keeps its address, which is how its users know that it is unchanged.
    pub layout: Rc<Layout>,
    pub found_at: Moment,
}

impl LayoutCache {
    pub fn new(project: Rc<Project>, settings: Rc<Settings>) -> Self {
        Self { project, settings, last: None, have_settings_changed: false }
    }

    pub fn use_settings(&mut self, settings: Rc<Settings>) {
        self.settings = settings;
        self.have_settings_changed = true;
    }

    /// The layout as it was at most `max_age` before `received`.
    pub fn get(&mut self, received: Moment, max_age: Duration, now: Moment) -> &FoundLayout {
        let have_settings_changed = std::mem::take(&mut self.have_settings_changed);
        let current = match self.last.take() {
            Some(last) if !have_settings_changed && received.since(last.found_at) <= max_age => {
                last
            }
            last => {
                let found = Layout::find(&self.project, &self.settings);
                let layout = match last {
                    Some(last) if *last.layout == found => last.layout,
                    _ => Rc::new(found),
                };
                FoundLayout { layout, found_at: now }
            }
        };
        self.last.insert(current)
    }
}

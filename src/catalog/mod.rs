//! A project's skills, commands, agents and pitfalls, kept current as their files change.
//! Knows nothing of JSON-RPC or clients.
//!
//! `discovery` says where to look. For each of these kinds, a `tree` remembers what is there
//! and a `tracker` turns its changes into a new snapshot. Callers get snapshots from a
//! [`CatalogView`], which never works for long: [`Catalog::work`] does the rest in slices.

pub mod agents;
mod boundary;
mod clients;
pub mod commands;
mod dependencies;
mod discovery;
mod documents;
mod entry;
pub mod frontmatter;
mod not_ready;
mod pins;
pub mod pitfalls;
pub mod placeholders;
mod presence;
pub mod repository;
mod search;
pub mod skills;
mod state;
#[cfg(test)]
mod tests;
mod tracker;
mod tree;
mod view;

use std::cell::RefCell;
use std::rc::Rc;

pub use self::boundary::{MAX_DOCUMENT_BYTES, ReadError, is_markdown};
pub use self::dependencies::is_dependency_folder;
pub use self::discovery::{Layout, Place, Plugin, Precedence};
pub use self::not_ready::NotReady;
pub use self::presence::Presence;
pub use self::search::{Hit, Ranked, count_strong};
use self::skills::Subsets;
use self::state::State;
pub use self::view::CatalogView;
use crate::platform::clock::{Clock, Moment, TimeSlice};
use crate::project::Project;
use crate::settings::Settings;

/// Reads nothing until it is first asked.
pub struct Catalog {
    state: RefCell<State>,
    subsets: RefCell<Subsets>,
    clock: Clock,
}

impl Catalog {
    pub fn new(project: Rc<Project>, settings: Rc<Settings>, clock: Clock) -> Self {
        let state = RefCell::new(State::new(project, settings, clock, true));
        Self { state, subsets: RefCell::default(), clock }
    }

    pub fn use_settings(&mut self, settings: Rc<Settings>) {
        self.state.get_mut().use_settings(settings);
    }

    /// The view for a request that was read at `received`. A request that has to ask again passes
    /// the same time, and is then sure to get its answer even if the files keep changing.
    pub fn view(&self, received: Moment) -> CatalogView<'_> {
        CatalogView::new(&self.state, &self.subsets, received)
    }

    /// Does one slice of the work that views have asked for, and tells whether more remains.
    pub fn work(&self, slice: &TimeSlice) -> bool {
        self.state.borrow_mut().work(slice);
        self.has_work()
    }

    /// Whether [`Self::work`] has anything to do.
    pub fn has_work(&self) -> bool {
        self.state.borrow().has_work()
    }

    /// Works until `read` has its answer. For commands, which have no event loop to hold up.
    pub fn wait_for<T>(&self, mut read: impl FnMut(CatalogView<'_>) -> Result<T, NotReady>) -> T {
        let view = self.view((self.clock)());
        loop {
            if let Ok(answer) = read(view) {
                return answer;
            }
            self.work(&TimeSlice::start(self.clock));
        }
    }
}

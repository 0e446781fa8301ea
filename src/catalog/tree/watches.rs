//! Which folders of a tree each of the kernel's watches is for.

use std::collections::BTreeSet;
use std::path::Path;

use super::folder::FolderId;
use crate::platform::watch::{Event, WatchId, Watcher};
use crate::sources::place;

pub struct Watches {
    /// Started for the first folder, since a user may have only a few watchers.
    watcher: Option<Watcher>,
    is_allowed: bool,
    /// Links can lead to one file from several folders, and then those share its watch.
    owners: BTreeSet<(WatchId, FolderId)>,
}

impl Watches {
    pub fn new(is_allowed: bool) -> Self {
        Self { watcher: None, is_allowed, owners: BTreeSet::new() }
    }

    /// Whether events can be relied on for all that was added.
    pub fn are_reliable(&self) -> bool {
        self.watcher.as_ref().map_or(self.is_allowed, Watcher::is_active)
    }

    /// Prepares to watch what lies below the folder `root`.
    pub fn start_for(&mut self, root: &Path, project_root: Option<&Path>) {
        if self.is_allowed {
            // Windows keeps this folder open, so it must be one that Git and a sync never remove.
            let is_top = |top: &&Path| Some(*top) == project_root || top.ends_with(place::FOLDER);
            let top = root.ancestors().filter(is_top).last().unwrap_or(root);
            self.watcher.get_or_insert_with(Watcher::start).prepare(root, top);
        }
    }

    pub fn add(&mut self, path: &Path, owner: FolderId) -> Option<WatchId> {
        let watch = self.watcher.as_mut()?.add(path)?;
        self.owners.insert((watch, owner));
        Some(watch)
    }

    pub fn release(&mut self, watch: WatchId, owner: FolderId) {
        self.owners.remove(&(watch, owner));
        if self.owners_of(watch).next().is_none()
            && let Some(watcher) = &mut self.watcher
        {
            watcher.remove(watch);
        }
    }

    pub fn owners_of(&self, watch: WatchId) -> impl Iterator<Item = FolderId> {
        self.owners.range((watch, FolderId::MIN)..=(watch, FolderId::MAX)).map(|(_, owner)| *owner)
    }

    pub fn read_events(&self, handle: impl FnMut(Event<'_>)) {
        if let Some(watcher) = &self.watcher {
            watcher.read_events(handle);
        }
    }
}

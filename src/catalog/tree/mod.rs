//! A copy in memory of some folders and of the documents in them, such as each `SKILL.md`.
//!
//! An event from the kernel marks one folder as dirty, and only dirty folders are read again.
//! Where there are no events, [`Tree::poll`] marks them all. The reading is done in small steps.

mod folder;
mod reader;
mod root;
mod watches;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::rc::Rc;

pub use self::folder::{Document, FolderId, Folders, Format, Listing};
use self::folder::{LinkStamp, SharedRoot};
use self::reader::{FolderReader, ReadContext};
pub use self::root::Root;
use self::watches::Watches;
use super::boundary::Boundary;
use super::entry::{Target, is_hidden};
use crate::platform::clock::Moment;
use crate::platform::watch::Event;

pub struct Tree<F: Format> {
    pub folders: Folders<F>,
    roots: Vec<FolderId>,
    watches: Watches,
    /// The folders in which something can change without an event.
    polled: BTreeSet<FolderId>,
    /// What remains to be done, last first.
    tasks: Vec<Task>,
    reader: Option<FolderReader<F>>,
    changes: Changes,
    /// The last number given out as a serial or a revision.
    counter: u64,
}

enum Task {
    /// Read the folder if it is dirty.
    Read(FolderId),
    /// Read the folder if the link at this position, or a later one, leads to something changed.
    CheckLinks(FolderId, usize),
    /// Forget the folder and all below it.
    Remove(FolderId),
}

/// How a tree differs from what it was.
#[derive(Default)]
pub struct Changes {
    /// Whether a folder, a document or an error came or went.
    pub is_reshaped: bool,
    /// The folders whose files changed, each with the fingerprint that it had.
    pub edited: BTreeMap<FolderId, u64>,
}

/// A position in a walk that visits each folder before its subfolders, and those in order of name.
#[derive(Default)]
pub struct Walk {
    unvisited: Vec<FolderId>,
}

impl Walk {
    pub fn next<F: Format>(&mut self, tree: &Tree<F>) -> Option<FolderId> {
        let id = self.unvisited.pop()?;
        self.unvisited.extend(tree.folders[id].listing.subfolders.iter().rev());
        Some(id)
    }
}

impl<F: Format> Tree<F> {
    pub fn new(may_watch: bool) -> Self {
        Self {
            folders: Folders::new(),
            roots: Vec::new(),
            watches: Watches::new(may_watch),
            polled: BTreeSet::new(),
            tasks: Vec::new(),
            reader: None,
            changes: Changes::default(),
            counter: 0,
        }
    }

    pub fn is_watched(&self) -> bool {
        self.watches.are_reliable()
    }

    pub fn walk(&self) -> Walk {
        Walk { unvisited: self.roots.iter().rev().copied().collect() }
    }

    /// Whether [`Self::step`] has anything to do.
    pub fn has_work(&self) -> bool {
        self.reader.is_some() || !self.tasks.is_empty()
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Marks what the kernel has reported since the last call. It comes first in an update, when
    /// the tree has no work.
    pub fn read_events(&mut self) {
        let (mut dirty, mut edited, mut has_overflowed) = (BTreeSet::new(), BTreeSet::new(), false);
        self.watches.read_events(|event| match event {
            Event::FileEdited(_, name) | Event::EntryChanged(_, name) if is_hidden(name) => {}
            Event::FileEdited(watch, name) if !F::is_document(&name.to_string_lossy()) => {
                for id in self.watches.owners_of(watch) {
                    edited.insert(id);
                    if let Some((parent, companion)) = self.folders[id].companion()
                        && name == companion
                    {
                        dirty.insert(parent);
                    }
                }
            }
            Event::FileEdited(watch, _) | Event::Itself(watch) => {
                dirty.extend(self.watches.owners_of(watch));
            }
            Event::EntryChanged(watch, name) => {
                for id in self.watches.owners_of(watch) {
                    dirty.insert(id);
                    // A removed folder that some program holds open has no event of its own yet.
                    dirty.extend(self.folders.subfolder(id, &name.to_string_lossy()));
                }
            }
            Event::Overflow => has_overflowed = true,
        });
        // An edit of a supporting file needs no reading, however many files lie beside it.
        for id in edited {
            let fingerprint = self.folders[id].listing.fingerprint;
            self.folders[id].listing.fingerprint = fingerprint.wrapping_add(1);
            self.changes.edited.entry(id).or_insert(fingerprint);
            self.raise_revision(id);
        }
        // What a full root left out may fit now.
        let is_full = |root: &FolderId| self.folders[*root].shared.is_full.get();
        if has_overflowed || (!dirty.is_empty() && self.roots.iter().any(is_full)) {
            return self.mark_all_dirty();
        }
        // A folder is read before those below it, which it may no longer have.
        let mut dirty = Vec::from_iter(dirty);
        dirty.sort_by_cached_key(|id| self.folders.ancestors(*id).count());
        for id in dirty.into_iter().rev() {
            self.folders[id].is_dirty = true;
            self.tasks.push(Task::Read(id));
        }
    }

    /// Marks whatever could have changed without an event.
    pub fn poll(&mut self) {
        if !self.is_watched() {
            return self.mark_all_dirty();
        }
        let mut checks = Vec::new();
        for id in &self.polled {
            let folder = &mut self.folders[*id];
            if folder.listing.is_watched() {
                checks.push(Task::CheckLinks(*id, 0));
            } else if !folder.shared.is_full.get() {
                folder.is_dirty = true;
                checks.push(Task::Read(*id));
            }
        }
        self.tasks.splice(..0, checks);
    }

    pub fn mark_all_dirty(&mut self) {
        for folder in self.folders.iter_mut() {
            folder.is_dirty = true;
            folder.listing.entries = 0;
            folder.shared.entries.set(0);
            folder.shared.is_full.set(false);
        }
        self.tasks.extend(self.roots.iter().rev().map(|root| Task::Read(*root)));
    }

    /// Replaces the roots, keeping what is known of those that stay. It comes last in an update.
    pub fn set_roots(&mut self, roots: Vec<Root<F::Origin>>, project_root: Option<&Path>) {
        let old_roots = std::mem::take(&mut self.roots);
        let mut unused = old_roots.clone();
        for root in roots {
            let id = match unused.iter().position(|id| self.folders[*id].shared.root == root) {
                Some(position) => unused.remove(position),
                None => self.add_root(root, project_root),
            };
            self.roots.push(id);
        }
        self.changes.is_reshaped |= self.roots != old_roots;
        self.tasks.extend(unused.into_iter().map(Task::Remove));
    }

    /// Does a small piece of the work, such as reading one entry of a folder.
    pub fn step(&mut self, boundary: &Boundary, now: Moment) {
        let Self { folders, watches, counter, .. } = self;
        let mut context = ReadContext { folders, watches, boundary, counter, now };
        if let Some(reader) = &mut self.reader {
            if !reader.read_entry(&mut context)
                && let Some(reader) = self.reader.take()
            {
                self.replace_listing(reader.id, reader.finish());
            }
            return;
        }
        // A task may be for a folder that was removed since, or one that has taken over its id.
        match self.tasks.pop() {
            Some(Task::Read(id)) if context.folders.get(id).is_some_and(|it| it.is_dirty) => {
                context.folders[id].is_dirty = false;
                self.reader = Some(FolderReader::open(id, &mut context));
            }
            Some(Task::CheckLinks(id, position)) => self.check_link(id, position),
            Some(Task::Remove(id)) => self.remove(id),
            Some(Task::Read(_)) | None => {}
        }
    }

    fn add_root(&mut self, root: Root<F::Origin>, project_root: Option<&Path>) -> FolderId {
        let mut name = String::new();
        if let Target::Folder(resolved) = &root.target {
            self.watches.start_for(resolved, project_root);
            name = resolved.file_name().unwrap_or_default().to_string_lossy().into_owned();
        }
        let shared = SharedRoot { root, entries: Cell::new(0), is_full: Cell::new(false) };
        let id = self.folders.add(Rc::new(shared), None, &name, None);
        self.tasks.push(Task::Read(id));
        id
    }

    fn check_link(&mut self, id: FolderId, position: usize) {
        let Some(folder) = self.folders.get(id) else { return };
        let Some((name, stamp)) = folder.listing.links.get(position) else { return };
        if LinkStamp::of(&self.folders.location(id).path.join(&**name)) == *stamp {
            self.tasks.push(Task::CheckLinks(id, position + 1));
        } else {
            self.folders[id].is_dirty = true;
            self.tasks.push(Task::Read(id));
        }
    }

    fn replace_listing(&mut self, id: FolderId, listing: Listing<F::Parsed>) {
        let old = std::mem::replace(&mut self.folders[id].listing, listing);
        let new = &self.folders[id].listing;
        let kept_watches: BTreeSet<_> = new.watches().collect();
        for watch in old.watches().filter(|watch| !kept_watches.contains(watch)) {
            self.watches.release(watch, id);
        }
        if new.is_watched() && new.links.is_empty() {
            self.polled.remove(&id);
        } else {
            self.polled.insert(id);
        }

        let dirty = new.subfolders.iter().rev().filter(|id| self.folders[**id].is_dirty);
        self.tasks.extend(dirty.map(|id| Task::Read(*id)));
        if old.subfolders != new.subfolders {
            let kept: HashSet<_, foldhash::fast::RandomState> = new.subfolders.iter().collect();
            let removed = old.subfolders.iter().filter(|id| !kept.contains(id));
            self.tasks.extend(removed.map(|id| Task::Remove(*id)));
        }

        let (is_reshaped, is_edited) = (!new.has_shape_of(&old), !new.has_contents_of(&old));
        self.changes.is_reshaped |= is_reshaped;
        if is_edited {
            self.changes.edited.entry(id).or_insert(old.fingerprint);
        }
        if is_reshaped || is_edited || old.has_recent_files {
            self.raise_revision(id);
        }
        // A companion is read with its document, in the folder above.
        if is_edited && let Some((parent, _)) = self.folders[id].companion() {
            self.folders[parent].is_dirty = true;
            self.tasks.push(Task::Read(parent));
        }
    }

    fn remove(&mut self, id: FolderId) {
        let folder = self.folders.remove(id);
        folder.shared.entries.set(folder.shared.entries.get() - folder.listing.entries);
        for watch in folder.listing.watches() {
            self.watches.release(watch, id);
        }
        self.polled.remove(&id);
        self.tasks.extend(folder.listing.subfolders.iter().map(|id| Task::Remove(*id)));
    }

    fn raise_revision(&mut self, id: FolderId) {
        self.counter += 1;
        let mut next = Some(id);
        while let Some(id) = next {
            self.folders[id].revision = self.counter;
            next = self.folders[id].parent;
        }
    }
}

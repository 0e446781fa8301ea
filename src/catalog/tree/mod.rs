//! A copy in memory of some folders and of the documents in them, such as each `SKILL.md`.
//!
//! An update marks the folders that may have changed, and `read` reads only those again. An event
//! from the kernel marks one folder. Where there are no events, a poll marks them all.

mod read;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use self::read::Reader;
pub use self::read::{MAX_ENTRIES, in_parallel, map_in_parallel};
use super::Layout;
use super::boundary::{Boundary, ReadError};
use super::entry::{Location, Target, is_hidden};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::stamp::{FileId, Stamp};
use crate::platform::watch::{Event, WatchId, Watcher};

/// What a kind of document is parsed into. It says where such documents are, too.
pub trait Format: Sized + Send + Sync {
    /// What the documents under one root have in common.
    type Origin: PartialEq + Send + Sync;

    /// A file that says more about the document of a folder, as `<subfolder>/<name>` from there.
    const COMPANION: Option<&'static str> = None;

    fn roots(layout: &Layout) -> Vec<Root<Self::Origin>>;

    fn is_document(name: &str) -> bool;

    fn parse(source: Source<'_, Self::Origin>) -> Self;

    /// The warnings about the document.
    fn diagnostics(&mut self) -> &mut Vec<Diagnostic>;
}

/// A document that was just read.
pub struct Source<'a, Origin> {
    pub layout: &'a Layout,
    pub root: &'a Root<Origin>,
    pub folder: &'a Location,
    pub folder_name: &'a str,
    pub file: &'a Path,
    pub text: &'a str,
    /// Its companion, if it has one, and the result of reading that.
    pub companion: Option<(&'a Path, Result<String, ReadError>)>,
}

/// A folder to read with all that is below it, or a single document.
#[derive(Debug, PartialEq, Eq)]
pub struct Root<Origin> {
    /// The path as configured.
    pub path: PathBuf,
    pub target: Target,
    /// Tells a folder from one that has taken its place, of which no watch would say anything.
    pub identity: Option<FileId>,
    /// What the documents here have in common, such as their tier.
    pub origin: Origin,
}

pub struct Tree<F: Format> {
    pub roots: Vec<(Root<F::Origin>, Folder<F>)>,
    /// Whether it will be updated. If not, nothing is done to notice changes.
    is_kept: bool,
    may_watch: bool,
    /// Started for the first folder, since a user may have only a few watchers.
    watcher: Option<Watcher>,
    watches: HashSet<WatchId>,
}

/// What a folder held when it was last read. Each list is in order of name. A root that is a single
/// file is kept as a folder that holds nothing else.
#[allow(clippy::struct_excessive_bools)] // Each is a fact of its own.
pub struct Folder<F> {
    pub name: Box<str>,
    /// Where it is, if a symlink leads to it.
    link_target: Option<Box<Path>>,
    pub subfolders: Box<[Self]>,
    pub documents: Box<[Document<F>]>,
    /// What can't or mustn't be followed. That may be the folder itself.
    pub refused: Box<[(PathBuf, ReadError)]>,
    /// Each symlink, with the stamp of what it led to. No event tells when that changes.
    links: Box<[(PathBuf, LinkStamp)]>,
    /// Differs whenever any file directly in the folder does.
    pub fingerprint: u64,
    /// Whether some file was so new that it could change again and leave the fingerprint as it is.
    has_recent_files: bool,
    /// How many entries it has, hidden ones included.
    pub entries: usize,
    /// Whether an entry is called `SKILL.md`.
    has_entry_file: bool,
    watch: Option<WatchId>,
    /// How many times an event has told of a change to its other files than documents.
    edits: u64,
    /// Whether it has to be read again, and whether some folder below it has to.
    is_stale: bool,
    is_stale_below: bool,
}

pub struct Document<F> {
    pub name: Box<str>,
    pub parsed: Result<Arc<F>, Box<ReadError>>,
    pub is_link: bool,
    /// A hash of its stamp. `None` if that can't prove later that the file is unchanged.
    fingerprint: Option<u64>,
    /// The watch on the file itself. Its folder isn't told of an edit through a hard link.
    watch: Option<WatchId>,
}

/// The stamp of what a symlink leads to, or why it is broken.
type LinkStamp = Result<Stamp, std::io::ErrorKind>;

/// Where an update looks for changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    AtEvents,
    /// Also wherever something can change without an event.
    WhereUnwatched,
    /// As is needed with a new layout, in which links may lead where they mustn't, or the reverse.
    Everywhere,
}

/// What the kernel has reported since the last update.
#[derive(Default)]
struct Events {
    /// For each file or folder that has changed, the names of the entries that did.
    names: HashMap<WatchId, HashSet<OsString>>,
    has_overflowed: bool,
}

/// How a tree differs from what it was.
pub struct Changes<F> {
    /// Whether more has changed than `edits` tell, as when a folder, a document or an error came.
    pub is_reshaped: bool,
    pub edits: Vec<Edit<F>>,
}

/// A folder in which only supporting files or the text of the only document have changed.
pub struct Edit<F> {
    pub folder: PathBuf,
    /// What was added to its fingerprint.
    pub fingerprint_change: u64,
    /// Its document, if that was read again.
    pub document: Option<Arc<F>>,
}

impl<Origin> Root<Origin> {
    /// A folder that need not exist.
    pub fn folder(path: PathBuf, origin: Origin, boundary: &Boundary) -> Self {
        match resolve_optional(&path, boundary) {
            Ok(resolved) => {
                let identity = Stamp::of(&resolved).map(|stamp| stamp.identity);
                Self { path, target: Target::Folder(resolved), identity, origin }
            }
            Err(error) => Self { path, target: Target::Refused(error), identity: None, origin },
        }
    }

    /// A file that need not exist.
    pub fn file(path: PathBuf, origin: Origin, boundary: &Boundary) -> Self {
        let target = resolve_optional(&path, boundary).map_or_else(Target::Refused, Target::File);
        Self { path, target, identity: None, origin }
    }

    /// Where its folder is, or the folder that holds its file.
    pub fn location(&self) -> Location {
        if let Target::Folder(resolved) = &self.target {
            return Location { path: self.path.clone(), resolved: resolved.clone() };
        }
        let path = self.path.parent().unwrap_or(&self.path);
        Location { path: path.to_owned(), resolved: path.to_owned() }
    }
}

/// Most of these paths are absent, which one system call can tell.
fn resolve_optional(path: &Path, boundary: &Boundary) -> Result<PathBuf, ReadError> {
    path.symlink_metadata().map_err(|error| ReadError::from_io(path, &error))?;
    boundary.resolve(path)
}

impl<F: Format> Tree<F> {
    /// An empty tree, for [`Self::update`] to fill.
    pub fn new(may_watch: bool) -> Self {
        let (roots, watches) = Default::default();
        Self { roots, is_kept: true, may_watch, watcher: None, watches }
    }

    /// Reads the documents of `layout`, with no watches and no look at any other file.
    pub fn read_once(layout: &Layout) -> Self {
        let mut tree = Self { is_kept: false, ..Self::new(false) };
        tree.update(layout, Look::Everywhere, Moment::now());
        tree
    }

    /// Whether events can be relied on.
    pub fn is_watched(&self) -> bool {
        self.may_watch
    }

    /// Whether the kernel has reported anything since the last update.
    pub fn has_events(&self) -> bool {
        self.watcher.as_ref().is_some_and(Watcher::has_events)
    }

    /// Reads what is new or may have changed.
    pub fn update(&mut self, layout: &Layout, look: Look, now: Moment) -> Changes<F> {
        let events = self.read_events();
        let has_other_roots = self.set_roots(F::roots(layout));
        for (_, top) in &mut self.roots {
            // What a full root left out may fit now.
            let is_full = || top.sum(&|folder| folder.entries as u64) >= MAX_ENTRIES;
            let reads_all = events.has_overflowed
                || (look == Look::WhereUnwatched && !self.may_watch)
                || (!events.names.is_empty() && is_full());
            top.mark(&events, if reads_all { Look::Everywhere } else { look });
        }
        let is_any_stale = self.roots.iter().any(|(_, top)| top.is_stale || top.is_stale_below);
        let (watcher, is_kept) = (self.watcher.as_ref(), self.is_kept);
        let reader = Reader { layout, watcher, events: &events, is_kept, now };
        let mut changes = reader.read(&mut self.roots);
        changes.is_reshaped |= has_other_roots;
        if is_any_stale || has_other_roots {
            self.release_watches();
        }
        changes
    }

    /// Calls `visit` for each folder before its subfolders, and for those in order of name.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Root<F::Origin>, &Path, &'a Folder<F>)) {
        for (root, top) in &self.roots {
            let mut unvisited = vec![(root.location().path, top)];
            while let Some((path, folder)) = unvisited.pop() {
                visit(root, &path, folder);
                unvisited
                    .extend(folder.subfolders.iter().rev().map(|it| (path.join(&*it.name), it)));
            }
        }
    }

    fn read_events(&self) -> Events {
        let mut events = Events::default();
        let Some(watcher) = &self.watcher else { return events };
        watcher.read_events(|event| match event {
            Event::Changed(_, Some(name)) if is_hidden(name) => {}
            Event::Changed(watch, name) => {
                events.names.entry(watch).or_default().extend(name.map(OsStr::to_owned));
            }
            Event::Overflow => events.has_overflowed = true,
        });
        events
    }

    /// Replaces the roots, keeping what is known of those that stay. Tells whether they differ.
    fn set_roots(&mut self, roots: Vec<Root<F::Origin>>) -> bool {
        if self.roots.iter().map(|(root, _)| root).eq(&roots) {
            return false;
        }
        let mut unused = VecDeque::from(std::mem::take(&mut self.roots));
        for root in roots {
            let known = unused.iter().position(|(known, _)| *known == root);
            let kept = known.and_then(|position| unused.remove(position));
            let root = kept.unwrap_or_else(|| self.new_root(root));
            self.roots.push(root);
        }
        true
    }

    fn new_root(&mut self, root: Root<F::Origin>) -> (Root<F::Origin>, Folder<F>) {
        let mut name = String::new();
        if let Target::Folder(resolved) = &root.target {
            name = resolved.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if self.may_watch {
                let watcher = self.watcher.take().or_else(Watcher::start);
                self.watcher = watcher.filter(|watcher| watcher.can_watch(resolved));
                self.may_watch = self.watcher.is_some();
            }
        }
        (root, Folder::new(&name, None))
    }

    /// Ends the watches that no folder has any more. Links can lead to one file from several.
    fn release_watches(&mut self) {
        // Giving up on events leaves the user's watches to other programs.
        if self.watcher.take_if(|watcher| watcher.has_run_out()).is_some() {
            self.may_watch = false;
        }
        let Some(watcher) = &self.watcher else { return };
        let mut used = HashSet::default();
        used.reserve(self.watches.len());
        let mut unvisited: Vec<&Folder<F>> = self.roots.iter().map(|(_, top)| top).collect();
        while let Some(folder) = unvisited.pop() {
            used.extend(folder.watches().flatten());
            unvisited.extend(&folder.subfolders);
        }
        self.watches.difference(&used).for_each(|watch| watcher.remove(*watch));
        self.watches = used;
    }
}

impl<F: Format> Folder<F> {
    /// A folder that has yet to be read.
    fn new(name: &str, link_target: Option<&Path>) -> Self {
        Self {
            name: name.into(),
            link_target: link_target.map(Into::into),
            subfolders: Box::default(),
            documents: Box::default(),
            refused: Box::default(),
            links: Box::default(),
            fingerprint: 0,
            has_recent_files: false,
            entries: 0,
            has_entry_file: false,
            watch: None,
            edits: 0,
            is_stale: true,
            is_stale_below: false,
        }
    }

    /// Where it is, given where the folder above is.
    pub fn location_in(&self, above: &Location) -> Location {
        let resolved = match &self.link_target {
            Some(target) => target.to_path_buf(),
            None => above.resolved.join(&*self.name),
        };
        Location { path: above.path.join(&*self.name), resolved }
    }

    pub fn subfolder(&self, name: &str) -> Option<&Self> {
        let found = self.subfolders.binary_search_by(|folder| (*folder.name).cmp(name));
        Some(&self.subfolders[found.ok()?])
    }

    pub fn document(&self, name: &str) -> Option<&Document<F>> {
        let found = self.documents.binary_search_by(|document| (*document.name).cmp(name));
        Some(&self.documents[found.ok()?])
    }

    /// What each readable document says, if it is at `path`. All else goes to `diagnostics`.
    pub fn readable_documents(&self, path: &Path, diagnostics: &mut Vec<Diagnostic>) -> Vec<&F> {
        diagnostics.extend(self.refused.iter().filter_map(|(path, error)| error.warning(path)));
        let mut readable = Vec::new();
        for document in &self.documents {
            match &document.parsed {
                Ok(parsed) => readable.push(&**parsed),
                Err(error) => diagnostics.extend(error.warning(&path.join(&*document.name))),
            }
        }
        readable
    }

    /// Differs whenever any file in or below the folder does. `None` if some file is too new to tell.
    pub fn version(&self) -> Option<u64> {
        let is_settled = self.sum(&|folder| folder.has_recent_files.into()) == 0;
        is_settled.then(|| self.sum(&|folder| folder.fingerprint))
    }

    /// The sum of `value` over this folder and all below it.
    fn sum(&self, value: &impl Fn(&Self) -> u64) -> u64 {
        self.subfolders.iter().map(|folder| folder.sum(value)).fold(value(self), u64::wrapping_add)
    }

    /// The watch of the folder and of each document in it, or `None` for one that has none.
    fn watches(&self) -> impl Iterator<Item = Option<WatchId>> {
        self.documents.iter().map(|document| document.watch).chain([self.watch])
    }

    /// Marks the folders from this one down that have to be read.
    fn mark(&mut self, events: &Events, look: Look) {
        let may_have_changed_unseen = || {
            self.watches().any(|watch| watch.is_none())
                || self.links.iter().any(|(link, stamp)| link_stamp(link) != *stamp)
        };
        self.is_stale |= look == Look::Everywhere
            || self.watches().flatten().any(|watch| events.names.contains_key(&watch))
            || (look == Look::WhereUnwatched && may_have_changed_unseen());
        let names = self.watch.and_then(|watch| events.names.get(&watch));
        for folder in &mut self.subfolders {
            // A removed folder that some program holds open has no event of its own yet.
            folder.is_stale |= names.is_some_and(|names| names.contains(OsStr::new(&*folder.name)));
            folder.mark(events, look);
            self.is_stale_below |= folder.is_stale || folder.is_stale_below;
            // A companion is read with its document, in the folder above.
            self.is_stale |= folder.is_stale && is_folder_of_companion::<F>(&folder.name);
        }
    }
}

fn link_stamp(link: &Path) -> LinkStamp {
    Stamp::read(link).map_err(|error| error.kind())
}

fn is_folder_of_companion<F: Format>(name: &str) -> bool {
    let folder = F::COMPANION.and_then(|path| path.split_once('/'));
    folder.is_some_and(|(folder, _)| name.eq_ignore_ascii_case(folder))
}

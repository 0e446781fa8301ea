//! Reading the stale folders of a tree, on several cores. Only the documents that changed are
//! parsed again.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::hash::Hash;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use super::{
    Changes, Document, Edit, Events, Folder, Format, Root, Source, is_folder_of_companion,
    link_stamp,
};
use crate::catalog::boundary::{self, ReadError};
use crate::catalog::entry::{
    self, Entry, Inspector, Location, MAX_DEPTH, Target, is_dependency_folder,
};
use crate::catalog::skills::ENTRY_FILE;
use crate::catalog::{Layout, hash};
use crate::platform::clock::Moment;
use crate::platform::poll::STACK_BYTES;
use crate::platform::stamp::Stamp;
use crate::platform::watch::Watcher;

/// How many entries are read below one root.
pub const MAX_ENTRIES: u64 = 500_000;
/// With fewer jobs waiting, starting threads costs more than it saves.
const JOBS_WORTH_THREADS: usize = 32;
/// Each thread stems the catalog's words for itself, and keeps them in memory.
const MAX_THREADS: usize = 4;

/// What all folders of one update are read with.
pub(super) struct Reader<'a> {
    pub layout: &'a Layout,
    pub watcher: Option<&'a Watcher>,
    pub events: &'a Events,
    pub is_kept: bool,
    pub now: Moment,
}

/// A folder that is stale, or on the way to one.
struct Visit<'a, F: Format> {
    root: &'a Root<F::Origin>,
    /// How many entries the folders below that root hold in all.
    entries: &'a AtomicU64,
    folder: &'a mut Folder<F>,
    location: Location,
    /// The resolved paths of the folder and of those above it.
    ancestors: Vec<PathBuf>,
    /// Whether a folder above may be a skill's, so that Git has a say in what is read here.
    may_be_in_skill: bool,
}

impl Reader<'_> {
    pub fn read<F: Format>(&self, roots: &mut [(Root<F::Origin>, Folder<F>)]) -> Changes<F> {
        let unchanged =
            |folder: &Folder<F>| if folder.is_stale { 0 } else { folder.entries as u64 };
        let counts: Vec<AtomicU64> =
            roots.iter().map(|(_, top)| top.sum(&unchanged).into()).collect();
        let stale = roots.iter_mut().zip(&counts).filter(|((_, it), _)| it.needs_visit());
        let visits = stale.map(|((root, folder), entries)| {
            let location = root.location();
            let may_be_in_skill = matches!(root.target, Target::Folder(_))
                && self.layout.boundary.entry_files_above(&location.resolved).next().is_some();
            let ancestors = vec![location.resolved.clone()];
            Visit { root, entries, folder, location, ancestors, may_be_in_skill }
        });
        let changes = Mutex::new(Changes { is_reshaped: false, edits: Vec::new() });
        in_parallel(visits.collect(), |mut visit| {
            if visit.folder.is_stale {
                self.read_folder(&mut visit, &changes);
            }
            visit.subfolders()
        });
        changes.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn read_folder<F: Format>(&self, visit: &mut Visit<'_, F>, changes: &Mutex<Changes<F>>) {
        let mut new = Folder::new(&visit.folder.name, visit.folder.link_target.as_deref());
        let mut entries = self.list(visit, &mut new);
        entries.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        // A folder that changes while it is read may give a name twice.
        entries.dedup_by(|left, right| left.path.as_os_str() == right.path.as_os_str());
        let links = entries.iter().filter(|entry| entry.is_link && self.is_kept);
        new.links = links.map(|link| (link.path.clone(), link_stamp(&link.path))).collect();

        let may_have_companion = entries.iter().any(|it| is_folder_of_companion::<F>(&it.name));
        let is_one_file = matches!(visit.root.target, Target::File(_));
        let (mut documents, mut refused) = (Vec::new(), Vec::new());
        new.edits = visit.folder.edits + u64::from(self.events.has_overflowed);
        for entry in &entries {
            match &entry.target {
                Target::File(resolved) if is_one_file || F::is_document(&entry.name) => {
                    let companion = self.find_companion::<F>(&visit.location, may_have_companion);
                    documents.push(self.read_document(
                        visit,
                        &mut new,
                        entry,
                        resolved,
                        companion.as_ref(),
                    ));
                }
                Target::File(resolved) => self.note_other_file(&mut new, entry, resolved),
                Target::Refused(error) => refused.push((entry.path.clone(), error.clone())),
                Target::Folder(_) => {}
            }
        }
        (new.documents, new.refused) = (documents.into(), refused.into());
        new.fingerprint = new.fingerprint.wrapping_add(new.edits);

        let has_same_subfolders = take_subfolders(visit.folder, &mut new, &entries);
        let (old, path) = (std::mem::replace(visit.folder, new), &visit.location.path);
        let mut changes = changes.lock().unwrap_or_else(PoisonError::into_inner);
        if has_same_subfolders && old.has_shape_of(visit.folder) {
            changes.note_edit(path, &old, visit.folder);
        } else {
            changes.is_reshaped = true;
        }
    }

    /// The entries of a folder that aren't passed over. A fault of the folder itself is one too.
    fn list<F: Format>(&self, visit: &Visit<'_, F>, new: &mut Folder<F>) -> Vec<Entry> {
        let (Visit { root, location, ancestors, .. }, boundary) = (visit, &self.layout.boundary);
        let entry_at = |path: &Path, target| Entry {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            path: path.to_owned(),
            is_link: matches!(target, Target::File(_)),
            target,
        };
        let refusal = |error| entry_at(&location.path, Target::Refused(error));
        if !matches!(root.target, Target::Folder(_)) {
            return vec![entry_at(&root.path, root.target.clone())];
        } else if visit.entries.load(Ordering::Relaxed) >= MAX_ENTRIES {
            return Vec::new();
        } else if ancestors.len() - 1 > MAX_DEPTH {
            return vec![refusal(entry::too_deep(&location.path))];
        }
        // The watch comes first, so that no change falls between the reading and it.
        new.watch = self.watcher.and_then(|watcher| watcher.add(&location.resolved));
        let found = match location.resolved.read_dir() {
            Ok(found) => found,
            Err(error) => return vec![refusal(ReadError::from_io(&location.path, &error))],
        };
        let inspector = Inspector { boundary, folder: location, ancestors, skill: None };
        let mut entries = Vec::new();
        for found in found.flatten() {
            new.entries += 1;
            if visit.entries.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_ENTRIES {
                let message = format!("the search stops here, after {MAX_ENTRIES} entries");
                let fix = "move what isn't catalog elsewhere";
                entries.push(refusal(entry::unusable(&location.path, &message, fix)));
                break;
            }
            let (name, Ok(kind)) = (found.file_name(), found.file_type()) else { continue };
            new.has_entry_file |= name.eq_ignore_ascii_case(ENTRY_FILE);
            let is_skipped =
                entry::is_hidden(&name) || (!kind.is_file() && is_dependency_folder(&found.path()));
            if !is_skipped || boundary.pins.covers(&found.path()) {
                entries.push(inspector.inspect(&name, kind));
            }
        }
        entries
    }

    /// Counts a file that is no document in the folder's fingerprint.
    fn note_other_file<F>(&self, folder: &mut Folder<F>, entry: &Entry, resolved: &Path) {
        if let Some(watch) = folder.watch.filter(|_| !entry.is_link) {
            // Events tell of each edit, which spares a `stat` of every such file.
            let names = self.events.names.get(&watch);
            let is_edited = names.is_some_and(|names| names.contains(OsStr::new(&entry.name)));
            folder.edits += u64::from(is_edited);
            folder.add_to_fingerprint((&entry.name, watch));
        } else if self.is_kept {
            self.note_stamp(folder, &entry.path, Stamp::of(resolved));
        }
    }

    fn note_stamp<F>(&self, folder: &mut Folder<F>, path: &Path, stamp: Option<Stamp>) {
        folder.has_recent_files |=
            folder.watch.is_none() && stamp.is_some_and(|stamp| !stamp.is_settled(self.now));
        folder.add_to_fingerprint((path.as_os_str(), stamp));
    }

    /// A pinned or committed companion counts even if it isn't there, which reading it then tells.
    fn find_companion<F: Format>(
        &self,
        folder: &Location,
        may_exist: bool,
    ) -> Option<(PathBuf, Option<Stamp>)> {
        let (resolved, boundary) = (folder.resolved.join(F::COMPANION?), &self.layout.boundary);
        let stamp = if may_exist { Stamp::of(&resolved) } else { None };
        if boundary.pins.covers(&resolved) || boundary.left_out.contains_key(&resolved) {
            return Some((resolved, stamp));
        }
        Some((folder.path.join(F::COMPANION?), Some(stamp?)))
    }

    fn read_document<F: Format>(
        &self,
        visit: &Visit<'_, F>,
        new: &mut Folder<F>,
        entry: &Entry,
        resolved: &Path,
        companion: Option<&(PathBuf, Option<Stamp>)>,
    ) -> Document<F> {
        let watch = new.watch.and_then(|_| self.watcher?.add(resolved));
        let fingerprint_with = |stamp: Option<Stamp>| hash((stamp, companion));
        let known = visit.folder.document(&entry.name).filter(|it| it.fingerprint.is_some());
        let unchanged = known.and_then(|known| {
            let stamp = Stamp::of(resolved);
            (known.fingerprint == Some(fingerprint_with(stamp)))
                .then(|| (stamp, known.parsed.clone()))
        });
        let (stamp, parsed) = unchanged.unwrap_or_else(|| {
            let is_beside_entry_file = new.has_entry_file && entry.name != ENTRY_FILE;
            let may_be_ignored = visit.may_be_in_skill || is_beside_entry_file || entry.is_link;
            let companion = companion.map(|(path, _)| path.as_path());
            match self.parse(visit, entry, resolved, companion, may_be_ignored) {
                Ok((stamp, parsed)) => (Some(stamp), Ok(Arc::new(parsed))),
                Err(error) => (Stamp::of(resolved), Err(Box::new(error))),
            }
        });
        self.note_stamp(new, &entry.path, stamp);
        if let Some((path, stamp)) = companion {
            self.note_stamp(new, path, *stamp);
        }
        let is_settled = |stamp: Option<Stamp>| stamp.is_some_and(|it| it.is_settled(self.now));
        let can_be_reused = parsed.is_ok()
            && is_settled(stamp)
            && companion.is_none_or(|(_, stamp)| is_settled(*stamp));
        let fingerprint = can_be_reused.then(|| fingerprint_with(stamp));
        Document {
            name: entry.name.as_str().into(),
            parsed,
            is_link: entry.is_link,
            fingerprint,
            watch,
        }
    }

    /// What a document says, and the stamp that it had before it was read.
    fn parse<F: Format>(
        &self,
        visit: &Visit<'_, F>,
        entry: &Entry,
        resolved: &Path,
        companion: Option<&Path>,
        may_be_ignored: bool,
    ) -> Result<(Stamp, F), ReadError> {
        let (layout, boundary, file) = (self.layout, &self.layout.boundary, &entry.path);
        let resolved = if entry.is_link { &boundary.resolve_document(file)? } else { resolved };
        if may_be_ignored && boundary.is_ignored_in_a_skill(resolved) {
            return Err(ReadError::Missing);
        }
        let (stamp, bytes) = boundary.read_stamped(resolved, file, boundary::MAX_DOCUMENT_BYTES)?;
        let decoded = boundary::decode(&bytes, file)?;
        let mut parsed = F::parse(Source {
            layout,
            root: visit.root,
            folder: &visit.location,
            folder_name: &visit.folder.name,
            file,
            text: &decoded.text,
            companion: companion.map(|path| (path, boundary.read_document(path))),
        });
        parsed.diagnostics().extend(decoded.warning(file));
        Ok((stamp, parsed))
    }
}

impl<'a, F: Format> Visit<'a, F> {
    /// The visits that follow this one.
    fn subfolders(self) -> Vec<Self> {
        let Self { root, entries, folder, location, ancestors, may_be_in_skill } = self;
        (folder.is_stale, folder.is_stale_below) = (false, false);
        let may_be_in_skill = may_be_in_skill || folder.has_entry_file;
        let visit = |folder: &'a mut Folder<F>| {
            let location = folder.location_in(&location);
            let ancestors = ancestors.iter().chain([&location.resolved]).cloned().collect();
            let may_be_in_skill = may_be_in_skill || folder.link_target.is_some();
            Self { root, entries, folder, location, ancestors, may_be_in_skill }
        };
        folder.subfolders.iter_mut().filter(|folder| folder.needs_visit()).map(visit).collect()
    }
}

impl<F> Folder<F> {
    fn needs_visit(&self) -> bool {
        self.is_stale || self.is_stale_below
    }

    fn add_to_fingerprint(&mut self, value: impl Hash) {
        self.fingerprint = self.fingerprint.wrapping_add(hash(value));
    }

    /// Whether the two differ at most in their subfolders, in which supporting files they have, and
    /// in the text of their documents.
    fn has_shape_of(&self, other: &Self) -> bool {
        fn shape<F>(document: &Document<F>) -> (&str, bool, Option<&ReadError>) {
            (&document.name, document.is_link, document.parsed.as_ref().err().map(AsRef::as_ref))
        }
        self.refused == other.refused
            && (self.entries > 1) == (other.entries > 1)
            && self.documents.iter().map(shape).eq(other.documents.iter().map(shape))
    }
}

impl<F> Changes<F> {
    /// Notes what differs between two readings of the folder at `path` that have the same shape.
    fn note_edit(&mut self, path: &Path, old: &Folder<F>, new: &Folder<F>) {
        let mut document = None;
        for (before, after) in old.documents.iter().zip(&new.documents) {
            if let (Ok(known), Ok(parsed)) = (&before.parsed, &after.parsed)
                && !Arc::ptr_eq(known, parsed)
            {
                // Where a link leads decides which clients see its document.
                self.is_reshaped |= after.is_link || new.documents.len() > 1;
                document = Some(Arc::clone(parsed));
            }
        }
        let fingerprint_change = new.fingerprint.wrapping_sub(old.fingerprint);
        if fingerprint_change != 0 || document.is_some() {
            self.edits.push(Edit { folder: path.to_owned(), fingerprint_change, document });
        }
    }
}

/// Gives `new` a subfolder for each such one of `entries`, with what `old` knows of it. Tells whether
/// both have the same ones.
fn take_subfolders<F: Format>(old: &mut Folder<F>, new: &mut Folder<F>, entries: &[Entry]) -> bool {
    let old_count = old.subfolders.len();
    let mut known = std::mem::take(&mut old.subfolders).into_iter().peekable();
    let old_links: foldhash::HashMap<&OsStr, _> =
        old.links.iter().map(|(path, stamp)| (path.as_os_str(), stamp)).collect();
    let has_changed =
        |(path, stamp): &&(PathBuf, _)| old_links.get(path.as_os_str()) != Some(&stamp);
    let changed_links: foldhash::HashSet<OsString> =
        new.links.iter().filter(has_changed).map(|(path, _)| path.into()).collect();
    let (mut subfolders, mut kept) = (Vec::new(), 0);
    for entry in entries {
        let Target::Folder(resolved) = &entry.target else { continue };
        let link_target = entry.is_link.then_some(resolved.as_path());
        // Both lists are in order of name.
        while known.next_if(|it| *it.name < *entry.name).is_some() {}
        let same =
            known.next_if(|it| *it.name == entry.name && it.link_target.as_deref() == link_target);
        kept += usize::from(same.is_some());
        let mut folder = same.unwrap_or_else(|| Folder::new(&entry.name, link_target));
        // Another folder may have taken the place of the one above, or of the link's target.
        folder.is_stale |= old.watch != new.watch || changed_links.contains(entry.path.as_os_str());
        subfolders.push(folder);
    }
    new.subfolders = subfolders.into();
    kept == old_count && kept == new.subfolders.len()
}

/// What `make` gives for each position and item, on several cores if the items are many.
pub fn map_in_parallel<Item: Sync, Made: Send>(
    items: &[Item],
    make: impl Fn(usize, &Item) -> Made + Sync,
) -> Vec<Made> {
    let mut made: Vec<Option<Made>> = items.iter().map(|_| None).collect();
    in_parallel(made.iter_mut().enumerate().collect(), |(position, place)| {
        *place = Some(make(position, &items[position]));
        Vec::new()
    });
    made.into_iter().flatten().collect()
}

/// Runs each of `jobs`, and each job that one of them returns, on several cores if they are many.
pub fn in_parallel<Job: Send>(mut jobs: VecDeque<Job>, run: impl Fn(Job) -> Vec<Job> + Sync) {
    while jobs.len() < JOBS_WORTH_THREADS {
        let Some(job) = jobs.pop_front() else { return };
        jobs.extend(run(job));
    }
    let queue = Mutex::new(jobs);
    let next = |more: Vec<Job>| {
        let mut queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
        queue.extend(more);
        queue.pop_front()
    };
    let work = || {
        let mut more = Vec::new();
        while let Some(job) = next(more) {
            more = run(job);
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS) {
            // The share of a thread that can't be started is done by the others.
            let _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        }
        work();
    });
}

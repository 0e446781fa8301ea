//! Watching with a kernel that reports only on files that are held open, as that of macOS does.
//!
//! It tells that a folder's names have changed, but not that a file in it was edited. So each file
//! in a watched folder is held open too.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::DirEntryExt;
use std::path::Path;

use crate::platform::unix::fs::{self, FileId};
use crate::platform::unix::process;
use crate::platform::watch_event::{Event, WatchId};

/// A folder with more entries gets no watch, since opening them all would hold up the loop.
const MAX_ENTRIES: usize = 2_048;
/// For all watchers together. They also leave half of what the process may open.
const MAX_OPEN_FILES: usize = 5_120;

thread_local! {
    static OPEN_FILES: Cell<usize> = const { Cell::new(0) };
}

/// The kernel's side of the watching.
pub trait Queue: Sized {
    fn start() -> io::Result<Self>;

    /// False if `folder` is known to be on a file system that other machines change.
    fn is_local(folder: &Path) -> bool;

    /// Opens a file or folder, whose changes are reported until it is closed.
    fn watch(&self, path: &Path) -> io::Result<OwnedFd>;

    /// Those that have changed since the last call, of the `most` that are open. It never waits.
    fn changed(&self, most: usize) -> io::Result<Vec<RawFd>>;
}

/// Change notifications from the kernel. Where there are none, or they can't be relied on,
/// [`Watcher::is_active`] says so and the caller has to look for itself.
pub struct Watcher<Q> {
    queue: Option<Q>,
    watches: BTreeMap<WatchId, Watch>,
    by_identity: HashMap<FileId, WatchId>,
    /// The watch that each descriptor is for, and its name if it is a file in that folder.
    purposes: HashMap<RawFd, (WatchId, Option<OsString>)>,
    last_number: i32,
    max_open_files: usize,
}

struct Watch {
    identity: FileId,
    itself: OpenFile,
    /// The files of a folder, by name and inode.
    files: HashMap<(OsString, u64), OpenFile>,
}

/// A descriptor that counts towards [`OPEN_FILES`].
struct OpenFile(OwnedFd);

impl Drop for OpenFile {
    fn drop(&mut self) {
        OPEN_FILES.set(OPEN_FILES.get() - 1);
    }
}

impl<Q: Queue> Watcher<Q> {
    pub fn start() -> Self {
        let queue = Q::start().ok();
        let allowed = process::max_open_files().unwrap_or(usize::MAX);
        Self::with(queue, MAX_OPEN_FILES.min(allowed / 2))
    }

    fn with(queue: Option<Q>, max_open_files: usize) -> Self {
        let (watches, by_identity, purposes) = Default::default();
        Self { queue, watches, by_identity, purposes, last_number: 0, max_open_files }
    }

    pub fn is_active(&self) -> bool {
        self.queue.is_some()
    }

    /// Prepares to watch what is below `folder`, or gives up if other machines may change that.
    pub fn prepare(&mut self, folder: &Path, _top: &Path) {
        if !Q::is_local(folder) {
            self.give_up();
        }
    }

    /// Watches a file, or a folder and the files that it has now. When too many files are open it
    /// gives up on notifications, and closes them.
    pub fn add(&mut self, path: &Path) -> Option<WatchId> {
        self.queue.as_ref()?;
        let (identity, ..) = fs::status(path).ok()?;
        let known = self.by_identity.get(&identity).copied();
        let id = known.or_else(|| self.add_new(path, identity))?;
        if path.is_dir() && self.update_files(id, path).is_none() {
            // One that is known has an owner, who will remove it.
            if known.is_none() {
                self.remove(id);
            }
            return None;
        }
        Some(id)
    }

    pub fn remove(&mut self, id: WatchId) {
        let Some(watch) = self.watches.remove(&id) else { return };
        self.by_identity.remove(&watch.identity);
        for file in watch.files.values().chain([&watch.itself]) {
            self.purposes.remove(&file.0.as_raw_fd());
        }
    }

    /// Passes each event since the last call to `handle`.
    pub fn read_events(&self, mut handle: impl FnMut(Event<'_>)) {
        let Some(queue) = &self.queue else { return };
        let Ok(changed) = queue.changed(self.purposes.len()) else {
            return handle(Event::Overflow);
        };
        for (id, name) in changed.iter().filter_map(|descriptor| self.purposes.get(descriptor)) {
            handle(match name {
                Some(name) => Event::FileEdited(*id, name),
                None => Event::Itself(*id),
            });
        }
    }

    fn give_up(&mut self) {
        *self = Self::with(None, 0);
    }

    fn add_new(&mut self, path: &Path, identity: FileId) -> Option<WatchId> {
        self.last_number = self.last_number.wrapping_add(1);
        let id = WatchId(self.last_number);
        let itself = self.open(path, id, None)?;
        self.watches.insert(id, Watch { identity, itself, files: HashMap::new() });
        self.by_identity.insert(identity, id);
        Some(id)
    }

    /// Opens the new files of a folder, and closes those that are gone. `None` if any is unwatched.
    fn update_files(&mut self, id: WatchId, folder: &Path) -> Option<()> {
        let entries: Vec<_> = folder.read_dir().ok()?.flatten().take(MAX_ENTRIES + 1).collect();
        if entries.len() > MAX_ENTRIES {
            return None;
        }
        let mut gone = std::mem::take(&mut self.watches.get_mut(&id)?.files);
        let mut is_complete = true;
        for entry in entries {
            let key = (entry.file_name(), entry.ino());
            let is_hidden = key.0.as_encoded_bytes().starts_with(b".");
            if is_hidden || !entry.file_type().is_ok_and(|kind| kind.is_file()) {
                continue;
            }
            match gone.remove(&key).or_else(|| self.open(&entry.path(), id, Some(key.0.clone()))) {
                Some(file) => drop(self.watches.get_mut(&id)?.files.insert(key, file)),
                None => is_complete = false,
            }
        }
        for file in gone.values() {
            self.purposes.remove(&file.0.as_raw_fd());
        }
        if is_complete { Some(()) } else { None }
    }

    fn open(&mut self, path: &Path, id: WatchId, name: Option<OsString>) -> Option<OpenFile> {
        if OPEN_FILES.get() >= self.max_open_files {
            self.give_up();
        }
        let descriptor = self.queue.as_ref()?.watch(path).ok()?;
        OPEN_FILES.set(OPEN_FILES.get() + 1);
        self.purposes.insert(descriptor.as_raw_fd(), (id, name));
        Some(OpenFile(descriptor))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::fs::File;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    /// Stands in for the kernel by comparing each open file with how it was.
    #[derive(Default)]
    struct Comparing(RefCell<HashMap<RawFd, (File, [i128; 3])>>);

    fn state_of(file: &File) -> [i128; 3] {
        let metadata = file.metadata().unwrap();
        [metadata.len().into(), metadata.nlink().into(), metadata.mtime().into()]
    }

    impl Queue for Comparing {
        fn start() -> io::Result<Self> {
            Ok(Self::default())
        }

        fn is_local(folder: &Path) -> bool {
            !folder.ends_with("remote")
        }

        fn watch(&self, path: &Path) -> io::Result<OwnedFd> {
            let file = File::open(path)?;
            self.0.borrow_mut().insert(file.as_raw_fd(), (file.try_clone()?, state_of(&file)));
            Ok(file.into())
        }

        fn changed(&self, _most: usize) -> io::Result<Vec<RawFd>> {
            let mut changed = Vec::new();
            for (descriptor, (file, state)) in self.0.borrow_mut().iter_mut() {
                if std::mem::replace(state, state_of(file)) != *state {
                    changed.push(*descriptor);
                }
            }
            Ok(changed)
        }
    }

    fn folder_with(names: &[&str]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        folder
    }

    fn edited_files(watcher: &Watcher<Comparing>) -> Vec<(WatchId, String)> {
        let mut edited = Vec::new();
        watcher.read_events(|event| {
            if let Event::FileEdited(id, name) = event {
                edited.push((id, name.to_str().unwrap().to_owned()));
            }
        });
        edited
    }

    #[test]
    fn an_edit_of_a_file_is_reported_for_its_folder() {
        let folder = folder_with(&["a", "b"]);
        let mut watcher = Watcher::start();
        let id = watcher.add(folder.path()).unwrap();
        std::fs::write(folder.path().join("b"), "more").unwrap();
        assert_eq!(edited_files(&watcher), [(id, "b".to_owned())]);
    }

    #[test]
    fn a_file_that_was_replaced_is_watched_once_its_folder_is_added_again() {
        let folder = folder_with(&["a", ".new"]);
        let mut watcher = Watcher::start();
        let id = watcher.add(folder.path()).unwrap();
        std::fs::rename(folder.path().join(".new"), folder.path().join("a")).unwrap();
        assert_eq!(watcher.add(folder.path()), Some(id));
        assert_eq!(edited_files(&watcher), []);
        std::fs::write(folder.path().join("a"), "more").unwrap();
        assert_eq!(edited_files(&watcher), [(id, "a".to_owned())]);
    }

    #[test]
    fn removing_a_watch_closes_its_files() {
        let folder = folder_with(&["a", "b"]);
        let mut watcher = Watcher::<Comparing>::start();
        let id = watcher.add(folder.path()).unwrap();
        assert_eq!(OPEN_FILES.get(), 3);
        watcher.remove(id);
        assert_eq!(OPEN_FILES.get(), 0);
    }

    #[test]
    fn too_many_files_end_the_watching_and_are_closed() {
        let folder = folder_with(&["a", "b", "c"]);
        let mut watcher = Watcher::with(Some(Comparing::default()), 3);
        assert_eq!(watcher.add(folder.path()), None);
        assert!(!watcher.is_active());
        assert_eq!(OPEN_FILES.get(), 0);
    }

    #[test]
    fn a_remote_folder_ends_the_watching() {
        let mut watcher = Watcher::<Comparing>::start();
        watcher.prepare(Path::new("remote"), Path::new("remote"));
        assert!(!watcher.is_active());
    }
}

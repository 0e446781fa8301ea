//! Learning what changed in a set of files and folders, without looking at each.
//!
//! While a folder is open for watching, no folder above it can be renamed. So only the top of the
//! project is opened, and its changes are matched to the watches by their paths.

mod subtree;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::subtree::{Change, Subtree};
use super::{fs, path};
use crate::platform::watch_event::{Event, WatchId};

/// Change notifications from the kernel. Where there are none, or they can't be relied on,
/// [`Watcher::is_active`] says so and the caller has to look for itself.
pub struct Watcher {
    is_active: bool,
    subtrees: RefCell<Vec<Subtree>>,
    watches: RefCell<Watches>,
}

/// The paths here are in lower case, since a change is reported as its maker spelled it.
#[derive(Default)]
struct Watches {
    by_path: BTreeMap<PathBuf, WatchId>,
    paths: BTreeMap<WatchId, PathBuf>,
    last_number: i32,
}

impl Watcher {
    pub fn start() -> Self {
        Self { is_active: true, subtrees: RefCell::default(), watches: RefCell::default() }
    }

    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// Prepares to watch what is below `folder`. `top` is that folder or one above it, and is the
    /// only one that is kept open. It gives up on notifications if other machines may change them.
    pub fn prepare(&mut self, folder: &Path, top: &Path) {
        self.open_subtree(top);
        // Wine reports on a subfolder only once it has been opened after its parent. Reading the
        // catalog does that from `folder` down.
        let way: Vec<_> = folder.ancestors().take_while(|step| *step != top).collect();
        for step in way.into_iter().rev() {
            let _ = fs::status(step);
        }
    }

    fn open_subtree(&mut self, top: &Path) {
        let Ok((identity, ..)) = fs::status(top) else { return };
        let subtrees = self.subtrees.get_mut();
        if !self.is_active || subtrees.iter().any(|it| it.top == top && it.identity == identity) {
            return;
        }
        subtrees.retain(|subtree| subtree.top != top);
        match Subtree::start(top) {
            Ok(subtree) if !path::is_remote(top) => subtrees.push(subtree),
            _ => {
                subtrees.clear();
                self.is_active = false;
            }
        }
    }

    /// Watches a file, or a folder and its direct children, if that was prepared for.
    pub fn add(&mut self, path: &Path) -> Option<WatchId> {
        if !self.subtrees.get_mut().iter().any(|subtree| path.starts_with(&subtree.top)) {
            return None;
        }
        let Watches { by_path, paths, last_number } = self.watches.get_mut();
        let watch = by_path.entry(lower_case(path)).or_insert_with_key(|path| {
            *last_number = last_number.wrapping_add(1);
            paths.insert(WatchId(*last_number), path.clone());
            WatchId(*last_number)
        });
        Some(*watch)
    }

    pub fn remove(&mut self, watch: WatchId) {
        self.watches.get_mut().remove(watch);
    }

    /// Passes each event since the last call to `handle`.
    pub fn read_events(&self, mut handle: impl FnMut(Event<'_>)) {
        let mut watches = self.watches.borrow_mut();
        self.subtrees.borrow_mut().retain_mut(|subtree| {
            let Ok(changes) = subtree.read() else {
                handle(Event::Overflow);
                return false;
            };
            for change in changes {
                watches.report(&change, &mut handle);
            }
            true
        });
    }
}

impl Watches {
    fn remove(&mut self, watch: WatchId) {
        if let Some(path) = self.paths.remove(&watch) {
            self.by_path.remove(&path);
        }
    }

    fn report(&mut self, change: &Change, handle: &mut impl FnMut(Event<'_>)) {
        let (Change::Edited(path) | Change::CameOrWent(path)) = change else {
            return handle(Event::Overflow);
        };
        let key = lower_case(path);
        if self.may_hide_watch(&key) {
            return handle(Event::Overflow);
        }
        let name = path.file_name().unwrap_or_default();
        let folder = key.parent().and_then(|folder| self.by_path.get(folder)).copied();
        if matches!(change, Change::CameOrWent(_)) {
            if let Some(folder) = folder {
                handle(Event::EntryChanged(folder, name));
            }
            // What is at these paths from now on is other files, which get other ids.
            let below = self.by_path.range(key.clone()..).take_while(|it| it.0.starts_with(&key));
            for watch in below.map(|(_, watch)| *watch).collect::<Vec<_>>() {
                self.remove(watch);
                handle(Event::Itself(watch));
            }
        } else if let Some(watch) = self.by_path.get(&key) {
            handle(Event::Itself(*watch));
        } else if let Some(folder) = folder
            && !path.is_dir()
        {
            handle(Event::FileEdited(folder, name));
        }
    }

    /// Whether `path` may be a watched one under a short name, such as `CLAUDE~1`. A change can be
    /// reported under either name.
    fn may_hide_watch(&self, path: &Path) -> bool {
        let is_short = |path: &&Path| {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let number = stem.rsplit_once('~').map(|(_, number)| number.parse::<u32>());
            stem.len() <= 8 && matches!(number, Some(Ok(_))) && !self.by_path.contains_key(*path)
        };
        let Some(folder) = path.ancestors().filter(is_short).last().and_then(Path::parent) else {
            return false;
        };
        let next = self.by_path.range(folder.to_owned()..).next();
        next.is_some_and(|(watched, _)| watched.starts_with(folder))
    }
}

fn lower_case(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}

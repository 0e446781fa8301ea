//! Learning what changed in a set of files and folders, without looking at each. Only Linux tells.

use std::ffi::OsStr;
#[cfg(not(target_os = "linux"))]
use std::path::Path;

#[cfg(target_os = "linux")]
pub use super::os::inotify::Watcher;

/// A watched file or folder. It is the same under each of that file's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatchId(pub i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The watched file or folder, or its entry with this name, was changed, moved, added or removed.
    Changed(WatchId, Option<&'a OsStr>),
    /// The kernel dropped events, so anything may have changed.
    Overflow,
}

/// There is none on this system, so callers compare stamps.
#[cfg(not(target_os = "linux"))]
pub enum Watcher {}

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub fn start() -> Option<Self> {
        None
    }

    pub fn can_watch(&self, _folder: &Path) -> bool {
        match *self {}
    }

    pub fn add(&self, _path: &Path) -> Option<WatchId> {
        match *self {}
    }

    pub fn has_run_out(&self) -> bool {
        match *self {}
    }

    pub fn remove(&self, _watch: WatchId) {
        match *self {}
    }

    pub fn has_events(&self) -> bool {
        match *self {}
    }

    pub fn read_events(&self, _handle: impl FnMut(Event<'_>)) {
        match *self {}
    }
}

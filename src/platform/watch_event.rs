//! What a watcher of files and folders reports.

use std::ffi::OsStr;

/// A watched file or folder. On Unix it is the same under each of that file's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId(pub(super) i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The watched file or folder itself was changed, moved or removed.
    Itself(WatchId),
    /// A file in the watched folder has other contents or permissions.
    FileEdited(WatchId, &'a OsStr),
    /// A name in the watched folder came or went, or a subfolder has other permissions.
    EntryChanged(WatchId, &'a OsStr),
    /// The kernel dropped events, so anything may have changed.
    Overflow,
}

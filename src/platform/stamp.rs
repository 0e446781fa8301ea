//! Telling from `stat` alone whether a file has changed since it was read.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use super::clock::Moment;
use super::os;
pub use super::os::fs::{FileId, identity_and_size};

/// Identifies one version of a file.
///
/// It holds the change time, which programs can't set, and not the modification time, which
/// `cp -p`, `rsync` and `tar` restore. A change of mode or owner moves it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub identity: FileId,
    pub size: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// The stamp of whatever `path` leads to, if anything.
    pub fn of(path: &Path) -> Option<Self> {
        Self::read(path).ok()
    }

    /// As [`Self::of`], with the reason if there is none.
    pub fn read(path: &Path) -> io::Result<Self> {
        os::fs::status(path).map(Self::new)
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        Self::with_metadata(file, &file.metadata()?)
    }

    /// As [`Self::of_file`], without asking again for what `metadata` has.
    pub(super) fn with_metadata(file: &File, metadata: &Metadata) -> io::Result<Self> {
        os::fs::status_of_file(file, metadata).map(Self::new)
    }

    fn new((identity, size, changed): os::fs::Status) -> Self {
        Self { identity, size, changed }
    }

    /// Whether any further edit is sure to give another stamp.
    ///
    /// File times advance in ticks, so a second edit within the tick of the first can leave the
    /// same stamp. Git calls such a file "racily clean"; like Git, we read it again.
    pub fn is_settled(&self, now: Moment) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick_ms = if nanoseconds == 0 { 2_000 } else { 20 };
        let changed_ms = seconds.saturating_mul(1_000).saturating_add(nanoseconds / 1_000_000);
        now.unix_ms.abs_diff(changed_ms) > tick_ms
    }
}

/// The paths that some cached value was made from, absent ones included.
#[derive(Debug)]
pub struct FileStamps {
    files: Vec<(PathBuf, Option<Stamp>)>,
    taken_at: Moment,
    settled: bool,
}

impl FileStamps {
    pub fn new(now: Moment) -> Self {
        Self { files: Vec::new(), taken_at: now, settled: true }
    }

    /// Notes `path` as it is now. Call this before reading it, so no edit falls in between.
    pub fn record(&mut self, path: &Path) -> Option<Stamp> {
        let stamp = Stamp::of(path);
        self.settled &= stamp.is_none_or(|stamp| stamp.is_settled(self.taken_at));
        self.files.push((path.to_owned(), stamp));
        stamp
    }

    /// Notes the file at `path` through the nearest folder on the way to it that is missing, if
    /// there is one. Files below one missing folder then share a single `stat`.
    pub fn record_optional(&mut self, path: &Path) -> Option<Stamp> {
        let is_missing = |folder: &&Path| Stamp::of(folder).is_none();
        let Some(folder) = path.ancestors().skip(1).take_while(is_missing).last() else {
            return self.record(path);
        };
        if !self.files.iter().any(|(known, _)| known == folder) {
            self.files.push((folder.to_owned(), None));
        }
        None
    }

    /// Adds the files of `other`, as they were when it noted them.
    pub fn extend(&mut self, other: &Self) {
        self.settled &= other.settled;
        self.files.extend(other.files.iter().cloned());
    }

    /// Makes the value count as changed from the start, so that it isn't used again.
    pub fn expire(&mut self) {
        self.settled = false;
    }

    /// Whether any of the files has changed, or is too new to tell.
    pub fn have_changed(&self) -> bool {
        !self.settled || self.files.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }
}

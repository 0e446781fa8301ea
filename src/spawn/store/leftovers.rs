//! Removing the files that a process left in the state folder when it died.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::platform::clock::{self, Moment};
use crate::platform::fs;

/// A file is locked only just after it is created, so a young one is left alone.
const MIN_AGE: Duration = Duration::from_secs(600);

/// Removes the files in `folder` that `is_leftover` picks, unless a process may be using them.
pub fn remove(folder: &Path, now: Moment, is_leftover: impl Fn(&Path) -> bool) {
    let Ok(entries) = folder.read_dir() else { return };
    for path in entries.flatten().map(|entry| entry.path()) {
        if is_leftover(&path) && age(&path, now) >= Some(MIN_AGE) && !fs::is_locked(&path) {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// When the file was last written, in milliseconds since 1970.
pub fn modified_ms(path: &Path) -> Option<i64> {
    let modified = path.metadata().ok()?.modified().ok()?;
    Some(clock::milliseconds(modified.duration_since(UNIX_EPOCH).ok()?))
}

/// How long ago the file was last written.
pub fn age(path: &Path, now: Moment) -> Option<Duration> {
    u64::try_from(now.unix_ms - modified_ms(path)?).ok().map(Duration::from_millis)
}

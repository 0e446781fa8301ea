//! The temporary folder of one fetch. It holds a whole repository, which may be private.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::platform::fs::{self, RegularFile};

const PREFIX: &str = "skillgate-fetch-";
const LOCK_FILE: &str = "lock";

/// It is removed when it is dropped, or else by the next fetch.
pub struct Scratch {
    /// Only this user can enter it.
    pub path: PathBuf,
    /// Tells other processes that the folder is in use. It is closed before the folder is removed.
    _lock: File,
    _folder: TempDir,
}

impl Scratch {
    pub fn create_in(parent: &Path) -> io::Result<Self> {
        remove_abandoned(parent);
        let folder = TempDir::with_prefix_in(PREFIX, parent)?;
        let mut lock = fs::open_private(&folder.path().join(LOCK_FILE))?;
        // The file stays empty until it is locked, and where the file system has no locks.
        if fs::lock(&lock, Duration::from_secs(1)).is_ok() {
            lock.write_all(b"locked\n")?;
        }
        let path = folder.path().join("private");
        fs::create_private_folder(&path)?;
        Ok(Self { path, _lock: lock, _folder: folder })
    }
}

/// Removes the folders of this user's fetches that were interrupted.
fn remove_abandoned(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|file_type| file_type.is_dir())
            && is_abandoned(&entry.path())
        {
            // What can't be removed now is tried again by the next fetch.
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

fn is_abandoned(folder: &Path) -> bool {
    let Ok(lock) = RegularFile::open_no_follow(&folder.join(LOCK_FILE)) else { return false };
    lock.is_private() && lock.metadata.len() > 0 && lock.file.try_lock_shared().is_ok()
}

//! A folder that holds one revision of a source, in a project or in the cache.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::digest;
use super::lock::LockedSource;
use crate::platform::fs::{self, RegularFile};

/// The most that one skill may hold, whether it is pinned or not, and so the largest file.
pub const MAX_SKILL_BYTES: u64 = 16 << 20;
/// The most files that are served of one skill, and so the most that are pinned.
pub const MAX_SKILL_FILES: usize = 512;
pub const MAX_SOURCE_BYTES: u64 = 256 << 20;
pub const NOT_IN_LOCK: &str = "not in the lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const NEW_FOLDER: &str = ".new";
const OLD_FOLDER: &str = ".old";

/// The bytes of files, which can be had only by their digest.
#[derive(Default)]
pub struct Files(HashMap<String, Vec<u8>>);

impl Files {
    /// Keeps `bytes`, and returns their digest.
    pub fn insert(&mut self, bytes: Vec<u8>) -> String {
        let digest = digest::of_file(&bytes);
        self.0.insert(digest.clone(), bytes);
        digest
    }

    pub fn get(&self, digest: &str) -> Option<&[u8]> {
        self.0.get(digest).map(Vec::as_slice)
    }

    pub fn has_all(&self, locked: &LockedSource) -> bool {
        locked.files().iter().all(|file| self.0.contains_key(file.digest))
    }

    /// Reads those files of `locked` that `folder` has unchanged.
    pub fn read_folder(&mut self, folder: &Path, locked: &LockedSource) {
        for file in locked.files() {
            if !self.0.contains_key(file.digest)
                && let Ok(bytes) = read(&folder.join(&file.path))
                && digest::of_file(&bytes) == file.digest
            {
                self.0.insert(file.digest.to_owned(), bytes);
            }
        }
    }
}

/// Each path in which `folder` differs from the lock, and how.
pub fn differences(folder: &Path, locked: &LockedSource) -> BTreeMap<PathBuf, &'static str> {
    let mut differences = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
        if !entry.file_type().is_dir()
            && let Ok(path) = entry.path().strip_prefix(folder)
        {
            differences.insert(path.to_owned(), NOT_IN_LOCK);
        }
    }
    for file in locked.files() {
        let is_there = differences.remove(Path::new(&file.path)).is_some();
        let path = folder.join(&file.path);
        let difference = if !is_there {
            "missing"
        } else if !read(&path).is_ok_and(|bytes| digest::of_file(&bytes) == file.digest) {
            "modified"
        } else if fs::executable_bit(&path).is_some_and(|bit| bit != file.is_executable) {
            "wrong mode"
        } else {
            continue;
        };
        differences.insert(file.path.into(), difference);
    }
    differences
}

/// Makes `folder` hold exactly the files of `locked`. They are written beside it and then moved,
/// so it never holds a part of them.
pub fn write(folder: &Path, locked: &LockedSource, files: &Files) -> io::Result<()> {
    let _lock = lock_parent(folder)?;
    if folder.is_dir() && !folder.is_symlink() && differences(folder, locked).is_empty() {
        return Ok(());
    }
    let (new, old) = (folder.with_file_name(NEW_FOLDER), folder.with_file_name(OLD_FOLDER));
    // A command that was interrupted may have left these.
    remove_any(&new)?;
    remove_any(&old)?;
    std::fs::create_dir(&new)?;
    if let Err(error) = fill(&new, locked, files) {
        let _ = remove_any(&new);
        return Err(error);
    }
    if folder.symlink_metadata().is_ok() {
        fs::rename(folder, &old)?;
    }
    fs::rename(&new, folder)?;
    remove_any(&old)
}

/// Removes `folder`. It is moved first, so it never holds a part of its files.
pub fn remove(folder: &Path) -> io::Result<()> {
    let _lock = lock_parent(folder)?;
    let old = folder.with_file_name(OLD_FOLDER);
    remove_any(&old)?;
    fs::rename(folder, &old)?;
    remove_any(&old)
}

fn fill(folder: &Path, locked: &LockedSource, files: &Files) -> io::Result<()> {
    let mut total = 0;
    for file in locked.files() {
        let bytes = files.get(file.digest).ok_or(io::ErrorKind::NotFound)?;
        total += bytes.len() as u64;
        if total > MAX_SOURCE_BYTES {
            return Err(io::Error::other("the source is larger than the limit of 256 MiB"));
        }
        let path = folder.join(&file.path);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::create_new(&path, file.is_executable)?.write_all(bytes)?;
    }
    Ok(())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    RegularFile::open_no_follow(path)?.read(MAX_SKILL_BYTES)
}

fn lock_parent(folder: &Path) -> io::Result<fs::FolderLock> {
    fs::lock_folder(folder.parent().unwrap_or(folder), LOCK_TIMEOUT)
}

/// Removes whatever is at `path`, without following a link.
fn remove_any(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => std::fs::remove_dir_all(path),
        Ok(_) => std::fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

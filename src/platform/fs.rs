//! Reading, replacing and locking files without trusting what a path leads to.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[cfg(test)]
pub use super::os::fs::symlink;
pub use super::os::fs::{
    FolderLock, MAKE_PRIVATE, create_new, create_private_folder, executable_bit, is_in_use,
    is_readable_by_others, is_writable, open_private, read_exact_at, rename, truncate, try_lock,
    unlock,
};
use super::path::PathExt;
use super::stamp::Stamp;
use super::{os, random};

/// A file that is open for reading, and is not a folder, a pipe or a device.
pub struct RegularFile {
    pub file: File,
    pub metadata: Metadata,
    pub stamp: Stamp,
}

impl RegularFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::from_file(os::fs::open(path)?)
    }

    /// Opens `path`, whose last part must not be a symlink.
    pub fn open_no_follow(path: &Path) -> io::Result<Self> {
        Self::from_file(os::fs::open_no_follow(path)?)
    }

    /// Opens a path that was resolved and checked, failing if a symlink was put on it since.
    /// Where the kernel can't check every part, only the last is checked.
    pub fn open_resolved(path: &Path) -> io::Result<Self> {
        Self::from_file(os::fs::open_without_symlinks(path)?)
    }

    fn from_file(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        Ok(Self { stamp: Stamp::with_metadata(&file, &metadata)?, file, metadata })
    }

    /// The whole file, unless it holds more than `limit` bytes.
    pub fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        let too_large = || {
            let message = format!("larger than the limit of {limit} bytes");
            io::Error::new(io::ErrorKind::FileTooLarge, message)
        };
        if self.metadata.len() > limit {
            return Err(too_large());
        }
        let size = usize::try_from(self.metadata.len()).unwrap_or(0);
        let mut bytes = vec![0; size + 1];
        let count = (&self.file).read(&mut bytes)?;
        bytes.truncate(count);
        // A read that had room for more and got just the file's size has reached its end.
        if count != size {
            (&self.file).take(limit + 1 - count as u64).read_to_end(&mut bytes)?;
        }
        if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
    }

    /// Whether this user owns the file and nobody else may use it.
    pub fn is_private(&self) -> bool {
        os::fs::is_private(&self.file, &self.metadata)
    }

    /// Whether the file has more than one hard link.
    pub fn has_hard_links(&self) -> bool {
        os::fs::has_hard_links(&self.file, &self.metadata)
    }
}

/// The bytes of a regular file, or `None` if nothing is at `path`.
pub fn read_optional(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    match RegularFile::open(path) {
        Ok(file) => file.read(limit).map(Some),
        Err(error) if is_absent(&error) && !path.is_symlink() => Ok(None),
        Err(error) => Err(error),
    }
}

/// The paths in `folder`, in no order. One that can't be read has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// As [`open_private`], for the file `name` in a private `folder` that may not exist yet.
pub fn open_private_in(folder: &Path, name: &str) -> io::Result<File> {
    create_private_folder(folder)?;
    open_private(&folder.join(name))
}

/// Whether `error` means that nothing is at the path.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Who may use a file that [`replace`] writes.
#[derive(Clone, Copy)]
enum Access<'a> {
    /// As for any new file of this user.
    Default,
    OwnerOnly,
    /// As for this other file.
    Like(&'a Path),
}

/// Replaces `path` in one step with a file that only this user can ever have read.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, Access::OwnerOnly)
}

/// Replaces what `path` leads to in one step, keeping its permissions.
pub fn replace_keeping_mode(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match path.resolve() {
        Ok(target) => replace_like(&target, bytes, &target),
        Err(_) => replace(path, bytes, Access::Default),
    }
}

/// Replaces `path` in one step with a file that has the permissions of `model`.
pub fn replace_like(path: &Path, bytes: &[u8], model: &Path) -> io::Result<()> {
    replace(path, bytes, Access::Like(model))
}

/// Writes a temporary file beside `path`, and renames it over `path`.
fn replace(path: &Path, bytes: &[u8], access: Access<'_>) -> io::Result<()> {
    remove_abandoned_beside(path);
    match replace_once(path, bytes, access) {
        // Another writer took the temporary file for abandoned, just before it was locked.
        Err(error) if error.kind() == io::ErrorKind::NotFound => replace_once(path, bytes, access),
        result => result,
    }
}

fn replace_once(path: &Path, bytes: &[u8], access: Access<'_>) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let temporary = path.with_file_name(format!(".{name}.{}.tmp", random::hex(4)));
    let mut file = match access {
        Access::Default => File::create_new(&temporary)?,
        Access::OwnerOnly => os::fs::create_new_private(&temporary)?,
        Access::Like(model) => os::fs::create_new_like(&temporary, model)?,
    };
    // The lock keeps the file from being removed as a leftover, however long this takes.
    let _ = try_lock(&file);
    let mut write_and_rename = || {
        file.write_all(bytes)?;
        file.sync_all()?;
        rename(&temporary, path)
    };
    if let Err(error) = write_and_rename() {
        let _ = std::fs::remove_file(&temporary);
        return Err(error);
    }
    if let Some(folder) = path.parent() {
        // Some file systems can't sync a folder. The file is in place either way.
        let _ = os::fs::sync_folder(folder);
    }
    Ok(())
}

/// Removes the temporary files of processes that died while they were replacing `path`, or the
/// file that it leads to.
pub fn remove_abandoned(path: &Path) {
    remove_abandoned_beside(&path.resolve().unwrap_or_else(|_| path.to_owned()));
}

fn remove_abandoned_beside(path: &Path) {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return };
    // The parent of a bare name is empty, which can't be listed.
    let (folder, name) = (Path::new(".").join(folder), name.to_string_lossy());
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if target_of(&entry.file_name().to_string_lossy()) == Some(&name)
            && RegularFile::open_no_follow(&entry.path())
                .is_ok_and(|opened| !os::fs::is_locked(&opened.file))
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Whether `path` is named as the files are that [`replace`] writes first.
pub fn is_temporary(path: &Path) -> bool {
    target_of(&path.file_name().unwrap_or_default().to_string_lossy()).is_some()
}

/// The name of the file that the temporary file `name` is to replace.
fn target_of(name: &str) -> Option<&str> {
    let (target, tag) = name.strip_prefix('.')?.strip_suffix(".tmp")?.rsplit_once('.')?;
    (tag.len() == 8 && tag.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(target)
}

/// Takes the exclusive lock on `file`, giving up after about `timeout`.
///
/// A blocking lock would hang the server for as long as a stopped process holds it.
pub fn lock(file: &File, timeout: Duration) -> io::Result<()> {
    wait_for_lock(timeout, || Ok(if try_lock(file)? { Some(()) } else { None }))
}

/// As [`lock`], for a folder.
pub fn lock_folder(folder: &Path, timeout: Duration) -> io::Result<FolderLock> {
    wait_for_lock(timeout, || os::fs::try_lock_folder(folder))
}

fn wait_for_lock<Lock>(
    timeout: Duration,
    attempt: impl Fn() -> io::Result<Option<Lock>>,
) -> io::Result<Lock> {
    let mut waited = Duration::ZERO;
    let mut pause = Duration::from_micros(20);
    loop {
        if let Some(lock) = attempt()? {
            return Ok(lock);
        }
        if waited >= timeout {
            let message = "another process holds its lock and doesn't let go";
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        std::thread::sleep(pause);
        waited += pause;
        pause = (pause * 2).min(Duration::from_millis(1));
    }
}

/// Whether some process holds the lock on the file at `path`.
pub fn is_locked(path: &Path) -> bool {
    RegularFile::open(path).is_ok_and(|opened| os::fs::is_locked(&opened.file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_can_be_tried_without_waiting() {
        let folder = tempfile::tempdir().unwrap();
        let holder = open_private(&folder.path().join("lock")).unwrap();
        let other = open_private(&folder.path().join("lock")).unwrap();
        assert!(try_lock(&holder).unwrap());
        assert!(!try_lock(&other).unwrap());
        unlock(&holder).unwrap();
        assert!(try_lock(&other).unwrap());
    }
}

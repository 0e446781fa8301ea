//! Locks on files and folders, which keep out only those who ask for them.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// Takes the exclusive lock on `file` if it is free, and tells whether it was. It never waits.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Whether the exclusive lock on `file` is held through another opening of it. Close it afterwards.
pub fn is_locked(file: &File) -> bool {
    file.try_lock_shared().is_err()
}

pub fn unlock(file: &File) -> io::Result<()> {
    file.unlock()
}

/// The lock on a folder, held until this is dropped.
pub struct FolderLock {
    _folder: File,
}

/// Takes the lock on `folder` if it is free. It never waits.
pub fn try_lock_folder(folder: &Path) -> io::Result<Option<FolderLock>> {
    let folder = File::open(folder)?;
    Ok(if try_lock(&folder)? { Some(FolderLock { _folder: folder }) } else { None })
}

//! Locks that keep out only those who ask for them.
//!
//! Windows refuses to read or write the bytes that another handle has locked. So what is locked is
//! one byte far beyond the end of any file.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null;

use windows_sys::Win32::Foundation::{ERROR_ALREADY_EXISTS, ERROR_LOCK_VIOLATION, SetLastError};
use windows_sys::Win32::Storage::FileSystem::{
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::Threading::CreateMutexW;

use super::win32::{self, check};

/// The upper half of the offset of the locked byte.
const OFFSET_HIGH: u32 = 1 << 30;

/// Takes the exclusive lock on `file` if it is free, and tells whether it was. It never waits.
pub fn try_lock(file: &File) -> io::Result<bool> {
    try_lock_with(file, LOCKFILE_EXCLUSIVE_LOCK)
}

/// Whether the exclusive lock on `file` is held through another opening of it.
pub fn is_locked(file: &File) -> bool {
    let was_free = try_lock_with(file, 0).unwrap_or(false);
    if was_free {
        // Closing the file lets go too, but perhaps not at once.
        let _ = unlock(file);
    }
    !was_free
}

pub fn unlock(file: &File) -> io::Result<()> {
    // SAFETY: the file is open.
    check(unsafe { UnlockFile(file.as_raw_handle(), 0, OFFSET_HIGH, 1, 0) })
}

fn try_lock_with(file: &File, flags: u32) -> io::Result<bool> {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = OFFSET_HIGH;
    let flags = flags | LOCKFILE_FAIL_IMMEDIATELY;
    // SAFETY: the file is open for blocking calls, so `place` isn't used after this one returns.
    match check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &raw mut place) }) {
        Ok(()) => Ok(true),
        Err(error) if win32::has_code(&error, ERROR_LOCK_VIOLATION) => Ok(false),
        Err(error) => Err(error),
    }
}

/// The lock on a folder, held until this is dropped.
///
/// Windows can't lock a folder. In its place, the lock belongs to whoever creates a kernel object
/// named after the folder. That object goes when its handle is closed, as it is in a crash.
pub struct FolderLock {
    _object: OwnedHandle,
}

/// Takes the lock on `folder` if it is free. It never waits.
pub fn try_lock_folder(folder: &Path) -> io::Result<Option<FolderLock>> {
    let (identity, ..) = super::fs::status(folder)?;
    let name = format!(r"Global\skillgate-folder-{}-{}", identity.volume, identity.number());
    let name = win32::wide(name)?;
    // SAFETY: the name ends in a zero, and the handle is new.
    let created = unsafe {
        SetLastError(0);
        win32::own(CreateMutexW(null(), 0, name.as_ptr()))
    };
    match created {
        Ok(_) if win32::has_code(&io::Error::last_os_error(), ERROR_ALREADY_EXISTS) => Ok(None),
        Ok(object) => Ok(Some(FolderLock { _object: object })),
        // Another user has it.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        Err(error) => Err(error),
    }
}

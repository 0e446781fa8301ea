//! The file operations that differ between systems: safe opening, permissions, identity and locks.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io;
#[cfg(test)]
pub use std::os::unix::fs::symlink;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// `NONBLOCK`, so that opening a FIFO returns at once and can be refused.
const READ: OFlags =
    OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;

/// How to make a file private, as the fix in a message.
pub const MAKE_PRIVATE: &str = "own it, and `chmod 600` it";

/// Identifies a file, whichever of its names it is reached by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }

    /// Tells the file from the others on its file system. A rename doesn't change it.
    pub fn number(self) -> u64 {
        self.inode
    }
}

/// A file's identity, its size, and when its content or attributes last changed, in seconds since
/// 1970 and nanoseconds.
pub type Status = (FileId, u64, (i64, i64));

pub fn status(path: &Path) -> io::Result<Status> {
    Ok(status_in(&path.metadata()?))
}

pub fn status_of_file(_file: &File, metadata: &Metadata) -> io::Result<Status> {
    Ok(status_in(metadata))
}

fn status_in(metadata: &Metadata) -> Status {
    (FileId::of(metadata), metadata.len(), (metadata.ctime(), metadata.ctime_nsec()))
}

/// The identity and size of whatever `path` leads to, for a file that we keep writing.
///
/// Once Linux has been asked for a file's times, it makes the next write record exact ones, which
/// costs that write a journal entry. So this doesn't ask.
pub fn identity_and_size(path: &Path) -> Option<(FileId, u64)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        if let Ok(stat) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE) {
            let device = makedev(stat.stx_dev_major, stat.stx_dev_minor);
            return Some((FileId { device, inode: stat.stx_ino }, stat.stx_size));
        }
    }
    let metadata = path.metadata().ok()?;
    Some((FileId::of(&metadata), metadata.len()))
}

/// Opens `path` for reading, without waiting even if it is a pipe or a device.
pub fn open(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, READ, Mode::empty())?.into())
}

/// As [`open`], but fails if the last part of `path` is a symlink.
pub fn open_no_follow(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, READ | OFlags::NOFOLLOW, Mode::empty())?.into())
}

/// As [`open`], but fails if any part of `path` is a symlink, where the kernel can check that.
pub fn open_without_symlinks(path: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, ResolveFlags, openat2};
        use rustix::io::Errno;
        match openat2(CWD, path, READ, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::NOSYS | Errno::PERM) => {}
            opened => return Ok(opened?.into()),
        }
    }
    open_no_follow(path)
}

/// Whether this user owns the file and nobody else may use it.
pub fn is_private(_file: &File, metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
        && metadata.mode() & 0o7777 == PRIVATE_FILE
}

/// Whether `path` leads to a regular file whose permissions let other users read it.
pub fn is_readable_by_others(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o044 != 0)
}

/// Whether the file has more than one hard link.
pub fn has_hard_links(_file: &File, metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

/// Fills `buffer` from `offset` on, without moving the file's position.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Whether the file at `path` is marked as executable. `None` if that can't be told.
pub fn executable_bit(path: &Path) -> Option<bool> {
    Some(path.metadata().ok()?.mode() & 0o100 != 0)
}

/// Creates a file for writing, with this user's usual rights. It fails if anything is at `path`.
pub fn create_new(path: &Path, is_executable: bool) -> io::Result<File> {
    let mode = if is_executable { 0o777 } else { 0o666 };
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)
}

/// Whether this user may change what `path` leads to.
pub fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Creates `path` and its parents for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(path)
}

/// Opens a file for reading and appending, creating it for this user alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).mode(PRIVATE_FILE);
    options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

/// Creates a file for writing, for this user alone. It fails if anything is at `path`.
pub fn create_new_private(path: &Path) -> io::Result<File> {
    create_new_with(path, Permissions::from_mode(PRIVATE_FILE))
}

/// Creates a file for writing, with the permissions of `model`. It fails if anything is at `path`.
pub fn create_new_like(path: &Path, model: &Path) -> io::Result<File> {
    create_new_with(path, model.metadata()?.permissions())
}

fn create_new_with(path: &Path, permissions: Permissions) -> io::Result<File> {
    let file = OpenOptions::new().write(true).create_new(true).mode(PRIVATE_FILE).open(path)?;
    // The umask may have taken away even the owner's rights.
    if let Err(error) = file.set_permissions(permissions) {
        let _ = std::fs::remove_file(path);
        return Err(error);
    }
    Ok(file)
}

/// Cuts a file from [`open_private`] to `length`.
pub fn truncate(file: &File, length: u64) -> io::Result<()> {
    file.set_len(length)
}

/// Whether a rename may have failed only because some program has a file open.
pub fn is_in_use(_error: &io::Error) -> bool {
    false
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(from, to)
}

/// Makes a rename in `folder` survive a loss of power.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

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

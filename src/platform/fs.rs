//! Reading, replacing and locking files without trusting what a path leads to.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

/// `NONBLOCK`, so that opening a FIFO returns at once and can be refused.
const READ: OFlags =
    OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
const PRIVATE_FILE: u32 = 0o600;

/// A file that is known to be a regular one.
pub struct Regular {
    pub file: File,
    pub metadata: Metadata,
}

impl Regular {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::check(rustix::fs::open(path, READ, Mode::empty())?.into())
    }

    /// Opens `path`, whose last part must not be a symlink.
    pub fn open_no_follow(path: &Path) -> io::Result<Self> {
        Self::check(rustix::fs::open(path, READ | OFlags::NOFOLLOW, Mode::empty())?.into())
    }

    /// Opens a path that was resolved and checked, failing if a symlink was put on it since.
    /// Where the kernel can't check every part, only the last is checked.
    pub fn open_resolved(path: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{CWD, ResolveFlags, openat2};
            use rustix::io::Errno;
            match openat2(CWD, path, READ, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                Err(Errno::NOSYS | Errno::PERM) => {}
                opened => return Self::check(opened?.into()),
            }
        }
        Self::open_no_follow(path)
    }

    fn check(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        Ok(Self { file, metadata })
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
        let mut bytes = Vec::with_capacity(usize::try_from(self.metadata.len()).unwrap_or(0) + 1);
        let count = (&self.file).take(limit + 1).read_to_end(&mut bytes)?;
        if count as u64 > limit { Err(too_large()) } else { Ok(bytes) }
    }

    /// Whether this user owns the file and nobody else may use it.
    pub fn is_private(&self) -> bool {
        self.metadata.uid() == rustix::process::geteuid().as_raw()
            && self.metadata.mode() & 0o7777 == PRIVATE_FILE
    }

    pub fn has_other_names(&self) -> bool {
        self.metadata.nlink() > 1
    }
}

/// The bytes of a regular file, or `None` if nothing is at `path`.
pub fn read_optional(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    match Regular::open(path) {
        Ok(regular) => regular.read(limit).map(Some),
        Err(error) if is_absent(&error) && !path.is_symlink() => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Creates `path` and its parents for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for reading and appending, creating it for this user alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).mode(PRIVATE_FILE);
    options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

/// Replaces `path` in one step with a file that only this user can ever have read.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, Some(Permissions::from_mode(PRIVATE_FILE)))
}

/// Replaces what `path` leads to in one step, keeping its mode.
pub fn replace_keeping_mode(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match path.canonicalize() {
        Ok(target) => replace(&target, bytes, Some(target.metadata()?.permissions())),
        Err(_) => replace(path, bytes, None),
    }
}

/// Replaces `path` in one step with a file that has the mode of `model`.
pub fn replace_like(path: &Path, bytes: &[u8], model: &Path) -> io::Result<()> {
    replace(path, bytes, Some(model.metadata()?.permissions()))
}

fn replace(path: &Path, bytes: &[u8], permissions: Option<Permissions>) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let draft = path.with_file_name(format!(".{name}.{}.tmp", super::random::hex(4)));
    let mode = if permissions.is_some() { PRIVATE_FILE } else { 0o666 };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
    let written = file
        .write_all(bytes)
        .and_then(|()| permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions)))
        .and_then(|()| file.sync_all())
        .and_then(|()| std::fs::rename(&draft, path));
    if written.is_err() {
        let _ = std::fs::remove_file(&draft);
    }
    written?;
    // Some file systems can't sync a folder. The file is in place either way.
    let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
    Ok(())
}

/// Takes the exclusive lock on `file`, giving up after about `patience`.
///
/// A blocking lock would hang the server for as long as a stopped process holds it.
pub fn lock(file: &File, patience: Duration) -> io::Result<()> {
    let mut waited = Duration::ZERO;
    let mut pause = Duration::from_micros(20);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if waited >= patience => {
                let message = "another process holds its lock and doesn't let go";
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
        }
        waited += pause;
        pause = (pause * 2).min(Duration::from_millis(1));
    }
}

/// Whether some process holds the lock on the file at `path`.
pub fn is_locked(path: &Path) -> bool {
    Regular::open(path).is_ok_and(|regular| regular.file.try_lock_shared().is_err())
}

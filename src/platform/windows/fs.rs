//! The file operations that differ between systems: safe opening, permissions, identity and locks.

use std::ffi::OsStr;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_ALREADY_EXISTS, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION, GENERIC_WRITE,
    SetLastError,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_BASIC_INFO,
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_GENERIC_READ,
    FILE_GENERIC_WRITE, FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE,
    FILE_TYPE_DISK, FILE_WRITE_DATA, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx, GetFileType, GetFinalPathNameByHandleW, LOCKFILE_EXCLUSIVE_LOCK,
    LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, OPEN_ALWAYS, ReOpenFile, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::Threading::CreateMutexW;

use super::access::{self, Descriptor};
use super::path;
use super::win32::{self, check};

/// How to make a file private, as the fix in a message.
pub const MAKE_PRIVATE: &str = "own it, and remove all other users on its Security tab";

/// Others may read, write, rename and remove the files that we have open.
const SHARE_ALL: u32 = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
/// Windows counts time in steps of 100 ns since 1601.
const STEPS_PER_SECOND: i64 = 10_000_000;
const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;

/// Identifies a file, whichever of its names it is reached by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub(super) volume: u32,
    index: u64,
}

impl FileId {
    /// Tells the file from the others on its file system. A rename doesn't change it.
    pub fn number(self) -> u64 {
        self.index
    }
}

/// A file's identity, its size, and when its content or attributes last changed, in seconds since
/// 1970 and nanoseconds.
pub type Status = (FileId, u64, (i64, i64));

pub fn status(path: &Path) -> io::Result<Status> {
    status_of_handle(&open_with(path, FILE_READ_ATTRIBUTES)?)
}

pub fn status_of_file(file: &File, _metadata: &Metadata) -> io::Result<Status> {
    status_of_handle(file)
}

fn status_of_handle(file: &File) -> io::Result<Status> {
    let found = information(file)?;
    let mut times = FILE_BASIC_INFO::default();
    let (buffer, size) = ((&raw mut times).cast(), win32::size::<FILE_BASIC_INFO>());
    // SAFETY: the file is open, and the buffer is of the type that is asked for.
    check(unsafe {
        GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, buffer, size)
    })?;
    // FAT keeps no change time.
    let steps = if times.ChangeTime == 0 { times.LastWriteTime } else { times.ChangeTime };
    let seconds = steps / STEPS_PER_SECOND - SECONDS_FROM_1601_TO_1970;
    let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let index = join(found.nFileIndexHigh, found.nFileIndexLow);
    Ok((
        FileId { volume: found.dwVolumeSerialNumber, index },
        join(found.nFileSizeHigh, found.nFileSizeLow),
        (seconds, steps % STEPS_PER_SECOND * 100),
    ))
}

fn information(file: &File) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the file is open.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut found) })?;
    Ok(found)
}

/// The identity and size of whatever `path` leads to.
pub fn identity_and_size(path: &Path) -> Option<(FileId, u64)> {
    let (identity, size, _) = status(path).ok()?;
    Some((identity, size))
}

/// Opens a file or a folder.
fn open_with(path: &Path, access: u32) -> io::Result<File> {
    OpenOptions::new().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// Opens `path` for reading, unless it is a pipe or a device.
pub fn open(path: &Path) -> io::Result<File> {
    let file = open_with(path, FILE_GENERIC_READ)?;
    // SAFETY: the file is open.
    if unsafe { GetFileType(file.as_raw_handle()) } != FILE_TYPE_DISK {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    Ok(file)
}

/// As [`open`], but fails if the last part of `path` is a symlink or a junction.
pub fn open_no_follow(path: &Path) -> io::Result<File> {
    // The flag that opens a link itself would also keep a file in the cloud from being fetched.
    if path.is_symlink() { Err(is_a_link()) } else { open(path) }
}

/// As [`open`], but fails if any part of `path` is a symlink or a junction.
pub fn open_without_symlinks(path: &Path) -> io::Result<File> {
    let file = open_no_follow(path)?;
    // SAFETY: the file is open, and the buffer has the given length.
    let reached = win32::read_text(|buffer, length| unsafe {
        GetFinalPathNameByHandleW(file.as_raw_handle(), buffer, length, 0)
    })?;
    let reached = path::without_verbatim_prefix(Path::new(&reached));
    let names = |path: &Path| path.iter().map(OsStr::to_ascii_lowercase).collect::<Vec<_>>();
    if names(&reached) == names(path) { Ok(file) } else { Err(is_a_link()) }
}

fn is_a_link() -> io::Error {
    io::Error::other("a link is in the way")
}

/// Whether this user owns the file and nobody else may use it.
pub fn is_private(file: &File, _metadata: &Metadata) -> bool {
    matches!(access::is_open_to_others(file), Ok(false))
}

/// Whether `path` leads to a regular file whose access list names other users.
pub fn is_readable_by_others(path: &Path) -> bool {
    path.is_file() && open(path).and_then(|file| access::is_open_to_others(&file)).unwrap_or(false)
}

/// Whether the file may have more than one hard link.
pub fn has_hard_links(file: &File, _metadata: &Metadata) -> bool {
    !information(file).is_ok_and(|found| found.nNumberOfLinks <= 1)
}

/// Fills `buffer` from `offset` on, and leaves the file's position where it was.
pub fn read_exact_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let position = file.stream_position()?;
    file.seek(SeekFrom::Start(offset))?;
    let read = file.read_exact(buffer);
    file.seek(SeekFrom::Start(position))?;
    read
}

/// Whether the file at `path` is marked as executable. Windows has no such mark.
pub fn executable_bit(_path: &Path) -> Option<bool> {
    None
}

/// Creates a file for writing, with this user's usual rights. It fails if anything is at `path`.
pub fn create_new(path: &Path, _is_executable: bool) -> io::Result<File> {
    File::create_new(path)
}

/// Whether this user may change what `path` leads to.
pub fn is_writable(path: &Path) -> bool {
    match open_with(path, FILE_WRITE_DATA) {
        Ok(_) => true,
        Err(error) => win32::has_code(&error, ERROR_SHARING_VIOLATION),
    }
}

/// Creates `path` and its parents for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        create_private_folder(parent)?;
    }
    let (name, descriptor) = (path::for_api(path)?, Descriptor::private_folder()?);
    let attributes = descriptor.attributes();
    // SAFETY: the name ends in a zero, and the descriptor outlives the call.
    match check(unsafe { CreateDirectoryW(name.as_ptr(), &raw const attributes) }) {
        Err(_) if path.is_dir() => Ok(()),
        created => created,
    }
}

/// Opens a file for reading and appending, creating it for this user alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    // Without the right to write anywhere, each write goes to the end.
    let access = FILE_GENERIC_READ | (FILE_GENERIC_WRITE & !FILE_WRITE_DATA);
    let file = create(path, access, OPEN_ALWAYS, &Descriptor::private_file()?)?;
    if file.metadata()?.is_symlink() { Err(is_a_link()) } else { Ok(file) }
}

/// Creates a file for writing, for this user alone. It fails if anything is at `path`.
pub fn create_new_private(path: &Path) -> io::Result<File> {
    create(path, GENERIC_WRITE, CREATE_NEW, &Descriptor::private_file()?)
}

/// Creates a file for writing, with the permissions of `model`. It fails if anything is at `path`.
pub fn create_new_like(path: &Path, model: &Path) -> io::Result<File> {
    create(path, GENERIC_WRITE, CREATE_NEW, &Descriptor::like(model)?)
}

/// The standard library can't give a file its access list at birth, and a later one wouldn't stop
/// whoever opened the file in between.
fn create(path: &Path, access: u32, how: u32, descriptor: &Descriptor) -> io::Result<File> {
    let (name, attributes) = (path::for_api(path)?, descriptor.attributes());
    let (attributes, flags) = (&raw const attributes, FILE_FLAG_OPEN_REPARSE_POINT);
    // SAFETY: the name ends in a zero, the descriptor outlives the call, and the handle is new.
    unsafe {
        let file =
            CreateFileW(name.as_ptr(), access, SHARE_ALL, attributes, how, flags, null_mut());
        Ok(win32::own(file)?.into())
    }
}

/// Cuts a file from [`open_private`] to `length`.
pub fn truncate(file: &File, length: u64) -> io::Result<()> {
    file.set_len(length).or_else(|_| {
        // SAFETY: the file is open, and the handle is new.
        let writable =
            unsafe { win32::own(ReOpenFile(file.as_raw_handle(), GENERIC_WRITE, SHARE_ALL, 0))? };
        File::from(writable).set_len(length)
    })
}

/// Whether a rename may have failed only because some program has a file open.
pub fn is_in_use(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
        || win32::has_code(error, ERROR_SHARING_VIOLATION)
}

/// Renames a file or a folder. Virus scanners and indexers open each new file for a moment, which
/// makes a rename fail, so it is tried for half a second.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    for attempt in 0..9 {
        match std::fs::rename(from, to) {
            Err(error) if is_in_use(&error) => {
                std::thread::sleep(Duration::from_millis(1 << attempt));
            }
            renamed => return renamed,
        }
    }
    std::fs::rename(from, to)
}

/// Makes a rename in `folder` survive a loss of power.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    open_with(folder, FILE_WRITE_DATA)?.sync_all()
}

/// Makes a symlink, which needs Developer Mode or an administrator.
#[cfg(test)]
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if target.as_ref().is_dir() { symlink_dir(target, link) } else { symlink_file(target, link) }
}

/// The upper half of the offset of the locked byte. Windows refuses to read or write the bytes that
/// another handle has locked, so what is locked is one byte far beyond the end of any file.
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
    let (identity, ..) = status(folder)?;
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

//! Reading what has changed anywhere below one folder, without waiting.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null, null_mut};

use windows_sys::Win32::Foundation::{ERROR_IO_INCOMPLETE, ERROR_NOTIFY_ENUM_DIR};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ACTION_MODIFIED, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OVERLAPPED, FILE_LIST_DIRECTORY,
    FILE_NOTIFY_CHANGE_DIR_NAME, FILE_NOTIFY_CHANGE_FILE_NAME, FILE_NOTIFY_CHANGE_LAST_WRITE,
    FILE_NOTIFY_CHANGE_SECURITY, FILE_NOTIFY_CHANGE_SIZE, ReadDirectoryChangesW,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Threading::CreateEventW;

use crate::platform::windows::fs::{self, FileId};
use crate::platform::windows::win32::{self, check};

/// Room for about 500 changes. After more than that, the caller looks at everything.
const BUFFER_BYTES: u32 = 64 << 10;
/// A change starts with the distance to the next, what happened, and the length of its name.
const HEADER_BYTES: usize = 12;
const KINDS: u32 = FILE_NOTIFY_CHANGE_FILE_NAME
    | FILE_NOTIFY_CHANGE_DIR_NAME
    | FILE_NOTIFY_CHANGE_SIZE
    | FILE_NOTIFY_CHANGE_LAST_WRITE
    | FILE_NOTIFY_CHANGE_SECURITY;

pub struct Subtree {
    pub top: PathBuf,
    pub identity: FileId,
    folder: File,
    event: OwnedHandle,
    /// The system writes to this for as long as a request is pending.
    request: NonNull<Request>,
    is_pending: bool,
}

#[repr(C)]
struct Request {
    progress: OVERLAPPED,
    buffer: [u8; BUFFER_BYTES as usize],
}

pub enum Change {
    Edited(PathBuf),
    CameOrWent(PathBuf),
    /// There were more changes than the system had room for.
    Unknown,
}

impl Subtree {
    pub fn start(top: &Path) -> io::Result<Self> {
        let folder = OpenOptions::new()
            .access_mode(FILE_LIST_DIRECTORY)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OVERLAPPED)
            .open(top)?;
        let (identity, ..) = fs::status(top)?;
        // SAFETY: the handle is new.
        let event = unsafe { win32::own(CreateEventW(null(), 1, 0, null()))? };
        // SAFETY: zeros are a valid value of each field.
        let request = NonNull::from(Box::leak(Box::new(unsafe { std::mem::zeroed::<Request>() })));
        let top = top.to_owned();
        let mut subtree = Self { top, identity, folder, event, request, is_pending: false };
        subtree.request_changes()?;
        Ok(subtree)
    }

    /// The changes since the last call. After an error, it reports no more.
    pub fn read(&mut self) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        // The pending request ends with the first change, and the next one gets all the others.
        // Reading until there are none might never end beside a program that keeps writing.
        for _ in 0..4 {
            match self.finish_request(false) {
                Err(error) if win32::has_code(&error, ERROR_IO_INCOMPLETE) => break,
                Err(error) if !win32::has_code(&error, ERROR_NOTIFY_ENUM_DIR) => return Err(error),
                Ok(0) | Err(_) => changes.push(Change::Unknown),
                Ok(length) => {
                    // SAFETY: no request is pending, so nothing else uses the buffer.
                    let buffer = unsafe { &self.request.as_ref().buffer };
                    if parse(&buffer[..length as usize], &self.top, &mut changes).is_none() {
                        changes.push(Change::Unknown);
                    }
                }
            }
            self.request_changes()?;
        }
        Ok(changes)
    }

    fn request_changes(&mut self) -> io::Result<()> {
        let request = self.request.as_ptr();
        // SAFETY: no request is pending, and `drop` waits for this one before it frees the memory.
        unsafe {
            (*request).progress =
                OVERLAPPED { hEvent: self.event.as_raw_handle(), ..OVERLAPPED::default() };
            check(ReadDirectoryChangesW(
                self.folder.as_raw_handle(),
                (&raw mut (*request).buffer).cast(),
                BUFFER_BYTES,
                1,
                KINDS,
                null_mut(),
                &raw mut (*request).progress,
                None,
            ))?;
        }
        self.is_pending = true;
        Ok(())
    }

    /// How many bytes the request gave.
    fn finish_request(&mut self, may_wait: bool) -> io::Result<u32> {
        let mut length = 0;
        // SAFETY: the request was made on this handle.
        let result = check(unsafe {
            let progress = &raw const (*self.request.as_ptr()).progress;
            GetOverlappedResult(
                self.folder.as_raw_handle(),
                progress,
                &raw mut length,
                may_wait.into(),
            )
        });
        self.is_pending = matches!(&result, Err(it) if win32::has_code(it, ERROR_IO_INCOMPLETE));
        result.map(|()| length)
    }
}

impl Drop for Subtree {
    fn drop(&mut self) {
        if self.is_pending {
            // SAFETY: the handle is open.
            unsafe { CancelIoEx(self.folder.as_raw_handle(), null()) };
            let _ = self.finish_request(true);
        }
        // SAFETY: it came from a box, and the system is done with it.
        drop(unsafe { Box::from_raw(self.request.as_ptr()) });
    }
}

/// Adds the changes in `bytes`. Returns `None` if one is cut short.
fn parse(mut bytes: &[u8], top: &Path, changes: &mut Vec<Change>) -> Option<()> {
    loop {
        let number = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let (distance, action, name_bytes) = (number(0)?, number(4)?, number(8)?);
        let (pairs, _) = bytes.get(HEADER_BYTES..HEADER_BYTES + name_bytes as usize)?.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(u16::from_le_bytes).collect();
        let path = top.join(OsString::from_wide(&units));
        changes.push(match action {
            FILE_ACTION_MODIFIED => Change::Edited(path),
            _ => Change::CameOrWent(path),
        });
        if distance == 0 {
            return Some(());
        }
        bytes = bytes.get(distance as usize..)?;
    }
}

//! Conversions between Rust's types and those of the Windows API.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::core::BOOL;

/// The result of a call that returns zero when it fails.
pub fn check(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn has_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}

/// The result of a call that returns a new handle.
///
/// # Safety
///
/// `handle` must be what that call has just returned.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is open, and the caller says that nothing else has it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// `text` in UTF-16, with a zero at its end.
pub fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    let mut units: Vec<u16> = text.as_ref().encode_wide().collect();
    if units.contains(&0) {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    units.push(0);
    Ok(units)
}

/// The text from a call that is given a buffer and its length, and returns the length of the text.
/// A buffer that was too short is told by a length that doesn't fit in it.
pub fn read_text(mut call: impl FnMut(*mut u16, u32) -> u32) -> io::Result<OsString> {
    let mut capacity = 512;
    loop {
        let mut buffer = vec![0; capacity as usize];
        match call(buffer.as_mut_ptr(), capacity) {
            0 => return Err(io::Error::last_os_error()),
            length if length < capacity => {
                return Ok(OsString::from_wide(&buffer[..length as usize]));
            }
            length => capacity = length + 1,
        }
    }
}

/// The size of `T`, as calls want it.
pub fn size<T>() -> u32 {
    u32::try_from(size_of::<T>()).expect("the API's structures are small")
}

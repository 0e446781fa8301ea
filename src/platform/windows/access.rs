//! Access lists: making a file that only this user can open, and telling whether one is.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, ACL, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation,
    OWNER_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, PSID, SECURITY_ATTRIBUTES, TOKEN_QUERY,
    TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::win32::{self, check};

/// The system, the administrators, and whoever owns the file. Like root, they can take any right.
const TRUSTED: [&str; 3] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-4"];
const ALLOWING_ENTRY: u8 = 0;
const DENYING_ENTRY: u8 = 1;

/// Who owns a file and who may use it.
pub struct Descriptor(PSECURITY_DESCRIPTOR);

impl Descriptor {
    /// For a file that only this user may use.
    pub fn private_file() -> io::Result<Self> {
        Self::private("")
    }

    /// For a folder that only this user may use, as is all that is later made in it.
    pub fn private_folder() -> io::Result<Self> {
        Self::private("OICI")
    }

    fn private(inheritance: &str) -> io::Result<Self> {
        let user = current_user()?;
        // The owner, then a list that inherits nothing and allows this user everything.
        let text = win32::wide(format!("O:{user}D:P(A;{inheritance};FA;;;{user})"))?;
        let mut descriptor = null_mut();
        // SAFETY: the text ends in a zero, and the call allocates the descriptor.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &raw mut descriptor,
                null_mut(),
            )
        })?;
        Ok(Self(descriptor))
    }

    /// For a file with the access list of the one at `model`.
    pub fn like(model: &Path) -> io::Result<Self> {
        Ok(Self::read(&File::open(model)?, DACL_SECURITY_INFORMATION)?.0)
    }

    /// The `parts` of a file's descriptor, and its owner and access list, which point into that.
    fn read(file: &File, parts: u32) -> io::Result<(Self, PSID, *const ACL)> {
        let (mut descriptor, mut owner, mut list) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the file is open, and the call allocates the descriptor.
        let code = unsafe {
            GetSecurityInfo(
                file.as_raw_handle(),
                SE_FILE_OBJECT,
                parts,
                &raw mut owner,
                null_mut(),
                &raw mut list,
                null_mut(),
                &raw mut descriptor,
            )
        };
        if code != 0 {
            return Err(io::Error::from_raw_os_error(code.cast_signed()));
        }
        Ok((Self(descriptor), owner, list))
    }

    /// The argument for a call that creates a file. It is good for as long as `self` is.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: win32::size::<SECURITY_ATTRIBUTES>(),
            lpSecurityDescriptor: self.0,
            bInheritHandle: 0,
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the system allocated it for us to free in this way.
        unsafe { LocalFree(self.0) };
    }
}

/// Whether another user owns the file or is allowed anything with it.
pub fn is_open_to_others(file: &File) -> io::Result<bool> {
    let parts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    let (_descriptor, owner, list) = Descriptor::read(file, parts)?;
    // A file without a list, as on a FAT drive, is open to all.
    if owner.is_null() || list.is_null() {
        return Ok(true);
    }
    let mut accounts = vec![owner];
    // SAFETY: the list and its entries lie in the descriptor, and each entry has the layout that
    // its header names.
    unsafe {
        for index in 0..(*list).AceCount {
            let mut entry = null_mut();
            check(GetAce(list, index.into(), &raw mut entry))?;
            match (*entry.cast::<ACE_HEADER>()).AceType {
                ALLOWING_ENTRY => {
                    accounts.push((&raw mut (*entry.cast::<ACCESS_ALLOWED_ACE>()).SidStart).cast());
                }
                DENYING_ENTRY => {}
                _ => return Ok(true),
            }
        }
    }
    let user = current_user()?;
    for account in accounts {
        // SAFETY: it lies in the descriptor.
        let account = unsafe { account_as_text(account)? };
        if account != user && !TRUSTED.contains(&account.as_str()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The security identifier of the user who runs this process, such as `S-1-5-21-…`.
pub fn current_user() -> io::Result<String> {
    /// A user, and room for the longest identifier, to which it points.
    type Buffer = [TOKEN_USER; 16];
    let (mut token, mut length) = (null_mut(), 0);
    let mut buffer = Buffer::default();
    // SAFETY: the token is new, and the buffer has the given size and outlives what points into it.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token))?;
        let token = win32::own(token)?;
        check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            buffer.as_mut_ptr().cast(),
            win32::size::<Buffer>(),
            &raw mut length,
        ))?;
        account_as_text(buffer[0].User.Sid)
    }
}

/// # Safety
///
/// `account` must point to a security identifier.
unsafe fn account_as_text(account: PSID) -> io::Result<String> {
    let mut units = null_mut();
    // SAFETY: the call allocates a text that ends in a zero, for us to free.
    unsafe {
        check(ConvertSidToStringSidW(account, &raw mut units))?;
        let mut length = 0;
        while *units.add(length) != 0 {
            length += 1;
        }
        let text = String::from_utf16_lossy(std::slice::from_raw_parts(units, length));
        LocalFree(units.cast());
        Ok(text)
    }
}

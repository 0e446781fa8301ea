//! Which machine this is, and who runs this process.

use std::ffi::CStr;

/// The machine's name on the network.
pub fn host_name() -> Option<String> {
    let mut buffer = [0_u8; 256];
    // SAFETY: the call writes at most the given number of bytes, which the buffer has.
    if unsafe { libc::gethostname(buffer.as_mut_ptr().cast(), buffer.len()) } != 0 {
        return None;
    }
    Some(CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy().into_owned())
}

/// The system's own id of this user, which needn't be a name.
pub fn user_id() -> String {
    rustix::process::geteuid().as_raw().to_string()
}

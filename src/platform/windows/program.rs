//! Which file a program's name stands for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

use super::win32;
use crate::platform::env::Environment;

/// What can be started without asking which program opens it. The standard library runs the last
/// two through `cmd.exe`, and quotes their arguments for it or refuses them.
const EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// The `PATH` of a child that isn't given this process's.
pub fn default_path() -> OsString {
    // SAFETY: the buffer has the given length.
    win32::read_text(|buffer, length| unsafe { GetSystemDirectoryW(buffer, length) })
        .unwrap_or_default()
}

/// The file that runs for `path`: itself, or itself with an extension in the order of `PATHEXT`.
/// npm puts a script for `sh` beside each `.cmd`, so a file without an extension never counts.
pub fn executable_at(path: &Path, environment: &Environment) -> Option<PathBuf> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let listed = match environment.for_child("PATHEXT") {
        Some(listed) => listed.to_string_lossy().to_ascii_lowercase(),
        None => EXTENSIONS.join(";"),
    };
    let mut endings: Vec<&str> = listed.split(';').filter(|it| EXTENSIONS.contains(it)).collect();
    if EXTENSIONS.iter().any(|extension| name.ends_with(extension)) {
        endings.insert(0, "");
    }
    for ending in endings {
        let mut candidate = path.as_os_str().to_owned();
        candidate.push(ending);
        if Path::new(&candidate).is_file() {
            // This also turns `/` into `\`, which `cmd.exe` needs.
            return std::path::absolute(candidate).ok();
        }
    }
    None
}

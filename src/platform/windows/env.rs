//! What the environment is called on Windows, and what a child needs of it.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

/// `HOME` is set only in some shells, and every process of a user must find the same state.
pub const HOME: &str = "USERPROFILE";
pub const USER: &str = "USERNAME";

/// What every child is given. Without these, programs can't start others or use the network.
pub const NEEDED_BY_CHILDREN: &[&str] = &[
    "ComSpec",
    "PATHEXT",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
    "SystemDrive",
    "SystemRoot",
    "TEMP",
    "TMP",
    "windir",
];

/// `cmd.exe` would otherwise prefer a `node.exe` in the project to the one on `PATH`.
pub const SET_FOR_CHILDREN: &[(&str, &str)] = &[("NoDefaultCurrentDirectoryInExePath", "1")];

/// The variables that a child gets along with `name`, so that one list serves every system.
pub fn passed_with(name: &str) -> &'static [&'static str] {
    match name {
        "HOME" | HOME => &["APPDATA", "HOME", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", HOME],
        "USER" => &[USER],
        _ => &[],
    }
}

pub fn is_same_name(one: &OsStr, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
}

/// The working directory, resolved. Windows keeps it as it was typed, in any case and with links.
pub fn working_directory() -> io::Result<PathBuf> {
    let typed = std::env::current_dir()?;
    Ok(super::path::resolve(&typed).unwrap_or(typed))
}

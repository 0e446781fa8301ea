//! Which file a program's name stands for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::platform::env::Environment;

/// The `PATH` of a child that isn't given this process's.
pub fn default_path() -> OsString {
    "/usr/bin:/bin".into()
}

/// `path`, if it leads to a file that this user may run.
pub fn executable_at(path: &Path, _environment: &Environment) -> Option<PathBuf> {
    if path.is_file() && access(path, Access::EXEC_OK).is_ok() {
        Some(path.to_owned())
    } else {
        None
    }
}

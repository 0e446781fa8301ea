//! Whether this program is installed where an IDE can start it.
//!
//! `uvx` runs it from a Python environment in a cache, which is on `PATH` for that one command. So
//! finding it on `PATH` doesn't show that an IDE will.

use std::path::{Path, PathBuf};

use super::{InstalledEntry, SERVER_NAME};
use crate::error::Diagnostic;
use crate::platform::env::Environment;
use crate::platform::program;

pub const NOT_INSTALLED: &str =
    "skillgate is only in a Python environment that an IDE may not have";
pub const HOW_TO_INSTALL: &str = "install its wheel with `uv tool install` or `pipx install`";

/// Why an entry that looks for the program on `PATH` may not find it, although this process does.
pub fn check_entry(installed: &InstalledEntry, environment: &Environment) -> Option<Diagnostic> {
    if installed.entry["command"] != SERVER_NAME {
        return None;
    }
    let found = program::all_on_path(SERVER_NAME, environment).next()?;
    match lasting_path(&found, environment) {
        Some(_) => None,
        None => Some(installed.diagnostic(NOT_INSTALLED, HOW_TO_INSTALL)),
    }
}

/// What to give an IDE for the program at `path`. `None` if it is only in a Python environment.
pub fn lasting_path(path: &Path, environment: &Environment) -> Option<PathBuf> {
    if !is_in_python_environment(path) {
        return Some(path.to_owned());
    }
    // `uv tool install` and `pipx install` leave a link to it in an ordinary folder.
    program::all_on_path(SERVER_NAME, environment).find(|other| !is_in_python_environment(other))
}

fn is_in_python_environment(program: &Path) -> bool {
    program.ancestors().nth(2).is_some_and(|folder| folder.join("pyvenv.cfg").exists())
}

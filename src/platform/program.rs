//! Finding the programs that settings name.

use std::path::{Path, PathBuf};

use super::env::{self, Environment};
pub use super::os::shell::{default_path, executable_at};

/// What runs a command line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shell {
    /// The one that Claude Code takes on this system, if a hook names none.
    Default,
    Bash,
    PowerShell,
}

/// Where `program` is: below the root if it is a path, else on this process's `PATH`.
pub fn locate(program: &str, root: &Path, environment: &Environment) -> Option<PathBuf> {
    if program.contains(std::path::is_separator) {
        return executable_at(&root.join(program), environment);
    }
    all_on_path(program, environment).next()
}

/// Each file that the name `program` stands for on this process's `PATH`, in order.
pub fn all_on_path(program: &str, environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let default_path = default_path();
    let paths = environment.get(env::PATH).into_iter().chain([default_path.as_os_str()]);
    // A relative entry would let a file in the project stand in for an approved command.
    let folders: Vec<PathBuf> =
        paths.flat_map(std::env::split_paths).filter(|folder| folder.is_absolute()).collect();
    folders.into_iter().filter_map(move |folder| executable_at(&folder.join(program), environment))
}

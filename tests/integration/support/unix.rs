//! What the tests do differently on Unix.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
pub use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

use super::{Sandbox, Server};

/// What a program needs of the real environment, besides `PATH`.
pub fn needed_variables() -> Vec<(&'static str, OsString)> {
    Vec::new()
}

/// Writes a script that is started as `name`, and runs `program` with its arguments, as npm's do.
pub fn script(sandbox: &Sandbox, name: &str, program: &Path) {
    let text = format!("#!/bin/sh\nexec '{}' \"$@\"\n", program.display());
    sandbox.write_with_mode(name, &text, 0o755);
}

impl Sandbox {
    pub fn write_with_mode(&self, path: &str, content: &str, mode: u32) -> PathBuf {
        let path = self.write(path, content);
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        path
    }

    /// The permission bits of a file.
    pub fn mode(&self, path: impl AsRef<Path>) -> u32 {
        self.path(path).metadata().unwrap().permissions().mode() & 0o777
    }
}

impl Server {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

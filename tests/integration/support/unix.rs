//! What the tests do differently on Unix.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
pub use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use super::{Sandbox, Server};

/// What a message says of a program that did the step `crash`.
pub const CRASH: &str = "killed by signal 9";
/// How the audit log names what `ask_to_stop` sends.
pub const STOP_REQUEST: &str = "SIGTERM";
/// A timeout in seconds that a test waits out, and within which a program surely starts.
pub const SHORT_TIMEOUT: f64 = 1.0;

/// Prepares a command for `ask_to_stop`.
pub fn stoppable(command: &mut Command) -> &mut Command {
    command
}

/// Whether every child has this variable, whatever its settings say.
pub fn is_set_by_system(name: &str) -> bool {
    // The C library of macOS sets it.
    name == "__CF_USER_TEXT_ENCODING"
}

/// Makes `path` start `program`.
pub fn install_program(program: &Path, path: &Path) -> io::Result<()> {
    symlink(program, path)
}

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

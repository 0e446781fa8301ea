//! What the tests do differently on Windows.

use std::ffi::OsString;
use std::io;
use std::os::windows::fs::{symlink_dir, symlink_file};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use skillgate::platform::fs::{RegularFile, replace_private};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::Sandbox;

/// What a message says of a program that did the step `crash`.
pub const CRASH: &str = "exited with code 0xC0000005";
/// How the audit log names what `ask_to_stop` sends.
pub const STOP_REQUEST: &str = "CTRL_C";
/// A timeout in seconds that a test waits out, and within which a program surely starts.
pub const SHORT_TIMEOUT: f64 = 5.0;

const NEEDED: [&str; 5] = ["ComSpec", "PATHEXT", "SystemRoot", "TEMP", "TMP"];

/// Prepares a command for `ask_to_stop`, by giving it a hidden console of its own.
#[allow(unsafe_code)]
pub fn stoppable(command: &mut Command) -> &mut Command {
    // SAFETY: it takes no pointer. A child would ignore Ctrl-C if this process were told to.
    unsafe { SetConsoleCtrlHandler(None, 0) };
    command.creation_flags(CREATE_NO_WINDOW)
}

/// Whether every child has this variable, whatever its settings say.
pub fn is_set_by_system(name: &str) -> bool {
    let others = ["NoDefaultCurrentDirectoryInExePath", "PROCESSOR_ARCHITECTURE", "SystemDrive"];
    name.starts_with("WINE") || NEEDED.iter().chain(&others).any(|it| it.eq_ignore_ascii_case(name))
}

/// Makes `path` start `program`.
pub fn install_program(program: &Path, path: &Path) -> io::Result<()> {
    std::fs::copy(program, path).map(drop)
}

/// What a program needs of the real environment, besides `PATH`.
pub fn needed_variables() -> Vec<(&'static str, OsString)> {
    NEEDED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))).collect()
}

/// Writes a script that is started as `name`, and runs `program` with its arguments, as npm's do.
pub fn script(sandbox: &Sandbox, name: &str, program: &Path) {
    sandbox.write(name, "#!/bin/sh\nexit 1\n");
    sandbox.write(format!("{name}.cmd"), format!("@\"{}\" %*\r\n", program.display()));
}

/// It needs Developer Mode or an administrator.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let target: PathBuf = target.as_ref().components().collect();
    let is_folder = link.as_ref().parent().unwrap().join(&target).is_dir();
    if is_folder { symlink_dir(target, link) } else { symlink_file(target, link) }
}

impl Sandbox {
    /// Mode 600 gives a file that only this user can open. Any other gives an ordinary one.
    pub fn write_with_mode(&self, path: &str, content: &str, mode: u32) -> PathBuf {
        let _ = std::fs::remove_file(self.path(path));
        let path = self.write(path, content);
        if mode == 0o600 {
            replace_private(&path, content.as_bytes()).unwrap();
        }
        path
    }

    /// 600 for a file that only this user can open, and 644 for any other.
    pub fn mode(&self, path: impl AsRef<Path>) -> u32 {
        if RegularFile::open(&self.path(path)).unwrap().is_private() { 0o600 } else { 0o644 }
    }
}

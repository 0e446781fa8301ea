//! Which file a program's name stands for, and the shells that Claude Code runs a hook in.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Access, access};

use crate::platform::env::Environment;
use crate::platform::program::{self, Shell};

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

pub const HAS_POWERSHELL: bool = false;
/// Whether every shell that an agent may use reads quotes as `sh` does.
pub const QUOTES_LIKE_SH: bool = true;

/// The command that runs `line` in `shell`.
pub fn command(shell: Shell, line: &str, _environment: &Environment) -> io::Result<Command> {
    let mut command = Command::new(match shell {
        Shell::Default => "/bin/sh",
        Shell::Bash => "bash",
        Shell::PowerShell => return Err(io::ErrorKind::Unsupported.into()),
    });
    command.args(["-c", line]);
    Ok(command)
}

/// The pager of a user who has named none.
pub fn default_pager(environment: &Environment) -> &'static str {
    if program::locate("less", Path::new(""), environment).is_some() { "less" } else { "more" }
}

/// The command that runs `line` for a person at the terminal. Ctrl-C is left to the program, since
/// a shell that it ended would leave that program on the screen.
pub fn foreground_command(line: &str, environment: &Environment) -> io::Result<Command> {
    command(Shell::Default, &format!("trap : INT; {line}"), environment)
}

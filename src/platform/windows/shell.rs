//! Which file a program's name stands for, and the shells that Claude Code runs a hook in.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

use super::win32;
use crate::platform::env::Environment;
use crate::platform::program::{self, Shell};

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

pub const HAS_POWERSHELL: bool = true;
/// Whether every shell that an agent may use reads quotes as `sh` does. `cmd` has no single ones.
pub const QUOTES_LIKE_SH: bool = false;

/// The command that runs `line` in `shell`.
pub fn command(shell: Shell, line: &str, environment: &Environment) -> io::Result<Command> {
    if shell != Shell::PowerShell
        && let Some(bash) = git_bash(environment)
    {
        let mut command = Command::new(bash);
        // Only an argument with a space is put in quotes, and Git Bash misreads a bare one.
        command.arg("-c").arg(format!(" {line}"));
        return Ok(command);
    }
    if shell == Shell::Bash {
        return Err(io::Error::other("Git Bash isn't found; install Git for Windows"));
    }
    let locate = |name| program::locate(name, Path::new(""), environment);
    let Some(powershell) = locate("pwsh").or_else(|| locate("powershell")) else {
        return Err(io::Error::other("no shell for it is on PATH; install Git for Windows"));
    };
    let mut command = Command::new(powershell);
    command.args(["-NoProfile", "-NonInteractive", "-Command", line]);
    Ok(command)
}

/// The pager of a user who has named none. Git Bash has this one.
pub fn default_pager(_environment: &Environment) -> &'static str {
    "less"
}

/// The command that runs `line` for a person at the terminal.
pub fn foreground_command(line: &str, environment: &Environment) -> io::Result<Command> {
    command(Shell::Default, line, environment)
}

/// The `bash` on `PATH` is often that of WSL, so this looks where Git is installed.
fn git_bash(environment: &Environment) -> Option<PathBuf> {
    let named = |variable| environment.for_child(variable).map(PathBuf::from);
    let mut candidates = Vec::from_iter(named("CLAUDE_CODE_GIT_BASH_PATH"));
    if let Some(git) = program::locate("git", Path::new(""), environment) {
        // It is `cmd\git.exe`, `bin\git.exe` or `mingw64\bin\git.exe` there. Any user may make a
        // folder at the top of a drive.
        let folders = git.ancestors().skip(2).take(2).filter(|folder| folder.parent().is_some());
        candidates.extend(folders.map(|folder| folder.join(r"bin\bash.exe")));
    }
    candidates.extend(named("ProgramFiles").map(|folder| folder.join(r"Git\bin\bash.exe")));
    candidates.into_iter().find(|path| path.is_absolute() && path.is_file())
}

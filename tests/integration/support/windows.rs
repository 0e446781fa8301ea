//! What the tests do differently on Windows.

use std::ffi::OsString;
use std::io;
use std::os::windows::fs::{symlink_dir, symlink_file};
use std::path::{Path, PathBuf};

use skillgate::platform::fs::{RegularFile, replace_private};

use super::Sandbox;

/// What a program needs of the real environment, besides `PATH`.
pub fn needed_variables() -> Vec<(&'static str, OsString)> {
    let names = ["ComSpec", "PATHEXT", "SystemRoot", "TEMP", "TMP"];
    names.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))).collect()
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

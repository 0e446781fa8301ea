//! Checking that the state folder can be written, since no call is served unrecorded.

use std::io::{self, Write};
use std::path::Path;

use crate::audit::files;
use crate::error::Diagnostic;
use crate::platform::{fs, signals};
use crate::project::Project;

/// More than a disk that is as good as full has left, and room for about 200 events.
const PROBE_BYTES: usize = 64 << 10;
const FIX: &str = "make it writable or free space on its disk, or pass another --state-dir";

/// An error for the first place in the state folder that a server couldn't write.
pub fn check(project: &Project) -> Result<(), Diagnostic> {
    check_folder(&project.state_dir)?;
    if project.log_dir() != project.state_dir {
        check_folder(project.log_dir())?;
    }
    for name in [files::CURRENT, files::LOCK] {
        let path = project.log_dir().join(name);
        if path.exists() && !fs::is_writable(&path) {
            return Err(Diagnostic::new(&path, "is read-only, so every call is refused", FIX));
        }
    }
    Ok(())
}

fn check_folder(folder: &Path) -> Result<(), Diagnostic> {
    // A server creates the folders that are missing.
    let existing = folder.ancestors().find(|path| path.symlink_metadata().is_ok());
    write_probe(existing.unwrap_or(folder)).map_err(|error| {
        // The error's own text would name the probe, a file that never existed.
        let message = format!("the state folder can't be written: {}", error.kind());
        Diagnostic::new(folder, message, FIX)
    })
}

/// Writes a file that has no name, and so leaves nothing behind. Permissions alone would not show
/// a full disk or a quota.
fn write_probe(folder: &Path) -> io::Result<()> {
    signals::survive_file_size_limit()?;
    tempfile::tempfile_in(folder)?.write_all(&vec![0; PROBE_BYTES])
}

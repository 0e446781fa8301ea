//! Making and deleting client keys. A key goes from the system's randomness to its file, and
//! nowhere else.

use std::io;
use std::path::{Path, PathBuf};

use super::{EditTransaction, check_can_create, check_within, gitignore};
use crate::error::{Diagnostic, Failure};
use crate::platform::clock::Moment;
use crate::platform::{fs, random};
use crate::project::Project;
use crate::settings::policy::is_client_id;

const KEY_BYTES: usize = 32;

/// Gives the client a new key, in place of any that it has, and tells where it is.
pub fn create(edit: &EditTransaction<'_>, id: &str) -> Result<PathBuf, Failure> {
    let path = checked_key_path(edit, id)?
        .ok_or_else(|| format!("the id `{id}` can't have a key; use 16 lower-case hex digits"))?;
    write_new_key(&path).map_err(|error| Diagnostic::unwritable(&path, &error))?;
    Ok(path)
}

/// Makes the key of a client that has none, without a word: standard output may be a stream of
/// requests.
pub fn create_if_missing(project: &Project, id: &str) -> Result<(), Diagnostic> {
    if !is_missing(project, id) {
        return Ok(());
    }
    // Of two commands that start together, the second must use the key of the first.
    let edit = EditTransaction::begin(project, Moment::now())?;
    match checked_key_path(&edit, id)? {
        Some(path) if is_missing(project, id) => {
            check_can_create(&path)?;
            write_new_key(&path).map_err(|error| Diagnostic::unwritable(&path, &error))
        }
        _ => Ok(()),
    }
}

/// Whether the client could have a key, and has none.
pub fn is_missing(project: &Project, id: &str) -> bool {
    is_client_id(id) && project.key_path(id).is_some_and(|path| path.symlink_metadata().is_err())
}

/// Deletes the client's key, and tells where it was. A worktree may have two: its own, and the
/// shared one that would take its place.
pub fn delete(edit: &EditTransaction<'_>, id: &str) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut deleted = Vec::new();
    if checked_key_path(edit, id)?.is_none() {
        return Ok(deleted);
    }
    for path in edit.project().key_paths(id) {
        match std::fs::remove_file(&path) {
            Ok(()) => deleted.push(path),
            Err(error) if fs::is_absent(&error) => {}
            Err(error) => return Err(Diagnostic::unwritable(&path, &error)),
        }
    }
    Ok(deleted)
}

/// Where the client's key belongs, if it can have one. The id comes from a settings file, so it is
/// checked before it becomes part of a path.
fn checked_key_path(edit: &EditTransaction<'_>, id: &str) -> Result<Option<PathBuf>, Diagnostic> {
    if !is_client_id(id) {
        return Ok(None);
    }
    let project = edit.project();
    for (root, folder) in project.roots().zip(project.keys_folders()) {
        check_within(root, &folder)?;
    }
    Ok(project.key_path(id))
}

fn write_new_key(path: &Path) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_private_folder(folder)?;
    }
    // The folder ignores itself, so no change to the project's own rules can expose a key.
    let rules = path.with_file_name(gitignore::FILE);
    if !rules.exists() {
        fs::replace_private(&rules, b"*\n")?;
    }
    fs::replace_private(path, random::hex(KEY_BYTES).as_bytes())
}

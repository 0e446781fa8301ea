//! The files and folders from which a tree is read.

use std::path::{Path, PathBuf};

use crate::catalog::boundary::{Boundary, ReadError};
use crate::catalog::entry::Target;
use crate::platform::stamp::{FileId, Stamp};

/// A folder to read with all that is below it, or a single document.
#[derive(Debug, PartialEq, Eq)]
pub struct Root<Origin> {
    /// The path as configured.
    pub path: PathBuf,
    pub target: Target,
    /// Tells a folder from one that has taken its place, of which no watch would say anything.
    pub identity: Option<FileId>,
    /// What the documents here have in common, such as their tier.
    pub origin: Origin,
}

impl<Origin> Root<Origin> {
    /// A folder that need not exist.
    pub fn folder(path: PathBuf, origin: Origin, boundary: &Boundary) -> Self {
        match resolve_optional(&path, boundary) {
            Ok(resolved) => {
                let identity = Stamp::of(&resolved).map(|stamp| stamp.identity);
                Self { path, target: Target::Folder(resolved), identity, origin }
            }
            Err(error) => Self { path, target: Target::Refused(error), identity: None, origin },
        }
    }

    /// A file that need not exist.
    pub fn file(path: PathBuf, origin: Origin, boundary: &Boundary) -> Self {
        let target = resolve_optional(&path, boundary).map_or_else(Target::Refused, Target::File);
        Self { path, target, identity: None, origin }
    }
}

/// Most of these paths are absent, which one system call can tell.
fn resolve_optional(path: &Path, boundary: &Boundary) -> Result<PathBuf, ReadError> {
    path.symlink_metadata().map_err(|error| ReadError::from_io(path, &error))?;
    boundary.resolve(path)
}

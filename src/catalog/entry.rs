//! What an entry of a folder leads to, and which folders are passed over. Only the links that are
//! safe to follow are followed.

use std::ffi::OsStr;
use std::fs::FileType;
use std::path::{Path, PathBuf};

use super::boundary::{Boundary, ReadError};
use super::pins::Coverage;
use crate::error::Diagnostic;

/// How many folders deep a tree is read.
pub const MAX_DEPTH: usize = 32;

/// A folder, by the path that leads to it and by where that path ends up.
#[derive(Clone)]
pub struct Location {
    pub path: PathBuf,
    pub resolved: PathBuf,
}

/// Where a path leads, with symlinks resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Folder(PathBuf),
    File(PathBuf),
    /// It can't or mustn't be followed.
    Refused(ReadError),
}

pub struct Entry {
    pub name: String,
    pub path: PathBuf,
    pub is_link: bool,
    pub target: Target,
}

/// Looks at the entries of one folder.
pub struct Inspector<'a> {
    pub boundary: &'a Boundary,
    pub folder: &'a Location,
    /// The resolved paths of the folder and of those above it, to which a link would be a loop.
    pub ancestors: &'a [PathBuf],
    /// The folder of the skill whose supporting files these are, if they are read as such.
    pub skill: Option<&'a Path>,
}

impl Inspector<'_> {
    pub fn inspect(&self, name: &OsStr, file_type: FileType) -> Entry {
        let path = self.folder.path.join(name);
        let is_link = file_type.is_symlink();
        let resolved = self.folder.resolved.join(name);
        let coverage = self.boundary.pins.coverage(&resolved);
        let target = if coverage == Coverage::Uncovered {
            Target::Refused(ReadError::Missing)
        } else if is_link && coverage != Coverage::Outside {
            Target::Refused(ReadError::modified(&resolved))
        } else if name.to_str().is_none_or(|name| name.contains(char::is_control)) {
            Target::Refused(unusable(&path, "has a name that isn't plain UTF-8 text", "rename it"))
        } else if is_link {
            self.follow_link(&path)
        } else if self.boundary.is_secret(&resolved) {
            Target::Refused(ReadError::Missing)
        } else if file_type.is_dir() {
            Target::Folder(resolved)
        } else {
            Target::File(resolved)
        };
        Entry { name: name.to_string_lossy().into_owned(), path, is_link, target }
    }

    fn follow_link(&self, link: &Path) -> Target {
        let resolved = match self.boundary.resolve(link) {
            Ok(resolved) => resolved,
            Err(error) => return Target::Refused(error),
        };
        let leaves = self.skill.is_some_and(|folder| {
            !is_visible_in(folder, &resolved) && !self.boundary.may_be_linked(&resolved)
        });
        if leaves || self.boundary.root() == Some(&resolved) {
            Target::Refused(ReadError::Escape)
        } else if self.ancestors.iter().any(|ancestor| ancestor.starts_with(&resolved)) {
            Target::Refused(unusable(link, "is a link that loops", "remove the link"))
        } else if resolved.is_dir() {
            Target::Folder(resolved)
        } else {
            Target::File(resolved)
        }
    }
}

/// Whether `path` lies in `folder`, and not under a hidden name.
pub fn is_visible_in(folder: &Path, path: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|below| !below.iter().any(is_hidden))
}

pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

pub fn too_deep(folder: &Path) -> ReadError {
    unusable(folder, &format!("lies more than {MAX_DEPTH} folders deep"), "move it up")
}

pub fn unusable(path: &Path, message: &str, fix: &str) -> ReadError {
    ReadError::Unusable(Diagnostic::new(path, message, fix))
}

const NAMES: [&str; 7] = [
    "node_modules",
    "bower_components",
    "jspm_packages",
    "site-packages",
    "dist-packages",
    "__pypackages__",
    "__pycache__",
];

const SUFFIXES: [&str; 2] = [".egg-info", ".dist-info"];

/// Whether `folder` holds installed dependencies or a build cache, and so nothing of the project's.
/// Hidden folders, such as `.venv`, are left to the caller's rule for hidden names.
pub fn is_dependency_folder(folder: &Path) -> bool {
    let Some(name) = folder.file_name().and_then(|name| name.to_str()) else { return false };
    if NAMES.contains(&name) || SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) {
        return true;
    }
    // People give these names to their own folders too, so a file that the tool writes decides.
    let markers: &[&str] = match name {
        "target" => &["CACHEDIR.TAG"],
        "vendor" => &["autoload.php", "modules.txt"],
        "build" => &["CMakeCache.txt"],
        _ if name.contains("env") => &["pyvenv.cfg"],
        _ => &[],
    };
    markers.iter().any(|marker| folder.join(marker).is_file())
}

//! Resolving and writing paths in the same way on every system.

use std::borrow::Cow;
use std::io;
use std::path::{Component, Path, PathBuf};

use serde::Serializer;

use super::os;
pub use super::os::path::from_url_path;

pub trait PathExt {
    /// Where the path leads, with its links resolved. Use it in place of `canonicalize`, whose
    /// result on Windows compares unequal to every other spelling, and which other programs refuse.
    fn resolve(&self) -> io::Result<PathBuf>;

    /// The path with `/` between its names.
    fn with_slashes(&self) -> Cow<'_, Path>;

    /// The path as text, with `/` between its names. Ids, files and messages all have this form.
    fn text(&self) -> Cow<'_, str>;

    /// Whether, by its spelling, the path stays in the folder that it is joined to. It then has no
    /// `..`, root or drive, and no name that the system takes for something else.
    fn stays_below(&self) -> bool;
}

impl PathExt for Path {
    fn resolve(&self) -> io::Result<PathBuf> {
        os::path::resolve(self)
    }

    fn with_slashes(&self) -> Cow<'_, Path> {
        os::path::with_slashes(self)
    }

    fn text(&self) -> Cow<'_, str> {
        match self.with_slashes() {
            Cow::Borrowed(path) => path.to_string_lossy(),
            Cow::Owned(path) => Cow::Owned(path.to_string_lossy().into_owned()),
        }
    }

    fn stays_below(&self) -> bool {
        self.components().all(|part| match part {
            Component::Normal(name) => os::path::is_plain_name(name),
            other => other == Component::CurDir,
        })
    }
}

/// For serde's `serialize_with`: writes a path as [`PathExt::text`] does.
pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.text())
}

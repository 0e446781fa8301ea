//! Paths on Unix, which have one spelling.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// Whether `name` means the entry of that name in a folder.
pub fn is_plain_name(_name: &OsStr) -> bool {
    true
}

pub fn with_slashes(path: &Path) -> Cow<'_, Path> {
    Cow::Borrowed(path)
}

/// The path that the decoded rest of a `file://` URL names.
pub fn from_url_path(text: &str) -> PathBuf {
    text.into()
}

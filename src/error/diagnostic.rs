//! Something wrong in a file, with the place and the way to mend it.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::platform::path::PathExt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    #[serde(rename = "file", serialize_with = "crate::platform::path::serialize")]
    pub path: PathBuf,
    /// Counted from 1. `None` when the file as a whole is at fault.
    pub line: Option<usize>,
    pub message: String,
    pub fix: String,
}

impl Diagnostic {
    pub fn new(path: &Path, message: impl fmt::Display, fix: impl Into<String>) -> Self {
        Self { path: path.to_owned(), line: None, message: message.to_string(), fix: fix.into() }
    }

    pub fn unreadable(path: &Path, error: &std::io::Error) -> Self {
        let fix = match error.kind() {
            std::io::ErrorKind::FileTooLarge => "make it smaller",
            _ => "make it a readable regular file",
        };
        Self::new(path, format!("can't be read: {error}"), fix)
    }

    pub fn unwritable(path: &Path, error: &std::io::Error) -> Self {
        Self::new(path, format!("can't be written: {error}"), "check its folder and the disk")
    }

    pub fn at(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.path.text())?;
        if let Some(line) = self.line {
            write!(formatter, ":{line}")?;
        }
        write!(formatter, ": {}; {}", self.message, self.fix)
    }
}

impl std::error::Error for Diagnostic {}

impl From<Diagnostic> for std::io::Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::other(diagnostic.to_string())
    }
}

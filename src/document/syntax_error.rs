//! The error that the YAML and JSON parsers return.

use std::path::Path;

use crate::error::Diagnostic;

/// Why a text can't be parsed. [`SyntaxError::in_file`] adds the file's path.
#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
    fix: &'static str,
}

impl SyntaxError {
    pub(super) fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), fix: "mend the syntax there" }
    }

    pub(super) fn over_limit(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), fix: "make it simpler, or split it" }
    }

    pub fn in_file(self, path: &Path) -> Diagnostic {
        Diagnostic::new(path, self.message, self.fix).at(self.line)
    }
}

//! Shorthands for tests of the operator's commands.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use super::{Output, Sandbox};

impl Sandbox {
    /// A repository with these files and their texts.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let sandbox = Self::empty();
        for (path, text) in files {
            sandbox.write(path, text);
        }
        sandbox
    }

    /// Runs a command line whose arguments have no spaces.
    pub fn line(&self, line: &str) -> Output {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    /// The JSON that a successful command line prints.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.line(line).success()).unwrap()
    }

    pub fn mode(&self, path: impl AsRef<Path>) -> u32 {
        self.path(path).metadata().unwrap().permissions().mode() & 0o777
    }
}

impl Output {
    /// Checks the exit code, and that standard error has `message`.
    #[track_caller]
    pub fn ends_with(&self, code: i32, message: &str) {
        assert!(self.code == code && self.stderr.contains(message), "{message}: {self:#?}");
    }
}

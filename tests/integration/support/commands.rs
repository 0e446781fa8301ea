//! Shorthands for tests of the operator's commands.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Output, Sandbox, assert_contains, binary_folder};

impl Sandbox {
    /// A repository with these files and their texts.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let sandbox = Self::empty();
        for (path, text) in files {
            sandbox.write(path, text);
        }
        sandbox
    }

    /// Runs a command line whose arguments have no spaces, with the binary on `PATH`.
    pub fn run_line(&self, line: &str) -> Output {
        let mut command = self.command(&line.split(' ').collect::<Vec<_>>());
        Output::of(command.env("PATH", path_with_binary()), "")
    }

    /// Runs a script as a user who has installed the binary would. It stops at the first failure.
    /// On Windows, `sh` comes with Git.
    pub fn shell(&self, script: &str) -> Output {
        let binary = self.command(&[]);
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.root()).env_clear();
        shell.envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Without this, `ln -s` on Windows would copy.
        shell.env("MSYS", "winsymlinks:nativestrict").env("HOME", self.home());
        Output::of(shell.env("PATH", path_with_binary()), "")
    }

    /// The JSON that a successful command line prints.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run_line(line).success()).unwrap()
    }
}

impl Output {
    /// Checks the exit code, and that standard error has `message`.
    #[track_caller]
    pub fn assert_exit(&self, code: i32, message: &str) {
        assert_eq!(self.code, code, "{self:#?}");
        assert_contains(&self.stderr, message);
    }
}

/// The real `PATH`, after the folder of the binary under test.
fn path_with_binary() -> OsString {
    let path = std::env::var_os("PATH").unwrap();
    std::env::join_paths([binary_folder()].into_iter().chain(std::env::split_paths(&path))).unwrap()
}

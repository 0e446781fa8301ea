//! Using the program in `tests/stand-in`, which plays agents and hooks. It lists the steps.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};
use skillgate::platform::path::PathExt;

use super::{Sandbox, system};

/// The binary under test. Under Wine, the path that Cargo gives has no drive.
pub fn binary() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_skillgate")).resolve().unwrap()
}

pub fn binary_folder() -> PathBuf {
    binary().parent().unwrap().to_owned()
}

pub fn stand_in() -> PathBuf {
    let path = binary_folder().join("examples").join(format!("stand-in{EXE_SUFFIX}"));
    assert!(
        path.exists(),
        "{} is missing. Run `cargo build --example stand-in`: `cargo test` builds it only when \
         it is given no filter and no `--test`",
        path.display()
    );
    path
}

/// The `command` of a runner that does `steps`.
pub fn runner_command(steps: &str) -> Value {
    json!([stand_in(), "-c", steps])
}

/// A hook that does `steps`, without a shell.
pub fn hook_doing(steps: &str) -> Value {
    json!({"type": "command", "command": stand_in(), "args": ["-c", steps]})
}

/// Sends SIGTERM, or on Windows Ctrl-C, to a child whose command was given to `stoppable`.
pub fn ask_to_stop(child: &Child) {
    let step = format!("ask-to-stop {}", child.id());
    assert!(Command::new(stand_in()).args(["-c", &step]).status().unwrap().success());
}

impl Sandbox {
    /// Makes `name` a program that does `steps`, or changes its steps. Returns its path.
    pub fn program(&self, name: &str, steps: &str) -> PathBuf {
        self.write(format!("{name}.steps"), steps);
        let path = self.path(format!("{name}{EXE_SUFFIX}"));
        if !path.exists() {
            system::install_program(&stand_in(), &path).unwrap();
        }
        path
    }
}

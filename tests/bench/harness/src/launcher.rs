//! How each server is launched.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::project::{self, Project};

/// The command that starts one server, and how its requests are identified.
pub struct Launcher {
    pub name: &'static str,
    pub identity: Identity,
    program: PathBuf,
    arguments: Vec<OsString>,
    home: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    /// Requests carry no credentials.
    Launch,
    /// Each request carries a fresh token.
    Token,
}

/// A server that skillgate is compared with.
#[derive(Clone, Copy)]
pub enum Baseline {
    Rmcp,
    /// Writes a prepared reply and parses nothing: the lowest time that any server can reach.
    Floor,
    TypeScript,
    Python,
}

impl Launcher {
    pub fn skillgate(program: &Path, project: &Project, identity: Identity) -> Self {
        let mut arguments = vec![
            "--root".into(),
            project.root().into(),
            "--state-dir".into(),
            project.state().into(),
        ];
        let name = match identity {
            Identity::Launch => {
                arguments.extend(["--client".into(), project::CLIENT_NAME.into()]);
                "skillgate, launch identity"
            }
            // With no `--client`, a success proves that the token was verified.
            Identity::Token => "skillgate, tokens",
        };
        Self { name, identity, program: program.into(), arguments, home: project.home() }
    }

    pub fn baseline(baseline: Baseline, build_dir: &Path, payload: &Path, home: &Path) -> Self {
        let built = |path| build_dir.join(path);
        let (name, program, script) = match baseline {
            Baseline::Rmcp => ("rmcp", built("cargo/release/rmcp-server"), None),
            Baseline::Floor => ("floor", built("cargo/release/floor"), None),
            Baseline::TypeScript => {
                ("TypeScript SDK", "node".into(), Some(built("typescript/server.mjs")))
            }
            Baseline::Python => {
                ("Python SDK", built("python/venv/bin/python"), Some(built("python/server.py")))
            }
        };
        let arguments = script.into_iter().chain([payload.into()]).map(OsString::from).collect();
        Self { name, identity: Identity::Launch, program, arguments, home: home.into() }
    }

    /// The environment has only `HOME` and `PATH`, so that none of the user's settings reach the server.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env_clear().env("HOME", &self.home);
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }
}

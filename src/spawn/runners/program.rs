//! A runner's program: finding it, estimating its cost, and building its command.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::protocol::estimate_tokens;
use crate::error::{CallError, ErrorKind};
use crate::platform::env::{self, Environment};
use crate::platform::fs;
use crate::platform::process::DEFAULT_PATH;
use crate::settings::policy::{self, OutputFormat, Spawn};
use crate::util::money::Money;
use crate::util::text::quote;

const CAP_PLACEHOLDER: &str = "{max_usd}";

pub struct Runner {
    pub name: String,
    pub settings: policy::Runner,
    program: PathBuf,
}

impl Runner {
    /// The runner called `wanted`, or else the project's default, if it can be started.
    pub fn find(
        wanted: Option<&str>,
        spawn: &Spawn,
        root: &Path,
        environment: &Environment,
    ) -> Result<Self, CallError> {
        let mut runner = Self::for_estimate(wanted, spawn);
        let known = spawn.runners.keys().cloned().collect::<Vec<_>>().join(", ");
        let name = quote(&runner.name);
        let hint = match runner.settings.command.first() {
            Some(program) => match locate(program, root, environment) {
                Some(program) => {
                    runner.program = program;
                    return Ok(runner);
                }
                None => format!(
                    "The runner `{name}` needs `{program}`, which isn't an executable on PATH or in the project."
                ),
            },
            None if name.is_empty() => format!(
                "No runner is set. Set `skillgate.spawn.runner` to one of {known}, then run `skillgate approve`."
            ),
            None => format!(
                "There is no runner `{name}` with a `command` in `skillgate.spawn.runners`, which has {known}."
            ),
        };
        Err(CallError::new(ErrorKind::RunnerNotConfigured, hint))
    }

    /// A runner that is good only for an estimate, whether or not it is set or installed.
    pub fn for_estimate(wanted: Option<&str>, spawn: &Spawn) -> Self {
        let name = wanted.unwrap_or(&spawn.runner).to_owned();
        let settings = spawn.runners.get(&name).cloned().unwrap_or_default();
        Self { name, settings, program: PathBuf::new() }
    }

    pub fn estimate(&self, prompt: &str) -> Money {
        let policy::Runner { prices, max_output_tokens, output, .. } = &self.settings;
        let estimate = prices.of(estimate_tokens(prompt.len()), *max_output_tokens);
        // A runner that reports dollars costs money, whatever prices it is given.
        if *output == OutputFormat::ClaudeJson {
            return estimate.max(Money::from_micros(1));
        }
        estimate
    }

    /// The command for a run that may cost `cap`. It gets no variable that the settings don't name.
    pub fn command(&self, cap: Money, root: &Path, environment: &Environment) -> Command {
        let arguments = self.settings.command.iter().skip(1);
        let mut command = Command::new(&self.program);
        command.args(arguments.map(|argument| argument.replace(CAP_PLACEHOLDER, &cap.decimal())));
        command.current_dir(root).env_clear();
        command.env(env::PATH.name(), DEFAULT_PATH).env(env::HOME.name(), root);
        command.envs(environment.select(self.settings.env.iter().map(String::as_str)));
        command.env(env::PROJECT_DIR.name(), root).env(env::SPAWN_DEPTH.name(), "1");
        command
    }
}

/// Where `program` is: below the root if it is a path, else on this process's `PATH`.
pub fn locate(program: &str, root: &Path, environment: &Environment) -> Option<PathBuf> {
    if program.contains(std::path::is_separator) {
        let path = root.join(program);
        return if fs::is_executable(&path) { Some(path) } else { None };
    }
    let paths = environment.get(env::PATH).into_iter().chain([DEFAULT_PATH.as_ref()]);
    // A relative entry would let a file in the project stand in for an approved command.
    let folders = paths.flat_map(std::env::split_paths).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(program)).find(|path| fs::is_executable(path))
}

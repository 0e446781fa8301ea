//! Checking that each IDE's entry starts a server that will answer it.

use std::path::Path;

use clap::{Parser, ValueEnum};

use super::findings::Findings;
use crate::cli::ide::{CODEX_VARIABLES, Ide, Installed, SERVER};
use crate::cli::{Command, CommandLine};
use crate::document;
use crate::error::Diagnostic;
use crate::platform::env::{self, Environment};
use crate::settings::Settings;
use crate::spawn::runner;

const START_AGAIN: &str = "remove the entry and run `skillgate init`";

pub(super) fn check(
    root: &Path,
    settings: &Settings,
    environment: &Environment,
    findings: &mut Findings,
) {
    for ide in Ide::value_variants() {
        match ide.installed(root) {
            Ok(Some(installed)) => {
                findings.errors(fault(&installed, settings));
                findings.warnings(doubts(*ide, &installed, root, environment));
            }
            Ok(None) => {}
            Err(problem) => findings.errors([problem]),
        }
    }
}

/// Why the entry can't work.
pub fn fault(installed: &Installed, settings: &Settings) -> Option<Diagnostic> {
    let fault = |message: &str, fix: &str| Some(installed.problem(message, fix));
    let Some(command) = installed.entry["command"].as_str() else {
        return fault("the entry has no `command`", START_AGAIN);
    };
    // What a wrapper does with its arguments is its own business.
    if !Path::new(command).ends_with(SERVER) {
        return None;
    }
    let words = std::iter::once(SERVER.to_owned()).chain(document::names(&installed.entry["args"]));
    let Ok(CommandLine { global, command: None | Some(Command::Serve(_)), .. }) =
        CommandLine::try_parse_from(words)
    else {
        return fault("the entry's `args` start no server", START_AGAIN);
    };
    let variable = |variable: env::Variable| installed.entry["env"][variable.name()].as_str();
    // The operator's file can both name and register the client.
    if global.config.is_some() || variable(env::CONFIG).is_some() {
        return None;
    }
    let Some(name) = global.client.as_deref().or(variable(env::CLIENT)) else {
        return fault("the entry names no client, so its calls are refused", START_AGAIN);
    };
    match settings.policy.find_client(name) {
        // The IDE fills in a variable, and we can't know with what.
        None if name.contains('$') => None,
        None => fault(&format!("there is no client `{name}`"), "register it, or correct the name"),
        Some((_, client)) if client.require_token => fault(
            &format!("the client `{name}` requires tokens, which no IDE can send"),
            "set its `require_token` to false",
        ),
        Some(_) => None,
    }
}

/// Why the entry may not work on this machine, or on a teammate's.
pub fn doubts(
    ide: Ide,
    installed: &Installed,
    root: &Path,
    environment: &Environment,
) -> Vec<Diagnostic> {
    let mut doubts = Vec::new();
    let command = installed.entry["command"].as_str().filter(|command| !command.contains('$'));
    if let Some(command) =
        command.filter(|command| runner::locate(command, root, environment).is_none())
    {
        let fix = "install it in a folder on the PATH that the IDE has";
        let fault = if command.contains('/') { "is not an executable" } else { "is not on PATH" };
        doubts.push(installed.problem(&format!("`{command}` {fault}"), fix));
    }
    let passed = document::names(&installed.entry["env_vars"]);
    let hidden = CODEX_VARIABLES
        .iter()
        .filter(|name| ide == Ide::Codex && !passed.iter().any(|passed| passed == *name));
    doubts.extend(hidden.map(|name| {
        installed.problem(&format!("Codex hides {name} from the server"), "add it to `env_vars`")
    }));
    doubts
}

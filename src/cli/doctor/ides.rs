//! Checking that each IDE's entry starts a server that will answer it.

use std::path::Path;

use clap::{FromArgMatches, ValueEnum};

use super::findings::Findings;
use crate::cli::context::Context;
use crate::cli::global::GlobalArgs;
use crate::cli::ide::{
    Ide, InstalledEntry, PASSED_VARIABLES, SERVER_NAME, bans, hidden_by_codex, installation,
    passed_by_gemini,
};
use crate::document;
use crate::error::Diagnostic;
use crate::platform::env::{self, Environment};
use crate::platform::program;
use crate::project::Project;
use crate::settings::Settings;

const RECREATE_ENTRY: &str = "remove the entry and run `skillgate init`";

pub(super) fn check(
    project: &Project,
    settings: &Settings,
    context: &Context,
    findings: &mut Findings,
) {
    let Some(root) = &project.root else { return };
    for ide in Ide::value_variants() {
        match ide.installed(root) {
            Ok(Some(installed)) => {
                findings.add_errors(entry_error(&installed, settings, context));
                findings.add_warnings(entry_warnings(*ide, &installed, root, &context.environment));
                findings.add_warnings(bans::find(*ide, project, &context.environment));
                findings.add_warnings(ide.loose_server_warnings(root).unwrap_or_default());
                // Only a note, since a CI job that runs `doctor` with `uvx` starts no IDE.
                findings.add_notes(installation::check_entry(&installed, &context.environment));
                if *ide == Ide::Codex {
                    findings.add_warnings(hidden_logins(
                        &installed,
                        root,
                        settings,
                        &context.environment,
                    ));
                }
            }
            Ok(None) => {}
            Err(diagnostic) => findings.add_errors([diagnostic]),
        }
    }
}

/// Why the entry can't work.
pub fn entry_error(
    installed: &InstalledEntry,
    settings: &Settings,
    context: &Context,
) -> Option<Diagnostic> {
    let error = |message: &str, fix: &str| Some(installed.diagnostic(message, fix));
    let Some(command) = installed.entry["command"].as_str() else {
        return error("the entry has no `command`", RECREATE_ENTRY);
    };
    // The command is a wrapper, so we can't know what its arguments mean.
    if !Path::new(command).ends_with(SERVER_NAME) {
        return None;
    }
    let arguments = document::names(&installed.entry["args"]);
    let Some(global) = parse_server_arguments(arguments, context) else {
        return error("the entry's `args` start no server", RECREATE_ENTRY);
    };
    let variable = |variable: env::Variable| {
        let value = installed.entry["env"][variable.name()].as_str();
        value.filter(|value| *value != passed_by_gemini(variable.name()))
    };
    // The operator's file can both name and register the client.
    if global.config.is_some() || variable(env::CONFIG).is_some() {
        return None;
    }
    let Some(name) = global.client.as_deref().or(variable(env::CLIENT)) else {
        return error("the entry names no client, so its calls are refused", RECREATE_ENTRY);
    };
    match settings.policy.find_client(name) {
        // The IDE fills in a variable, and we can't know with what.
        None if name.contains('$') => None,
        None => error(&format!("there is no client `{name}`"), "register it, or correct the name"),
        Some((_, client)) if client.require_token => error(
            &format!("the client `{name}` requires tokens, which no IDE can send"),
            "set its `require_token` to false",
        ),
        Some(_) => None,
    }
}

/// The global options in `arguments`, if those are valid and start the server.
fn parse_server_arguments(mut arguments: Vec<String>, context: &Context) -> Option<GlobalArgs> {
    arguments.insert(0, SERVER_NAME.to_owned());
    let matches = (context.command_line)().try_get_matches_from(arguments).ok()?;
    match matches.subcommand_name() {
        None | Some("serve") => GlobalArgs::from_arg_matches(&matches).ok(),
        Some(_) => None,
    }
}

/// A warning if Codex hides variables that are set here, and that the default runner is to get.
fn hidden_logins(
    installed: &InstalledEntry,
    root: &Path,
    settings: &Settings,
    environment: &Environment,
) -> Option<Diagnostic> {
    let spawn = &settings.policy.skillgate.spawn;
    let passed = document::names(&installed.entry["env_vars"]);
    let names = hidden_by_codex(spawn.runners.get(&spawn.runner)?, root, environment);
    let set = environment.select(names.iter().map(String::as_str));
    let hidden: Vec<&str> = set
        .map(|(name, _)| name)
        .filter(|name| !passed.iter().any(|passed| passed == name))
        .collect();
    if hidden.is_empty() {
        return None;
    }
    let message = format!("Codex hides {} from the runner", hidden.join(", "));
    Some(installed.diagnostic(&message, "run `skillgate init --ide codex`"))
}

/// Why the entry may not work on this machine, or on a teammate's.
pub fn entry_warnings(
    ide: Ide,
    installed: &InstalledEntry,
    root: &Path,
    environment: &Environment,
) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    if let Some(command) = installed.entry["command"].as_str()
        && !command.contains('$')
        && program::locate(command, root, environment).is_none()
    {
        let fix = "install it in a folder on the PATH that the IDE has";
        let cause = if command.contains(std::path::is_separator) {
            "is not an executable"
        } else {
            "is not on PATH"
        };
        warnings.push(installed.diagnostic(&format!("`{command}` {cause}"), fix));
    }
    if installed.entry["enabled"] == false || installed.entry["disabled"] == true {
        warnings.push(installed.diagnostic("the entry is switched off", "switch it on there"));
    }
    warnings.extend(hidden_variables(ide, installed, environment));
    warnings
}

/// A warning if the IDE would hide variables from the server that its policy depends on.
fn hidden_variables(
    ide: Ide,
    installed: &InstalledEntry,
    environment: &Environment,
) -> Option<Diagnostic> {
    let (host, option, when) = match ide {
        Ide::Codex => ("Codex", "codex", ""),
        Ide::Gemini => ("Gemini CLI", "gemini", " in GitHub Actions"),
        _ => return None,
    };
    let listed = document::names(&installed.entry["env_vars"]);
    let is_hidden = |name: &&str| {
        !listed.iter().any(|it| it == name) && installed.entry["env"].get(name).is_none()
    };
    // Each of these two has a twin that does its job, until someone sets it.
    let is_needed = |name: &&str| {
        ![env::KILL_SWITCH.name(), env::STATE_DIR.name()].contains(name)
            || environment.for_child(name).is_some()
    };
    let hidden: Vec<_> = PASSED_VARIABLES.into_iter().filter(is_hidden).filter(is_needed).collect();
    let message = format!("{host} hides {} from the server{when}", hidden.join(", "));
    let fix = format!("run `skillgate init --ide {option}`");
    (!hidden.is_empty()).then(|| installed.diagnostic(&message, &fix))
}

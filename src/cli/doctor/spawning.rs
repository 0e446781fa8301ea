//! Checking the runner, the hooks and their approval.

use std::path::Path;

use super::findings::Findings;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::env::Environment;
use crate::settings::claude::{Hook, Invocation};
use crate::settings::edit::clients::SPAWN_HANDLER;
use crate::settings::{Project, Settings};
use crate::spawn::approval::Commands;
use crate::spawn::ledger::Ledger;
use crate::spawn::runner::{self, Runner};

const RUNNER_KEY: [&str; 3] = ["skillgate", "spawn", "runner"];
const PROJECT_DIR: &str = "${CLAUDE_PROJECT_DIR}";

pub fn check(
    project: &Project,
    settings: &Settings,
    environment: &Environment,
    findings: &mut Findings,
) {
    let (Some(root), spawn) = (&project.root, &settings.policy.skillgate.spawn) else { return };
    let commands = match Commands::gather(project, settings) {
        Ok(commands) => commands,
        Err(problem) => return findings.errors([problem]),
    };
    let hooks = &commands.governance.hooks;
    findings.warnings(hooks.iter().flat_map(|hook| missing_files(hook, root)));

    let mut granted = settings.policy.clients.values().flat_map(|client| &client.handlers);
    if !granted.any(|name| name == SPAWN_HANDLER) {
        return;
    }
    if let Err(failure) = Ledger::read(&project.state_dir, Moment::now()) {
        let message = failure.hint.trim_end_matches('.');
        findings.errors([Diagnostic::new(
            &project.state_dir,
            message,
            "no spawn is admitted until then",
        )]);
    }
    let deciding = hooks.iter().filter(|hook| !hook.is_async());
    findings.errors(deciding.filter_map(|hook| cannot_start(hook, root, environment)));
    // With no default runner, each call names its own.
    if spawn.runner.is_empty() {
        return;
    }
    findings.errors(missing_runner(root, settings, environment));
    if !commands.is_approved(&project.state_dir) {
        let message = "the hooks and runners are not approved on this machine as they are now";
        findings.warnings([settings.problem(&RUNNER_KEY, message, "run `skillgate approve`")]);
    }
}

/// Why the default runner can't be started, if it can't.
pub fn missing_runner(
    root: &Path,
    settings: &Settings,
    environment: &Environment,
) -> Option<Diagnostic> {
    let failure = Runner::find(None, &settings.policy.skillgate.spawn, root, environment).err()?;
    let message = failure.hint.trim_end_matches('.');
    Some(settings.problem(&RUNNER_KEY, message, "install it, or choose another"))
}

fn cannot_start(hook: &Hook, root: &Path, environment: &Environment) -> Option<Diagnostic> {
    match hook.invocation() {
        None => Some(hook.problem(
            "only Claude Code can run this hook, so spawn_agent is refused",
            "make it a `command` hook, or narrow its matcher",
        )),
        Some(Invocation::Program(program, _)) => {
            let found = runner::locate(&program.replace(PROJECT_DIR, "."), root, environment);
            let message = format!("the hook's program `{program}` is not an executable");
            found.is_none().then(|| hook.problem(message, "install it, or correct the command"))
        }
        Some(Invocation::Shell(..)) => None,
    }
}

/// The project's files that a hook names and that aren't there. Only a shell knows what a command
/// line really needs, so this looks at plain paths alone, and what it finds are warnings.
fn missing_files(hook: &Hook, root: &Path) -> Vec<Diagnostic> {
    let words: Vec<String> = match hook.invocation() {
        Some(Invocation::Shell(_, line)) => {
            let read = line.split('>').next().unwrap_or_default().replace(['"', '\''], "");
            read.split_whitespace().map(str::to_owned).collect()
        }
        Some(Invocation::Program(_, arguments)) => arguments,
        None => Vec::new(),
    };
    let in_project = words.iter().filter_map(|word| {
        let rest = [PROJECT_DIR, "$CLAUDE_PROJECT_DIR", "."]
            .iter()
            .find_map(|root| word.strip_prefix(root))?;
        rest.strip_prefix('/').filter(|file| !file.contains(['$', '*', ';', '|', '&', ')']))
    });
    let problem = |file| {
        hook.problem(
            format!("the hook names {file}, which doesn't exist"),
            "add it, or correct the command",
        )
    };
    in_project.filter(|file| !root.join(file).exists()).map(problem).collect()
}

//! Checking the runner, the hooks, their approval, and what spawns have left behind.

use std::path::Path;

use super::report::Collector;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::env::Environment;
use crate::platform::program;
use crate::project::Project;
use crate::review::Rule;
use crate::settings::claude::{Hook, Invocation};
use crate::settings::{Permission, Settings};
use crate::spawn::SpawnStore;
use crate::spawn::hooks::CommandsToApprove;
use crate::spawn::runners::Runner;

const RUNNER_KEY: [&str; 3] = ["skillgate", "spawn", "runner"];
const PROJECT_DIR: &str = "${CLAUDE_PROJECT_DIR}";

pub fn check(
    project: &Project,
    settings: &Settings,
    environment: &Environment,
    collector: &mut Collector,
) {
    let findings = collector.under(Rule::SpawnSetup);
    let (Some(root), spawn) = (&project.root, &settings.policy.skillgate.spawn) else { return };
    findings.add_warnings(abandoned_worktrees(project));
    let commands = match CommandsToApprove::gather(project, settings) {
        Ok(commands) => commands,
        Err(diagnostic) => return findings.add_errors([diagnostic]),
    };
    let hooks = &commands.governance.hooks;
    for hook in hooks {
        findings.add_warnings(missing_files(hook, root));
    }

    if !settings.policy.clients.values().any(|client| client.lists(Permission::SpawnAgent)) {
        return;
    }
    if let Err(failure) = crate::spawn::ledger(project).read(Moment::now()) {
        let message = failure.hint.trim_end_matches('.');
        findings.add_errors([Diagnostic::new(
            &project.state_dir,
            message,
            "no spawn is admitted until then",
        )]);
    }
    for hook in hooks {
        if !hook.is_async() {
            findings.add_errors(hook_start_error(hook, root, environment));
        }
    }
    // With no default runner, each call names its own.
    if spawn.runner.is_empty() {
        return;
    }
    findings.add_errors(runner_start_error(root, settings, environment));
    if !commands.is_approved(&project.state_dir)
        && !crate::spawn::migration::would_approve(&commands, project, settings)
    {
        let message = "the hooks and runners are not approved on this machine as they are now";
        collector.under(Rule::SpawnApproval).add_warnings([settings.diagnostic_at(
            &RUNNER_KEY,
            message,
            "run `skillgate approve`",
        )]);
    }
}

/// The worktrees that a spawn left unfinished, and that no process is in charge of.
fn abandoned_worktrees(project: &Project) -> Vec<Diagnostic> {
    let store = SpawnStore::of_project(project).worktrees();
    let mut ids = store.unfinished_ids();
    ids.sort();
    let mut warnings = Vec::new();
    for id in ids.iter().filter(|id| !store.is_locked(id)) {
        let Ok(Some(worktree)) = store.load(id) else { continue };
        let (message, action) = match worktree.git_folder {
            Some(_) => ("has a spawn's work that isn't committed", "commit"),
            None => ("is a half-made worktree, which can make Git's commands fail", "remove"),
        };
        let fix = format!("run `skillgate spawns show {}` to {action} it", worktree.spawn_id);
        warnings.push(Diagnostic::new(&worktree.path, message, fix));
    }
    warnings
}

/// Why the default runner can't be started, if it can't.
pub fn runner_start_error(
    root: &Path,
    settings: &Settings,
    environment: &Environment,
) -> Option<Diagnostic> {
    let failure = Runner::find(None, &settings.policy.skillgate.spawn, root, environment).err()?;
    let message = failure.hint.trim_end_matches('.');
    Some(settings.diagnostic_at(&RUNNER_KEY, message, "install it, or choose another"))
}

/// Why the hook can't be started, if it can't.
fn hook_start_error(hook: &Hook, root: &Path, environment: &Environment) -> Option<Diagnostic> {
    match hook.invocation() {
        None => Some(hook.diagnostic(
            "only Claude Code can run this hook, so spawn_agent is refused",
            "make it a `command` hook, or narrow its matcher",
        )),
        Some(Invocation::Program(program, _)) => {
            let found = program::locate(&program.replace(PROJECT_DIR, "."), root, environment);
            if found.is_some() {
                return None;
            }
            let message = format!("the hook's program `{program}` is not an executable");
            Some(hook.diagnostic(message, "install it, or correct the command"))
        }
        Some(Invocation::Shell(..)) => None,
    }
}

/// The project's files that a hook names and that aren't there. Only a shell knows what a command
/// line really needs, so this looks at plain paths alone, and what it finds are warnings.
fn missing_files(hook: &Hook, root: &Path) -> Vec<Diagnostic> {
    let words: Vec<String> = match hook.invocation() {
        Some(Invocation::Shell(_, line)) => {
            let before_redirect =
                line.split('>').next().unwrap_or_default().replace(['"', '\''], "");
            before_redirect.split_whitespace().map(str::to_owned).collect()
        }
        Some(Invocation::Program(_, arguments)) => arguments,
        None => Vec::new(),
    };
    let mut warnings = Vec::new();
    for word in &words {
        let Some(file) = project_file(word) else { continue };
        if !root.join(file).exists() {
            let message = format!("the hook names {file}, which doesn't exist");
            warnings.push(hook.diagnostic(message, "add it, or correct the command"));
        }
    }
    warnings
}

/// The path from the project's root that a word of a command names, if it is a plain path.
fn project_file(word: &str) -> Option<&str> {
    let root_spellings = [PROJECT_DIR, "$CLAUDE_PROJECT_DIR", "."];
    let rest = root_spellings.iter().find_map(|root| word.strip_prefix(root))?;
    let file = rest.strip_prefix('/')?;
    if file.contains(['$', '*', ';', '|', '&', ')']) { None } else { Some(file) }
}

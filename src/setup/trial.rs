//! Seeing whether what `init` has written works: checking each IDE's entry, starting the server as
//! an IDE does, and asking it what it has.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use serde_json::json;

use super::Request;
use crate::catalog::skills::Skill;
use crate::doctor::unserved::Served;
use crate::doctor::{Caller, ides};
use crate::error::Diagnostic;
use crate::hosts::Host;
use crate::hosts::entry::SERVER_NAME;
use crate::platform::env;
use crate::project::Project;
use crate::settings::{Permission, Settings};
use crate::spawn::hooks::CommandsToApprove;
use crate::{document, server};

/// Each tool that is called, and what it counts.
const LISTS: [(Permission, &str); 3] = [
    (Permission::ListSkills, "skill"),
    (Permission::ListAgents, "agent"),
    (Permission::ListPitfalls, "pitfall"),
];

/// Checks each IDE's entry, and that its hooks aren't switched off. An entry that was there before
/// is kept as it was, so it may not work.
pub fn check_entries(
    request: &Request<'_>,
    project: &Project,
    settings: &Settings,
    caller: &Caller<'_>,
    warn: impl Fn(&Diagnostic),
) -> Result<(), Diagnostic> {
    let (root, environment) = (project.require_root()?, caller.environment);
    for host in &request.hosts {
        let Some(installed) = host.installed(root)? else { continue };
        ides::entry_warnings(host, &installed, root, environment).iter().for_each(&warn);
        ides::installation_warning(&installed, environment).iter().for_each(&warn);
        if let Some(command) = installed.entry["command"].as_str()
            && !Path::new(command).ends_with(SERVER_NAME)
        {
            let message = format!("the entry runs `{command}`, which is not tried here");
            warn(&installed.diagnostic(&message, "see that it starts skillgate"));
        }
        let first_ban = || (host.bans)(project, environment).into_iter().next();
        if let Some(error) = ides::entry_error(&installed, settings, caller).or_else(first_ban) {
            return Err(project.with_relative_path(&error));
        }
    }
    for guard in request.hosts.iter().filter_map(|host| host.own_skills?.guard.hook_file()) {
        guard.switched_off(root).iter().for_each(&warn);
    }
    Ok(())
}

/// Whether `spawn_agent` has a runner, and is refused until a person approves the hooks.
pub fn needs_approval(project: &Project, settings: &Settings) -> bool {
    !settings.policy.skillgate.spawn.runner.is_empty()
        && CommandsToApprove::gather(project, settings)
            .is_ok_and(|commands| !commands.is_approved(&project.state_dir))
}

/// How many of each thing the server offers, such as `(3, "skill")`.
///
/// This runs our own program with our own arguments. An entry that was already in the project
/// could name any command, and nobody has approved that.
pub fn offers(
    host: &Host,
    root: &Path,
    project: &Project,
    served: &Served,
) -> Result<Vec<(usize, &'static str)>, String> {
    let output = run_server(host, root, project)
        .map_err(|error| format!("the server can't be started: {error}"))?;
    let mut counts = Vec::new();
    for (tool, noun) in LISTS {
        match read_total(&output, tool.name()) {
            Ok(total) => counts.push((total, noun)),
            Err(error) if tool == Permission::ListSkills => return Err(error),
            // A team may have taken the other lists from the client on purpose.
            Err(_) => {}
        }
    }
    counts.extend(slash_command_counts(served));
    Ok(counts)
}

/// What the model's lists don't count, since only a person can start it.
fn slash_command_counts(served: &Served) -> Vec<(usize, &'static str)> {
    let is_for_users_only =
        |skill: &&Arc<Skill>| skill.header.user_invocable && !skill.header.model_invocable;
    let skills = served.skills.all().iter().filter(is_for_users_only).count();
    let counts = [(served.commands.all.len(), "command"), (skills, "slash-only skill")];
    counts.into_iter().filter(|(count, _)| *count > 0).collect()
}

/// The `total` that the server gave in its reply to `tool`.
fn read_total(output: &Output, tool: &str) -> Result<usize, String> {
    let Some(reply) = server::probe::find_reply(&output.stdout, tool) else {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(format!("the server didn't answer: {}", stderr.trim()));
    };
    match document::whole_number(&reply.structured["total"]).map(usize::try_from) {
        Some(Ok(total)) => Ok(total),
        _ => Err(format!("the server refuses {tool} to the IDE: {}", reply.text)),
    }
}

/// Starts the server with the arguments of `host`, calls each of [`LISTS`], and waits for its end.
fn run_server(host: &Host, root: &Path, project: &Project) -> std::io::Result<Output> {
    let mut server = Command::new(std::env::current_exe()?)
        .args(host.filled_arguments(root))
        .current_dir(root)
        .env(env::PROJECT_DIR.name(), root)
        .envs(project.state_dir_for_child().map(|folder| (env::STATE_DIR.name(), folder)))
        .env_remove(env::CONFIG.name())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    if let Some(mut input) = server.stdin.take() {
        let tools = LISTS.map(|(tool, _)| tool.name());
        let requests = server::probe::requests("skillgate init", &tools, &json!({"limit": 1}));
        // A server that is switched off doesn't read, and says why on standard error.
        let _ = input.write_all(requests.as_bytes());
    }
    server.wait_with_output()
}

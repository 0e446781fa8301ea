//! Starting the server as an IDE does, and asking it what it has.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::json;

use crate::cli::error::Error;
use crate::cli::ide::{Ide, WORKSPACE_FOLDER};
use crate::document;
use crate::platform::env;
use crate::project::Project;
use crate::server;
use crate::settings::Permission;

/// Each tool that is called, and what it counts.
const LISTS: [(Permission, &str); 3] = [
    (Permission::ListSkills, "skill"),
    (Permission::ListAgents, "agent"),
    (Permission::ListPitfalls, "pitfall"),
];

/// How many of each thing the server offers, such as `(3, "skill")`.
///
/// This runs our own program with our own arguments. An entry that was already in the project
/// could name any command, and nobody has approved that.
pub fn probe(
    ide: Ide,
    root: &Path,
    project: &Project,
) -> Result<Vec<(usize, &'static str)>, Error> {
    let output = run_server(ide, root, project)
        .map_err(|error| Error::failed(format_args!("the server can't be started: {error}")))?;
    let mut counts = Vec::new();
    for (tool, noun) in LISTS {
        match read_total(&output, tool.name()) {
            Ok(total) => counts.push((total, noun)),
            Err(error) if tool == Permission::ListSkills => return Err(error),
            // A team may have taken the other lists from the client on purpose.
            Err(_) => {}
        }
    }
    Ok(counts)
}

/// The `total` that the server gave in its reply to `tool`.
fn read_total(output: &Output, tool: &str) -> Result<usize, Error> {
    let Some(reply) = server::probe::find_reply(&output.stdout, tool) else {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(Error::failed(format_args!("the server didn't answer: {}", stderr.trim())));
    };
    match document::whole_number(&reply.structured["total"]).map(usize::try_from) {
        Some(Ok(total)) => Ok(total),
        _ => {
            Err(Error::failed(format_args!("the server refuses {tool} to the IDE: {}", reply.text)))
        }
    }
}

/// Starts the server with the arguments of `ide`, calls each of [`LISTS`], and waits for its end.
fn run_server(ide: Ide, root: &Path, project: &Project) -> std::io::Result<Output> {
    let mut arguments: Vec<OsString> = Vec::new();
    for word in ide.arguments(root) {
        arguments.push(if word == WORKSPACE_FOLDER { root.into() } else { word.into() });
    }
    let mut server = Command::new(std::env::current_exe()?)
        .args(arguments)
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

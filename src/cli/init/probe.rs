//! Starting the server as an IDE does, and asking it what it has.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

use crate::cli::Error;
use crate::cli::ide::{Ide, WORKSPACE_FOLDER};
use crate::document;
use crate::platform::env;
use crate::settings::Project;
use crate::util::text;

/// Each tool that is called, and what it counts.
const LISTS: [(&str, &str); 3] =
    [("list_skills", "skill"), ("list_agents", "agent"), ("list_pitfalls", "pitfall")];

/// What the server offers, such as `3 skills, 1 agent, 0 pitfalls`.
///
/// This runs our own program with our own arguments. An entry that was already in the project
/// could name any command, and nobody has approved that.
pub fn probe(ide: Ide, root: &Path, project: &Project) -> Result<String, Error> {
    let output = converse(ide, root, project)
        .map_err(|error| Error::failed(format_args!("the server can't be started: {error}")))?;
    let replies: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().flatten().collect();
    let count = |(tool, noun): (&str, &str)| {
        let Some(reply) = replies.iter().find(|reply| reply["id"] == tool) else {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(Error::failed(format_args!("the server didn't answer: {}", said.trim())));
        };
        let total = document::whole_number(&reply["result"]["structuredContent"]["total"]);
        let total = total.and_then(|total| usize::try_from(total).ok()).ok_or_else(|| {
            let said = reply.pointer("/result/content/0/text").or(reply.pointer("/error/message"));
            let said = said.and_then(Value::as_str).unwrap_or_default();
            Error::failed(format_args!("the server refuses {tool} to the IDE: {said}"))
        })?;
        Ok(text::count(total, noun))
    };
    // A team may have taken the other lists from the client on purpose.
    let [skills, others @ ..] = LISTS.map(count);
    Ok([skills?].into_iter().chain(others.into_iter().flatten()).collect::<Vec<_>>().join(", "))
}

fn converse(ide: Ide, root: &Path, project: &Project) -> std::io::Result<Output> {
    let arguments = ide.arguments(root);
    let mut server = Command::new(std::env::current_exe()?)
        .args(
            arguments
                .iter()
                .map(|word| if word == WORKSPACE_FOLDER { root } else { word.as_ref() }),
        )
        .current_dir(root)
        .env(env::PROJECT_DIR.name(), root)
        .env(env::STATE_DIR.name(), &project.state_dir)
        .env_remove(env::CONFIG.name())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    if let Some(mut input) = server.stdin.take() {
        // A server that is switched off doesn't read, and says why on standard error.
        let _ = requests().try_for_each(|request| writeln!(input, "{request}"));
    }
    server.wait_with_output()
}

fn requests() -> impl Iterator<Item = Value> {
    let client = json!({"name": "skillgate init", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let handshake = [
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
    ];
    handshake.into_iter().chain(LISTS.map(|(tool, _)| {
        let params = json!({"name": tool, "arguments": {"limit": 1}});
        json!({"jsonrpc": "2.0", "id": tool, "method": "tools/call", "params": params})
    }))
}

//! Codex: reading the events that `codex exec --json` prints, one on each line
//! (`output: codex-jsonl`), and holding it to a run's grant.

use std::io;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::Value;
use toml_edit::{Array, InlineTable};

use super::json_document::{JsonLines, parse};
use super::presets::{Grant, Launch, SERVER, SKILL_TOOLS};
use super::protocol::{Conversation, Protocol, Report, UNANSWERED};
use crate::hosts;
use crate::hosts::transcript::Tokens;
use crate::platform::env;

/// What the system says of a write that Codex's sandbox stopped, on Linux and on macOS.
const SANDBOX_ERRORS: [&str; 2] = ["Read-only file system", "Operation not permitted"];

#[derive(Default)]
pub struct CodexJsonl {
    lines: JsonLines,
    last_message: Option<String>,
    is_turn_complete: bool,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    thread_id: Option<String>,
    item: Item,
    /// It covers the whole conversation, with the runs that this one resumes, but no subagent.
    usage: Option<Value>,
    error: Error,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: String,
    status: String,
    text: String,
    command: String,
    aggregated_output: String,
    exit_code: Option<i64>,
    changes: Vec<FileChange>,
    tool: String,
    query: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FileChange {
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    message: String,
}

impl Protocol for CodexJsonl {
    fn receive(&mut self, output: &[u8], conversation: &mut Conversation) {
        for line in self.lines.push(output) {
            self.read_event(&line, conversation);
        }
    }

    fn finish(&mut self, _exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        for line in self.lines.finish() {
            self.read_event(&line, conversation);
        }
        // The transcripts have just this run's calls, with their models and those of subagents.
        let has_no_call = conversation.is_followed && !conversation.has_called_model;
        if conversation.usage.call_count() > 0 || has_no_call {
            conversation.usage.set_sums(Vec::new());
            conversation.includes_cut_off_run = false;
        }
        let answer = self.last_message.take();
        if self.error.is_some() {
            return Some(Report { answer, error: self.error.take(), ..Report::default() });
        }
        if !self.is_turn_complete {
            // What it says between two tools is no answer.
            conversation.partial_answer = answer.or(conversation.partial_answer.take());
            return None;
        }
        // When a hook blocks the prompt, the turn completes with nothing in it.
        let has_used_nothing = conversation.usage.tokens() == Tokens::default();
        if answer.is_none() && (has_used_nothing || conversation.has_called_model) {
            return Some(Report::stopped(UNANSWERED, !conversation.has_called_model));
        }
        Some(Report { answer: answer.or(Some(String::new())), ..Report::default() })
    }
}

impl CodexJsonl {
    fn read_event(&mut self, line: &[u8], conversation: &mut Conversation) {
        let Some(Event { r#type, thread_id, item, usage, error }) = parse(line) else { return };
        match (r#type.as_str(), usage) {
            ("thread.started", _) => {
                conversation.id = thread_id;
                conversation.partial_answer.get_or_insert_default();
            }
            // An item of the type `error` is a notice from the program itself.
            ("item.started" | "item.completed", _) if item.r#type != "error" => {
                conversation.has_called_model = true;
                conversation.set_progress(&item.describe());
                if let Some(tool) = item.denied_tool() {
                    conversation.deny(tool);
                }
                conversation.is_speaking = item.r#type == "agent_message";
                if conversation.is_speaking {
                    self.last_message = Some(item.text);
                }
            }
            ("turn.completed", Some(usage)) => {
                conversation.set_total_tokens("", hosts::codex::tokens(&usage));
                conversation.is_finished = true;
                self.is_turn_complete = true;
            }
            ("turn.failed", _) => self.error = Some(error.message),
            _ => {}
        }
    }
}

impl Item {
    fn describe(&self) -> String {
        match (self.r#type.as_str(), self.changes.first()) {
            ("agent_message" | "reasoning", _) => self.text.clone(),
            ("command_execution", _) => format!("shell {}", self.command),
            ("file_change", Some(change)) => format!("apply_patch {}", change.path),
            ("web_search", _) => format!("web_search {}", self.query),
            ("mcp_tool_call", _) => self.tool.clone(),
            (other, _) => other.to_owned(),
        }
    }

    /// Codex lists no denials, so they are told from how an item failed.
    fn denied_tool(&self) -> Option<&'static str> {
        if self.status != "failed" && self.status != "declined" {
            return None;
        }
        let was_stopped = self.exit_code.is_none()
            || SANDBOX_ERRORS.iter().any(|error| self.aggregated_output.contains(error));
        match self.r#type.as_str() {
            "file_change" => Some("apply_patch"),
            "command_execution" if was_stopped => Some("shell"),
            _ => None,
        }
    }
}

/// The options that change which settings Codex reads.
const CONFIG_OPTIONS: [&str; 4] = ["-c", "--config", "-p", "--profile"];

#[derive(Deserialize)]
struct Server {
    name: String,
    transport: Transport,
}

#[derive(Deserialize)]
struct Transport {
    url: Option<String>,
}

/// Its sandbox decides what a command can do, but MCP servers run outside of it.
pub(super) fn apply_grant(grant: &Grant, launch: &mut Launch<'_>) -> io::Result<()> {
    let subcommand = launch.arguments.iter().position(|word| word == "exec" || word == "e");
    let mut settings = Vec::new();
    let mut servers = InlineTable::new();
    let mut name = SERVER;
    for server in list_servers(launch, subcommand)? {
        if server.name == SERVER && server.transport.url.is_some() {
            // Settings are merged, and one entry can't have both an address and a command.
            name = "skillgate_skills";
        } else if server.name != SERVER && grant.has_other_servers() {
            continue;
        }
        // An entry that a plugin brings is in no file, and Codex refuses one that is incomplete.
        let (key, value) = match server.transport.url {
            Some(_) => ("url", "http://127.0.0.1:1"),
            None => ("command", "false"),
        };
        let mut entry = InlineTable::from_iter([(key, value)]);
        entry.insert("enabled", false.into());
        servers.insert(&server.name, entry.into());
    }
    if grant.has_skills {
        servers.insert(name, skills_server(launch).into());
    }
    settings.push(format!("mcp_servers={servers}"));
    if !grant.has_other_servers() {
        settings.push("features.apps=false".to_owned());
    }
    if !grant.limits.allows("WebSearch") {
        settings.push("web_search=\"disabled\"".to_owned());
    }
    if !grant.limits.allows("Agent") {
        settings.push("features.multi_agent=false".to_owned());
    }
    let at = subcommand.map_or(0, |position| position + 1);
    launch.arguments.splice(at..at, settings.iter().map(|it| format!("--config={it}")));
    Ok(())
}

fn skills_server(launch: &Launch<'_>) -> InlineTable {
    let mut server = InlineTable::new();
    server.insert("command", launch.skillgate.to_string_lossy().as_ref().into());
    server.insert("args", Array::from_iter(["serve"]).into());
    server.insert("env_vars", Array::from_iter([env::SPAWN_CALLER.name()]).into());
    server.insert("enabled", true.into());
    // Otherwise Codex calls its model without waiting for a server that is slow to start.
    server.insert("required", true.into());
    server.insert("enabled_tools", Array::from_iter(SKILL_TOOLS).into());
    server
}

/// The MCP servers that Codex would start here. Only it knows every place that they come from.
fn list_servers(launch: &Launch<'_>, subcommand: Option<usize>) -> io::Result<Vec<Server>> {
    let (before, after) = launch.arguments.split_at(subcommand.unwrap_or(0));
    let mut command = Command::new(launch.program);
    command.args(before);
    let mut words = after.iter();
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((option, _)) if CONFIG_OPTIONS.contains(&option) => command.arg(word),
            None if CONFIG_OPTIONS.contains(&word.as_str()) => command.arg(word).args(words.next()),
            _ => continue,
        };
    }
    let output = command.args(["mcp", "list", "--json"]).stdin(Stdio::null()).output()?;
    let cause = match serde_json::from_slice(&output.stdout) {
        _ if !output.status.success() => String::from_utf8_lossy(&output.stderr).into_owned(),
        _ if output.stdout.is_empty() => return Ok(Vec::new()),
        Ok(servers) => return Ok(servers),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!(
        "`codex mcp list --json` failed, so its MCP servers can't be limited: {}",
        cause.trim()
    )))
}

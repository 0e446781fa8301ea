//! Gemini CLI: reading what `gemini` prints with `--output-format stream-json` or `json`
//! (`output: gemini-json`), and holding it to a run's grant.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use toml_edit::{Array, ArrayOfTables, DocumentMut, Table, value};

use super::json_document::{JsonDocument, JsonLines, MAX_JSON_BYTES, ToolInput, parse};
use super::presets::{Grant, Launch, SERVER, SKILL_TOOLS, save_policy};
use super::protocol::{Conversation, Protocol, Report, UNANSWERED};
use crate::hosts::gemini;
use crate::hosts::transcript::{ModelUse, Tokens};
use crate::platform::env;
use crate::settings::file;
use crate::util::text;

/// How many calls of tools may wait for their results at once.
const MAX_OPEN_CALLS: usize = 256;
/// Without a user to ask, it has no tool that would need approval, and so calls that one unknown.
const DENIALS: [&str; 3] = ["tool_not_registered", "policy_violation", "path_not_in_workspace"];
/// How the messages start with which it gives up, and then still calls the run a success.
const STOPS: [&str; 4] = [
    "Agent execution blocked",
    "Agent execution stopped",
    "Loop detected",
    "Maximum session turns",
];

#[derive(Default)]
pub struct GeminiJson {
    lines: JsonLines,
    document: JsonDocument,
    report: Option<Report>,
    /// The tools of the calls that have no result yet, by the id of the call.
    open_calls: BTreeMap<String, String>,
    /// Whether a tool was called since the agent last spoke, so that its next words start anew.
    has_called_tool: bool,
    last_error: Option<String>,
    /// Why it gave up, unless the model has gone on since.
    stop: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    session_id: Option<String>,
    role: String,
    content: String,
    tool_name: String,
    tool_id: String,
    parameters: ToolInput,
    status: String,
    message: String,
    error: Option<Error>,
    stats: StreamStats,
}

/// It covers only this run, also in a resumed conversation.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StreamStats {
    total_tokens: u64,
    input_tokens: u64,
    cached: u64,
    output_tokens: u64,
    /// The same counts for each model.
    models: BTreeMap<String, StreamStats>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    r#type: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    session_id: Option<String>,
    response: Option<String>,
    error: Option<Error>,
    warnings: Vec<String>,
    stats: DocumentStats,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DocumentStats {
    models: BTreeMap<String, ModelStats>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelStats {
    tokens: ModelTokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelTokens {
    prompt: u64,
    cached: u64,
    tool: u64,
    candidates: u64,
    thoughts: u64,
}

impl Protocol for GeminiJson {
    fn receive(&mut self, output: &[u8], conversation: &mut Conversation) {
        self.document.push(output);
        for line in self.lines.push(output) {
            self.read_event(&line, conversation);
        }
    }

    fn finish(&mut self, _exited_cleanly: bool, conversation: &mut Conversation) -> Option<Report> {
        for line in self.lines.finish() {
            self.read_event(&line, conversation);
        }
        self.report.take().or_else(|| self.read_document(conversation))
    }
}

impl GeminiJson {
    fn read_event(&mut self, line: &[u8], conversation: &mut Conversation) {
        let Some(event) = parse::<Event>(line) else { return };
        match event.r#type.as_str() {
            "init" => {
                conversation.id = event.session_id;
                conversation.partial_answer.get_or_insert_default();
            }
            "message" if event.role == "assistant" => self.add_words(&event.content, conversation),
            "tool_use" => {
                conversation.has_called_model = true;
                conversation.set_progress(&event.parameters.describe(&event.tool_name));
                conversation.is_speaking = false;
                self.has_called_tool = true;
                self.stop = None;
                if self.open_calls.len() < MAX_OPEN_CALLS {
                    self.open_calls.insert(short(&event.tool_id), short(&event.tool_name));
                }
            }
            "tool_result" => {
                let tool = self.open_calls.remove(&short(&event.tool_id));
                match (tool, event.error) {
                    (_, Some(error)) if error.r#type == "stop_execution" => {
                        self.stop = Some(error.message);
                    }
                    (Some(tool), Some(error)) if DENIALS.contains(&error.r#type.as_str()) => {
                        conversation.deny(&tool);
                    }
                    _ => {}
                }
            }
            "error" => {
                if is_stop(&event.message) {
                    self.stop = Some(event.message.clone());
                }
                self.last_error = Some(event.message);
            }
            "result" => self.read_result(event, conversation),
            _ => {}
        }
    }

    fn add_words(&mut self, words: &str, conversation: &mut Conversation) {
        conversation.has_called_model = true;
        conversation.is_speaking = true;
        conversation.set_progress("writing");
        self.stop = None;
        let answer = conversation.partial_answer.get_or_insert_default();
        if std::mem::take(&mut self.has_called_tool) {
            answer.clear();
        }
        let kept = text::prefix(words, MAX_JSON_BYTES - answer.len());
        answer.push_str(kept);
        if kept.len() < words.len() {
            conversation.warn("the answer is cut at 4 MiB");
        }
    }

    fn read_result(&mut self, event: Event, conversation: &mut Conversation) {
        let stats = &event.stats;
        let mut sums: Vec<_> = stats
            .models
            .iter()
            .map(|(model, stats)| ModelUse::new(model, stats.tokens()))
            .collect();
        if sums.is_empty() {
            sums.push(ModelUse::new("", stats.tokens()));
        }
        if stats.tokens() != Tokens::default() {
            conversation.usage.set_sums(sums);
        }
        conversation.is_finished = true;
        self.report = Some(if event.status == "success" {
            let answer = conversation.partial_answer.take().unwrap_or_default();
            if self.has_called_tool && self.stop.is_none() && !answer.is_empty() {
                conversation
                    .warn("the agent said nothing after its last tool, so it may not be done");
            }
            judge_success(answer, self.stop.take(), conversation)
        } else {
            let error = event.error.map(|error| error.message).or(self.last_error.take());
            Report { error: Some(error.unwrap_or(event.status)), ..Report::default() }
        });
    }

    fn read_document(&self, conversation: &mut Conversation) -> Option<Report> {
        let Document { session_id, response, error, warnings, stats } = self.document.parse()?;
        if response.is_none() && error.is_none() {
            return None;
        }
        conversation.id = session_id;
        let mut sums = Vec::new();
        for (model, ModelStats { tokens }) in &stats.models {
            let input = tokens.prompt.saturating_add(tokens.tool);
            let output = tokens.candidates.saturating_add(tokens.thoughts);
            sums.push(ModelUse::new(model, Tokens::with_cached_part(input, tokens.cached, output)));
        }
        conversation.usage.set_sums(sums);
        if let Some(error) = error {
            return Some(Report {
                answer: response,
                error: Some(error.message),
                ..Report::default()
            });
        }
        // A hook that blocks an answer makes the model give another.
        let answer = response.unwrap_or_default();
        let stop = warnings.into_iter().rfind(|warning| is_stop(warning));
        let stop = stop.filter(|stop| answer.is_empty() || !stop.starts_with(STOPS[0]));
        Some(judge_success(answer, stop, conversation))
    }
}

impl StreamStats {
    fn tokens(&self) -> Tokens {
        // Thinking is paid as output, but only the total includes it.
        let output = self.output_tokens.max(self.total_tokens.saturating_sub(self.input_tokens));
        Tokens::with_cached_part(self.input_tokens, self.cached, output)
    }
}

/// The report of a run that the program calls a success, as it does one that was stopped.
fn judge_success(answer: String, stop: Option<String>, conversation: &Conversation) -> Report {
    let is_free = answer.is_empty() && !conversation.has_called_model;
    let answer = if answer.is_empty() { None } else { Some(answer) };
    match stop {
        Some(cause) => Report { answer, ..Report::stopped(&cause, is_free) },
        None if answer.is_none() => Report::stopped(UNANSWERED, is_free),
        None => Report { answer, ..Report::default() },
    }
}

fn is_stop(message: &str) -> bool {
    STOPS.iter().any(|start| message.starts_with(start))
}

fn short(name: &str) -> String {
    text::prefix(name, 200).to_owned()
}

const SHELL: &str = "run_shell_command";
/// The paths that Gemini CLI shows to its container, with commas between them. There it would find
/// no other policy file, and go on without it.
pub(super) const MOUNTS: &str = "SANDBOX_MOUNTS";
/// The tools that a subagent's file can take away, but for the shell.
const TOOLS: &str = "read_file read_many_files glob grep_search list_directory write_file replace \
    web_fetch google_web_search write_todos activate_skill invoke_agent";
/// Tools that no subagent's file can name, and that read or change something.
const UNNAMED_TOOLS: [&str; 3] = ["save_memory", INVESTIGATOR, "discovered_tool_*"];
/// A subagent of its own, which reads and searches files.
const INVESTIGATOR: &str = "codebase_investigator";

/// What is denied goes into a policy that outranks the user's, and what is allowed into one that the
/// user's outrank. It has no option for adding an MCP server, so its skills come from the project's
/// own entry.
pub(super) fn apply_grant(grant: &Grant, launch: &mut Launch<'_>) -> io::Result<()> {
    let commands = &grant.commands;
    let mut denied_tools: Vec<&str> =
        TOOLS.split_whitespace().filter(|tool| !grant.limits.allows_foreign(tool)).collect();
    if grant.limits.tools.is_some() {
        denied_tools.extend(UNNAMED_TOOLS);
    } else if grant.limits.hides_files() {
        denied_tools.push(INVESTIGATOR);
    }
    let (mut denials, mut allowances) = (Vec::new(), Vec::new());
    if commands.allowed.is_empty() && commands.are_the_only_ones {
        denied_tools.push(SHELL);
    } else {
        let mut rule = rule(&[SHELL]);
        rule["commandPrefix"] = value(Array::from_iter(&commands.allowed));
        allowances.push(rule);
        let patterns =
            if commands.are_the_only_ones { commands.patterns_of_the_rest() } else { Vec::new() };
        for pattern in patterns {
            let mut rule = self::rule(&[SHELL]);
            rule["commandRegex"] = value(pattern);
            rule["denyMessage"] = value(commands.refusal());
            denials.push(rule);
        }
    }
    if !denied_tools.is_empty() {
        denials.push(rule(&denied_tools));
    }
    if grant.has_skills {
        allowances.push(mcp_rule(SERVER, &SKILL_TOOLS));
    } else {
        denials.push(mcp_rule(SERVER, &["*"]));
    }
    if !grant.has_other_servers() {
        launch.arguments.push(format!("--allowed-mcp-server-names={SERVER}"));
    }
    if !denials.is_empty() {
        add_policy("--admin-policy", &policy(denials, "deny", 999), grant, launch)?;
    }
    if !allowances.is_empty() {
        let users = users_policies(launch)?;
        launch.arguments.extend(users.iter().map(|path| format!("--policy={path}")));
        add_policy("--policy", &policy(allowances, "allow", 0), grant, launch)?;
    }
    Ok(())
}

fn add_policy(option: &str, text: &str, grant: &Grant, launch: &mut Launch<'_>) -> io::Result<()> {
    let path = save_policy(&grant.state_dir, "toml", text)?;
    launch.arguments.push(format!("{option}={path}"));
    let inherited = launch.environment.for_child(MOUNTS).unwrap_or_default().to_string_lossy();
    let mounts = launch.variables.entry(MOUNTS).or_insert(inherited.into_owned());
    *mounts = mounts_with(&path, mounts);
    Ok(())
}

/// The value of [`MOUNTS`] that shows `file` besides the `others`.
pub(super) fn mounts_with(file: &str, others: &str) -> String {
    format!("{file},{others}")
}

fn rule(tools: &[&str]) -> Table {
    let mut rule = Table::new();
    rule["toolName"] = value(tools.iter().copied().collect::<Array>());
    rule
}

fn mcp_rule(server: &str, tools: &[&str]) -> Table {
    let mut rule = rule(tools);
    rule["mcpName"] = value(server);
    rule
}

fn policy(mut rules: Vec<Table>, decision: &str, priority: i64) -> String {
    for rule in &mut rules {
        rule["decision"] = value(decision);
        rule["priority"] = value(priority);
    }
    let mut policy = DocumentMut::new();
    policy["rule"] = ArrayOfTables::from_iter(rules).into();
    policy.to_string()
}

/// The policies that Gemini CLI would read by itself. `--policy` replaces them, so they are named again.
fn users_policies(launch: &Launch<'_>) -> io::Result<Vec<String>> {
    if launch.arguments.iter().any(|word| word.split('=').next() == Some("--policy")) {
        return Ok(Vec::new());
    }
    let environment = launch.environment;
    let home = environment.path(env::HOME).unwrap_or_default();
    let (user, system) = (gemini::user_file(&home, environment), gemini::system_file(environment));
    let defaults = environment.for_child("GEMINI_CLI_SYSTEM_DEFAULTS_PATH");
    let defaults =
        defaults.map_or_else(|| system.with_file_name("system-defaults.json"), PathBuf::from);
    let mut paths = Vec::new();
    for path in [defaults, user.clone(), gemini::PROJECT_FILE.into(), system] {
        let Some(text) = file::read(&path)? else { continue };
        let settings = file::parse(&path, &text)?.to_value();
        for named in
            settings["policyPaths"].as_array().into_iter().flatten().filter_map(Value::as_str)
        {
            paths.push(with_variables(named, launch));
        }
    }
    if paths.is_empty() {
        paths.push(user.with_file_name("policies").to_string_lossy().into_owned());
    }
    Ok(paths)
}

/// `text` with `$NAME` and `${NAME}` filled in, as they are in Gemini CLI's settings.
fn with_variables(text: &str, launch: &Launch<'_>) -> String {
    let variable = regex::Regex::new(r"\$\{?([A-Za-z0-9_]+)\}?").expect("the pattern is fixed");
    let filled = variable.replace_all(text, |found: &regex::Captures<'_>| {
        let value = launch.environment.for_child(&found[1]);
        value.map_or(found[0].to_owned(), |value| value.to_string_lossy().into_owned())
    });
    filled.into_owned()
}

//! Claude Code: reading what `claude -p` prints with `--output-format stream-json` or `json`
//! (`output: claude-json`), and holding it to a run's grant.

use std::collections::BTreeMap;
use std::io;

use serde::Deserialize;
use serde_json::{Value, json};

use super::commands::Commands;
use super::json_document::{JsonDocument, JsonLines, ToolInput, parse};
use super::presets::{Grant, Launch, SERVER, SKILL_TOOLS, save_policy};
use super::protocol::{Conversation, Protocol, Report};
use crate::hosts;
use crate::hosts::transcript::Tokens;
use crate::platform::env;
use crate::spawn::request::Access;

#[derive(Default)]
pub struct ClaudeJson {
    lines: JsonLines,
    document: JsonDocument,
    result: Option<ResultMessage>,
    /// The tools that the agent was meant to get, if they were limited.
    wanted_tools: Vec<String>,
    /// The tools that it has, once it has said.
    tools: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    subtype: String,
    session_id: Option<String>,
    tools: Option<Vec<String>>,
    tool_name: String,
}

#[derive(Deserialize)]
struct AssistantEvent {
    message: Message,
    parent_tool_use_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    model: String,
    content: Vec<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    text: String,
    name: String,
    input: ToolInput,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RunUsage {
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResultMessage {
    result: Option<String>,
    is_error: bool,
    subtype: String,
    errors: Vec<String>,
    /// It is there if a hook kept the prompt from the model.
    prompt_ending: Option<PromptEnding>,
    num_turns: Option<u64>,
    terminal_reason: Option<String>,
    stop_reason: Option<String>,
    session_id: Option<String>,
    permission_denials: Vec<Denial>,
    /// It covers only this run, without the agent's own subagents.
    usage: Option<RunUsage>,
    /// This and `models` cover the whole conversation, with the runs that this one resumes.
    total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    models: BTreeMap<String, ModelUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PromptEnding {
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(clippy::struct_field_names)] // The names are Claude's.
struct ModelUsage {
    input_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    output_tokens: u64,
}

impl Protocol for ClaudeJson {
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
        let message = match self.result.take() {
            Some(message) => message,
            // With `json` and `verbose` it prints a list of every message, and the result last.
            None if self.document.is_array() => self.document.parse::<Vec<_>>()?.pop()?,
            None => self.document.parse()?,
        };
        message.into_report(conversation)
    }
}

impl ClaudeJson {
    pub fn new(wanted_tools: Option<&[String]>) -> Self {
        Self { wanted_tools: wanted_tools.unwrap_or_default().to_vec(), ..Self::default() }
    }

    fn read_event(&mut self, line: &[u8], conversation: &mut Conversation) {
        let Some(event) = parse::<Event>(line) else { return };
        match (event.r#type.as_str(), event.subtype.as_str()) {
            ("system", "init") => {
                conversation.id = event.session_id;
                conversation.is_followed = true;
                conversation.partial_answer.get_or_insert_default();
                self.tools = event.tools;
                self.warn_of_missing_tools(conversation);
            }
            ("system", "permission_denied") => conversation.deny(&event.tool_name),
            ("assistant", _) => {
                // This is the usage at the start of the message. The transcript has all its output.
                if let Some(call) = hosts::claude::model_call(&hosts::transcript::parse_line(line))
                {
                    conversation.usage.add_call(call);
                }
                if let Some(event) = parse(line) {
                    self.read_message(event, conversation);
                }
            }
            ("result", _) => {
                self.result = parse(line);
                conversation.is_finished = true;
            }
            _ => {}
        }
    }

    fn read_message(&self, event: AssistantEvent, conversation: &mut Conversation) {
        let Message { model, content } = event.message;
        // The program words its own errors as messages.
        if model == "<synthetic>" {
            return;
        }
        conversation.has_called_model = true;
        conversation.is_finished = false;
        let is_subagent = event.parent_tool_use_id.is_some();
        for block in content {
            conversation.is_speaking = block.r#type == "text" && !is_subagent;
            if block.r#type == "tool_use" {
                conversation.set_progress(&block.input.describe(&block.name));
                // It lists no denial for a tool that it was started without.
                if !is_subagent && self.lacks(&block.name) {
                    conversation.deny(&block.name);
                }
            } else if block.r#type == "text" && !is_subagent {
                conversation.set_progress(&block.text);
                conversation.partial_answer = Some(block.text);
            }
        }
    }

    fn lacks(&self, tool: &str) -> bool {
        let Some(tools) = &self.tools else { return false };
        // It lists the tool `Agent` by its older name.
        !tools.iter().any(|name| name == tool || (name == "Task" && tool == "Agent"))
    }

    fn warn_of_missing_tools(&self, conversation: &mut Conversation) {
        let wanted = self.wanted_tools.iter().map(String::as_str);
        let missing: Vec<&str> = wanted.filter(|tool| self.lacks(tool)).collect();
        if !missing.is_empty() {
            conversation.warn(&format!(
                "the agent ran without the subagent's tools {}",
                missing.join(", ")
            ));
        }
    }
}

impl ResultMessage {
    fn into_report(self, conversation: &mut Conversation) -> Option<Report> {
        let report = if self.is_error || self.subtype.starts_with("error") {
            Report {
                error: Some(self.describe_error()),
                is_runner_healthy: self.subtype == "error_max_budget_usd",
                ..Report::default()
            }
        } else if let Some(cause) = self.cause_of_stop() {
            Report::stopped(&cause, false)
        } else {
            Report { answer: Some(self.result?), ..Report::default() }
        };
        if self.session_id.is_some() {
            conversation.id = self.session_id;
        }
        for denial in &self.permission_denials {
            conversation.deny(&denial.tool_name);
        }
        if let Some(usd) = self.total_cost_usd {
            conversation.set_total_usd(usd);
            conversation.usage.is_lower_bound = false;
        }
        let tokens = self.models.values().map(|model| Tokens {
            input: model.input_tokens,
            cached_input: model.cache_read_input_tokens,
            cache_writes: model.cache_creation_input_tokens,
            output: model.output_tokens,
            ..Tokens::default()
        });
        if let Some(total) = tokens.reduce(Tokens::plus) {
            let only_model = self.models.keys().next().filter(|_| self.models.len() == 1);
            conversation.set_total_tokens(only_model.map_or("", String::as_str), total);
        }
        if conversation.usage.call_count() > 0 {
            let calls = conversation.usage.tokens_of_calls();
            let output = calls.output.max(self.usage.unwrap_or_default().output_tokens);
            conversation.leave_out_cut_off_run(Tokens { output, ..calls });
        } else if report.error.is_some() && conversation.is_followed {
            // It called no model, so all that its totals have gained is an earlier run's.
            conversation.leave_out_cut_off_run(Tokens::default());
        }
        Some(report)
    }

    /// Why the agent didn't get to do its task, although the program calls the run a success.
    fn cause_of_stop(&self) -> Option<String> {
        let is_blocked =
            self.prompt_ending.as_ref().is_some_and(|it| it.kind.ends_with("_by_hook"));
        if is_blocked || self.num_turns == Some(0) {
            // The program repeats the prompt, which is never stored.
            let words = self.result.as_deref().unwrap_or_default();
            let reason = words.split("\n\nOriginal prompt:").next().unwrap_or_default();
            return Some(format!("the model never got the prompt. {reason}").trim_end().to_owned());
        }
        match (self.terminal_reason.as_deref(), self.stop_reason.as_deref()) {
            (Some("hook_stopped"), _) => Some("a hook stopped it before it was done".to_owned()),
            (_, Some("refusal")) => Some("the model refused to go on".to_owned()),
            (Some(reason), _) if reason.starts_with("aborted") || reason == "tool_deferred" => {
                Some(format!("it stopped before it was done ({reason})"))
            }
            _ => None,
        }
    }

    fn describe_error(&self) -> String {
        let mut parts = Vec::new();
        if !self.subtype.is_empty() && self.subtype != "success" {
            parts.push(self.subtype.as_str());
        }
        parts.extend(self.errors.iter().map(String::as_str));
        parts.extend(self.result.as_deref());
        parts.join(": ")
    }
}

/// Its tools are limited by the preset's own arguments.
pub(super) fn apply_grant(grant: &Grant, launch: &mut Launch<'_>) -> io::Result<()> {
    let has = |option: &str| launch.arguments.iter().any(|it| it.split('=').next() == Some(option));
    let mut added = Vec::new();
    let mut allowed = Vec::new();

    // A company's MCP configuration forbids both options, so its users leave the first one out.
    let may_add_servers = has("--strict-mcp-config");
    let has_own_servers = !may_add_servers || has("--mcp-config");
    if has_own_servers && grant.access == Some(Access::ReadOnly) {
        added.push("--disallowedTools=mcp__*".to_owned());
    } else if may_add_servers && grant.has_skills {
        let caller = format!("${{{}}}", env::SPAWN_CALLER.name());
        let server = json!({"command": launch.skillgate, "args": ["serve"], "alwaysLoad": true,
            "env": {env::SPAWN_CALLER.name(): caller}});
        let config = json!({"mcpServers": {SERVER: server}}).to_string();
        added.push(format!("--mcp-config={}", save_policy(&grant.state_dir, "json", &config)?));
        allowed.extend(SKILL_TOOLS.map(|tool| format!("mcp__{SERVER}__{tool}")));
    }

    if grant.access != Some(Access::ReadOnly) {
        // Work in a worktree of Claude Code's own would be on no branch that the result names.
        added.push("--disallowedTools=EnterWorktree,Agent(isolation:worktree)".to_owned());
    }
    added.extend(grant.limits.max_turns.map(|turns| format!("--max-turns={turns}")));

    let commands = &grant.commands;
    if !commands.are_the_only_ones {
        // Claude Code knows which forms of Git only read, and a rule would allow the others too.
        let teams = commands.allowed.iter().filter(|command| !Commands::is_git_read(command));
        allowed.extend(teams.map(|command| format!("Bash({command} *)")));
    } else if commands.allowed.is_empty() || has("--settings") {
        // A second `--settings` would replace the user's.
        added.push("--disallowedTools=Bash".to_owned());
    } else {
        // With a shell, Claude Code searches through that, unless these tools are asked for.
        let searching = ["Grep", "Glob"].into_iter().filter(|tool| grant.limits.allows(tool));
        allowed.extend(searching.filter(|_| grant.access == Some(Access::Edit)).map(str::to_owned));
        let settings = settings_that_ask(commands, launch)?.to_string();
        added.push(format!("--settings={}", save_policy(&grant.state_dir, "json", &settings)?));
    }
    added.extend(allowed.iter().map(|rule| format!("--allowedTools={rule}")));
    launch.arguments.extend(added);
    Ok(())
}

/// A rule to ask outranks every rule that allows, and the hook answers in the user's place. Where
/// hooks are switched off, no command runs. It also refuses before the question is put, since a hook
/// of the user's could answer that first.
fn settings_that_ask(commands: &Commands, launch: &Launch<'_>) -> io::Result<Value> {
    let arguments = ["for-agent", "check-command", &serde_json::to_string(commands)?];
    let hook = json!({"type": "command", "command": launch.skillgate, "args": arguments});
    let hooks = json!([{"matcher": "Bash", "hooks": [hook]}]);
    Ok(json!({
        "permissions": {"ask": ["Bash"]},
        "sandbox": {"autoAllowBashIfSandboxed": false},
        "hooks": {"PreToolUse": hooks, "PermissionRequest": hooks},
    }))
}

/// What the hook prints for its `input`.
pub fn answer_permission_request(commands: &Commands, input: &Value) -> Value {
    let call = &input["tool_input"];
    let is_allowed = call["command"].as_str().is_some_and(|line| commands.include(line))
        && call["dangerouslyDisableSandbox"] != true;
    let event = &input["hook_event_name"];
    let mut answer = match (event == "PreToolUse", is_allowed) {
        (true, true) => json!({}),
        (true, false) => {
            json!({"permissionDecision": "deny", "permissionDecisionReason": commands.refusal()})
        }
        (false, true) => json!({"decision": {"behavior": "allow"}}),
        (false, false) => json!({"decision": {"behavior": "deny", "message": commands.refusal()}}),
    };
    answer["hookEventName"] = event.clone();
    json!({"hookSpecificOutput": answer})
}

//! How a host gets the skills that fit a prompt: the hooks that `init` installs for it, what those
//! report, and the answer that adds text to the prompt.
//!
//! A hook that calls the running server is the quickest. But a host shows an error at each prompt
//! while that server isn't there, so such a hook goes only where a person has chosen to have it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::entry::SERVER_NAME;
use super::trigger::Trigger;
use super::{ALL, DEFAULT, Host};
use crate::error::Diagnostic;
use crate::git;
use crate::platform::env::Environment;
use crate::project::Project;
use crate::settings::edit::{EditTransaction, gitignore};

pub(super) const SET_NAME: &str = "suggest";
/// The tool that a hook calls. No list shows it.
pub const TOOL: &str = "suggest_skills";
/// For `sh` and PowerShell alike. With exit code 0, a missing program is no error.
pub(super) const COMMAND: &str = "skillgate hook suggest; exit 0";
/// When a host gives up on a hook. `skillgate.suggest.timeout_ms` is always shorter.
pub(super) const TIMEOUT_SECONDS: u32 = 5;

/// How one host gets suggestions.
pub struct Delivery {
    /// What its model calls `get_skill`.
    pub read_tool: &'static str,
    /// The event that has the prompt.
    pub(super) prompt_event: &'static str,
    /// What the project's files give the whole team.
    pub shared: Trigger,
    /// Hooks that call the server, in a file of this person's own. They take the place of `shared`.
    pub personal: Option<Trigger>,
    /// Whether this host wrote the input of a hook. What no host claims is Claude Code's.
    pub(super) has_written: fn(&Value) -> bool,
    /// What tells a hook's conversation from all others.
    pub(super) conversation: fn(&Value) -> String,
    /// A prompt without what the host has put into it.
    pub typed: fn(&str) -> String,
    /// What keeps the host from running the hooks for this person.
    pub obstacles: fn(&Project, &Environment) -> Vec<Diagnostic>,
}

/// What a hook reports of a conversation. These are the arguments of [`TOOL`].
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    /// Without it, nothing is remembered.
    pub conversation: String,
    pub prompt: String,
    /// The name of a skill that the model has just read.
    pub read: String,
    /// Whether the conversation was compacted or cleared.
    pub forget: bool,
}

impl Delivery {
    /// The shapes of Claude Code, which others have copied.
    pub(super) const PLAIN: Self = Self {
        read_tool: "mcp__skillgate__get_skill",
        prompt_event: "UserPromptSubmit",
        shared: Trigger::Plugin("", ""),
        personal: None,
        has_written: |_| false,
        // A subagent has its parent's session, but not what the parent has read.
        conversation: |input| [text(input, "session_id"), text(input, "agent_id")].concat(),
        typed: str::to_owned,
        obstacles: |_, _| Vec::new(),
    };

    /// For the host that gives `name` in its `clientInfo`, or has it for `--ide`.
    pub fn to(name: Option<&str>) -> &'static Self {
        static UNKNOWN: Delivery = Delivery { read_tool: "get_skill", ..Delivery::PLAIN };
        let host = Host::calling_itself(name).or_else(|| Host::named(name?));
        host.and_then(|host| host.suggestions.ok()).unwrap_or(&UNKNOWN)
    }

    /// What the `input` of a command hook says.
    pub fn report(&self, input: &Value) -> Report {
        let mut report = Report { conversation: (self.conversation)(input), ..Report::default() };
        let response = &input["tool_response"];
        match text(input, "hook_event_name") {
            event if event == self.prompt_event => {
                report.prompt = text(input, "prompt").replace('\0', " ");
            }
            "PostToolUse" | "AfterTool" if response["error"].is_null() => {
                // Some hosts ignore a hook's matcher, and report every tool.
                let key = match text(input, "tool_name") {
                    "Skill" => "skill",
                    "skill" | "activate_skill" => "name",
                    tool if tool == self.read_tool => "slug",
                    _ => return report,
                };
                text(&input["tool_input"], key).clone_into(&mut report.read);
            }
            "SessionStart" => report.forget = ["compact", "clear"].contains(&text(input, "source")),
            "PreCompact" | "PostCompact" => report.forget = true,
            _ => {}
        }
        report
    }

    /// The answer of a hook that adds `context` to the prompt.
    pub fn answer(&self, context: &str) -> Value {
        json!({"hookSpecificOutput": {"hookEventName": self.prompt_event, "additionalContext": context}})
    }

    pub fn install(&self, edit: &mut EditTransaction<'_>) -> Result<(), Diagnostic> {
        self.shared.install(edit)?;
        let Some(personal) = &self.personal else { return Ok(()) };
        // A file that is committed would give these hooks to teammates who haven't chosen them.
        let tracked = git::list_files(&edit.path(""), &["--", personal.path()]);
        if tracked.is_ok_and(|files| !files.is_empty()) {
            return Ok(());
        }
        personal.install(edit)?;
        gitignore::ignore(edit, personal.path())
    }
}

impl Host {
    /// The host that wrote the `input` of `skillgate hook suggest`, from its own file or from
    /// Claude Code's.
    pub fn asking_with(input: &Value) -> &'static Self {
        let has_written = |host: &&Self| match host.suggestions {
            Ok(delivery) => (delivery.has_written)(input),
            Err(_) => host.hooks.is_some_and(|hooks| hooks.has_written(input)),
        };
        ALL.iter().copied().find(has_written).unwrap_or(DEFAULT)
    }
}

/// The fields of a handler that calls the server at `event`. The host fills in each `${…}`.
pub(super) fn server_call(event: &str, conversation: &str, read: &str) -> Value {
    let input = match event {
        "UserPromptSubmit" => json!({"conversation": conversation, "prompt": "${prompt}"}),
        "PostToolUse" => json!({"conversation": conversation, "read": read}),
        _ => json!({"conversation": conversation, "forget": true}),
    };
    json!({"type": "mcp_tool", "server": SERVER_NAME, "tool": TOOL, "input": input, "timeout": TIMEOUT_SECONDS})
}

/// The string at `key`, or an empty one.
pub(super) fn text<'a>(input: &'a Value, key: &str) -> &'a str {
    input[key].as_str().unwrap_or_default()
}

/// `prompt` without each part between `<tag>` and `</tag>`.
pub(super) fn without_element(prompt: &str, tag: &str) -> String {
    let (start, end) = (format!("<{tag}>"), format!("</{tag}>"));
    let (mut kept, mut rest) = (String::new(), prompt);
    while let Some((before, inside)) = rest.split_once(&start)
        && let Some((_, after)) = inside.split_once(&end)
    {
        kept.extend([before, "\n"]);
        rest = after;
    }
    kept + rest
}

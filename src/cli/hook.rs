//! `skillgate hook`.

use std::io::{self, Read};
use std::rc::Rc;

use serde_json::{Value, json};

use super::context::Context;
use super::error::{Error, Outcome};
use crate::catalog::Catalog;
use crate::document;
use crate::error::{CallError, ErrorKind};
use crate::gates::Trust;
use crate::handlers::ServerState;
use crate::platform::clock::Moment;
use crate::platform::random;
use crate::project::Project;
use crate::settings::SettingsCache;
use crate::spawn::SpawnContext;
use crate::spawn::native::{self, Host, HostEvent, Input};

pub const EXAMPLES: &str = r#"Examples:
  skillgate init --hooks    Install it for Claude Code, Codex, Cursor or Gemini CLI

  Or only its check of spawns, in .claude/settings.json:
  {"hooks": {"PreToolUse": [{"matcher": "Agent|Task", "hooks": [{"type": "command", "command": "skillgate hook || exit 2"}]}]}}"#;

const MAX_INPUT_BYTES: u64 = 8 << 20;

/// Before a spawn, every fault becomes a refusal, since a host lets a call through when its hook
/// fails. After any other event a fault is exit 1, which a host reports and then goes on.
pub fn run(context: &Context) -> Outcome {
    let input = match read_input() {
        Ok(input) => input,
        Err((host, error)) => return refuse(host, &error, context),
    };
    let (result, what_failed) = match input.event() {
        HostEvent::SpawnStarts => return admit(&input, context),
        HostEvent::SpawnEnded => (
            in_project(context, |project| native::settle(&input, random::hex, project)),
            "the subagent's usage",
        ),
        HostEvent::SkillsUsed(mentions) => (
            in_project(context, |project| native::record_skill_use(input.host, &mentions, project)),
            "the use of a skill",
        ),
        HostEvent::Other => return Ok(()),
    };
    result.map_err(|error| Error::failed(format!("{what_failed} isn't recorded: {}", error.hint)))
}

/// An error comes with the host that most likely wrote the input.
fn read_input() -> Result<Input, (Host, CallError)> {
    let mut bytes = Vec::new();
    let read = io::stdin().lock().take(MAX_INPUT_BYTES).read_to_end(&mut bytes);
    let text = String::from_utf8_lossy(&bytes);
    let mended = document::replace_lone_surrogates(document::without_bom(&text));
    match read.and_then(|_| Ok(serde_json::from_str::<Value>(&mended)?)) {
        Ok(json) => Ok(Input::new(json)),
        Err(error) => {
            let rule = format!("must be a hook's JSON of at most 8 MiB ({error})");
            Err((Host::of_broken_input(&text), CallError::invalid("input", rule)))
        }
    }
}

fn admit(input: &Input, context: &Context) -> Outcome {
    match in_project(context, |project| native::admit(input, random::hex, project)) {
        Err(error) => refuse(input.host, &error, context),
        // Cursor takes a hook that prints nothing to have failed.
        Ok(()) if input.host == Host::Cursor => {
            Ok(context.console.json_line(&json!({"permission": "allow"}))?)
        }
        Ok(()) => Ok(()),
    }
}

fn refuse(host: Host, error: &CallError, context: &Context) -> Outcome {
    let reason = match error.kind {
        ErrorKind::GovernanceBlock => error.reason().to_owned(),
        kind => format!("{kind}: {}", error.hint),
    };
    let refusal = match host {
        Host::Claude | Host::Codex => json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }}),
        Host::Cursor => {
            json!({"permission": "deny", "user_message": reason, "agent_message": reason})
        }
        Host::Gemini => json!({"decision": "deny", "reason": reason}),
    };
    Ok(context.console.json_line(&refusal)?)
}

fn in_project(
    context: &Context,
    work: impl FnOnce(&mut SpawnContext<'_>) -> Result<(), CallError>,
) -> Result<(), CallError> {
    let project = Project::locate(&context.options, &context.environment)
        .map_err(|diagnostic| CallError::new(ErrorKind::SettingsInvalid, diagnostic.to_string()))?;
    crate::spawn::migration::run(&project, Moment::now())?;
    let project = Rc::new(project);
    let settings = Rc::clone(SettingsCache::load(Rc::clone(&project), Moment::now()).current());
    // The host runs on this machine, so it can use the user's personal skills too.
    let catalog = Catalog::new(Rc::clone(&project), Rc::clone(&settings), Moment::now);
    let mut state =
        ServerState::new(project, settings, context.setup(Trust::Nobody, "hook"), Vec::new());
    state.catalog = catalog;
    work(&mut state.for_spawning().1)
}

//! `skillgate hook`.

use std::io::{self, Read};
use std::rc::Rc;

use serde_json::{Value, json};

use super::context::Context;
use super::error::Outcome;
use crate::error::{CallError, ErrorKind};
use crate::gates::Trust;
use crate::handlers::Resources;
use crate::platform::clock::Moment;
use crate::platform::random;
use crate::settings::{Project, SettingsCache};
use crate::spawn;

pub const EXAMPLES: &str = r#"Examples:
  In .claude/settings.json:
  {"hooks": {"PreToolUse": [{"matcher": "Agent|Task", "hooks": [{"type": "command", "command": "skillgate hook"}]}]}}"#;

const MAX_INPUT_BYTES: u64 = 8 << 20;

/// Every fault becomes a refusal, since Claude Code lets a call through when its hook fails.
pub fn run(context: &Context) -> Outcome {
    let Err(error) = check_spawn(context) else { return Ok(()) };
    let reason = match error.kind {
        ErrorKind::GovernanceBlock => error.reason().to_owned(),
        kind => format!("{kind}: {}", error.hint),
    };
    Ok(context.console.json_line(&json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": reason,
    }}))?)
}

/// Reads the hook's input, and admits or refuses the spawn that it describes.
fn check_spawn(context: &Context) -> Result<(), CallError> {
    let input: Value =
        serde_json::from_reader(io::stdin().lock().take(MAX_INPUT_BYTES)).map_err(|error| {
            CallError::invalid("input", format!("must be a hook's JSON of at most 8 MiB ({error})"))
        })?;
    let project = Project::locate(&context.options, &context.environment)
        .map_err(|diagnostic| CallError::new(ErrorKind::SettingsInvalid, diagnostic.to_string()))?;
    let project = Rc::new(project);
    let settings = Rc::clone(SettingsCache::load(Rc::clone(&project), Moment::now()).current());
    let mut resources =
        Resources::new(project, settings, context.setup(Trust::Nobody, "hook"), Vec::new());
    spawn::check_native_spawn(&input, random::hex, &mut resources.for_spawning().1)
}

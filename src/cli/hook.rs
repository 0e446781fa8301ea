//! `skillgate hook`.

use super::context::Context;
use super::error::{Error, Outcome};
use crate::hook;

pub const EXAMPLES: &str = r#"Examples:
  skillgate init --hooks    Install it for Claude Code, Codex, Cursor or Gemini CLI

  Or only its check of spawns, in .claude/settings.json:
  {"hooks": {"PreToolUse": [{"matcher": "Agent|Task", "hooks": [{"type": "command", "command": "skillgate hook; exit $((2 - 2 * !($true - $?)))"}]}]}}"#;

pub fn run(context: &Context) -> Outcome {
    let answer = hook::answer(std::io::stdin().lock(), &context.options, &context.environment);
    if let Some(answer) = answer.map_err(Error::failed)? {
        context.console.json_line(&answer)?;
    }
    Ok(())
}

//! `skillgate hook`.

use clap::{Args, ValueEnum};

use super::context::Context;
use super::error::{Error, Outcome};
use crate::hook;

pub const EXAMPLES: &str = r#"Examples:
  skillgate init --hooks    Install it for Claude Code, Codex, Cursor or Gemini CLI

  Or only its check of spawns, in .claude/settings.json:
  {"hooks": {"PreToolUse": [{"matcher": "Agent|Task", "hooks": [{"type": "command", "command": "skillgate hook; exit $((2 - 2 * !($true - $?)))"}]}]}}"#;

#[derive(Args)]
pub struct HookArgs {
    /// Do only this, as the hooks of a plain `init` do
    #[arg(value_name = "JOB")]
    job: Option<Job>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Job {
    /// Refuse a skill that the IDE loads by itself, if the policy hides it
    Skills,
}

pub fn run(arguments: &HookArgs, context: &Context) -> Outcome {
    let (input, Context { options, environment, .. }) = (std::io::stdin().lock(), context);
    let answer = match arguments.job {
        Some(Job::Skills) => hook::answer_on_skills(input, options, environment),
        None => hook::answer(input, options, environment),
    };
    if let Some(answer) = answer.map_err(Error::failed)? {
        context.console.json_line(&answer)?;
    }
    Ok(())
}

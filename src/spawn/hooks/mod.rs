//! The project's say in a spawn: its hooks and rules, and the user's approval of its commands.
//!
//! This file runs its `PreToolUse` hooks on a spawn, as Claude Code would.

mod approval;
pub(super) mod permission_rules;
pub mod skill_rule;

use std::io;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

pub use self::approval::CommandsToApprove;
pub use self::permission_rules::{Answer, Question};
pub(super) use self::skill_rule::Outline;
use super::admission::SpawnSpec;
use super::child::{ChildEnd, ChildLimits, ChildProcess};
use super::executor::all;
use super::job::SharedJob;
use super::request::SpawnRequest;
use crate::document;
use crate::error::{CallError, ErrorKind};
use crate::hosts::hooks::{OWN_CHECK, OWN_HOOK, PORTABLE_CHECK};
use crate::platform::env::{self, Environment};
use crate::platform::path::PathExt;
use crate::platform::{process, program, shell};
use crate::settings::claude::{Governance, Hook, Invocation, TOOL_NAMES};

/// How the `tool_use_id` of our own spawns starts, which tells `skillgate hook` that they are paid.
pub const TOOL_USE_PREFIX: &str = "skillgate_";
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Whether the project has a hook for the agent tool in place of the built-in rule. Beside
/// `skillgate hook`, which stands for that rule, other hooks only add to it.
pub fn replaces_built_in_rule(governance: &Governance) -> bool {
    let hooks = &governance.hooks;
    !hooks.iter().any(is_own_hook)
        && hooks.iter().any(|hook| hook.names_agent_tool() && !hook.is_async())
}

/// The server applies the built-in rule itself, with its own settings, and so starts no process for
/// this hook. The program need not even be on the server's `PATH`.
fn is_own_hook(hook: &Hook) -> bool {
    matches!(hook.invocation(), Some(Invocation::Shell(_, OWN_HOOK | OWN_CHECK | PORTABLE_CHECK)))
        && hook.condition().is_none()
        && !hook.is_async()
}

/// Whether two hooks run the same thing, whatever their matchers, conditions and timeouts.
fn is_identical(one: &Hook, other: &Hook) -> bool {
    let keys = ["type", "command", "args", "shell"];
    keys.iter().all(|key| one.definition[key] == other.definition[key])
}

/// Runs every hook that has a say in the spawn, all at once. If all pass it, their changes are in its
/// request. A cancel ends them, and then none is judged.
pub(super) async fn run(job: &SharedJob) -> Result<(), CallError> {
    let governance = Rc::clone(&job.borrow().spec.governance);
    let hooks = select(&governance, &job.borrow().spec.request);
    let results = all(hooks.iter().map(|hook| run_one(hook, job))).await;
    if job.borrow().is_cancelled {
        return Ok(());
    }
    let spec = &mut job.borrow_mut().spec;
    // A block comes first: it would stand even if a failed hook were mended.
    apply_verdicts(results.iter().flatten(), &mut spec.request)?;
    for (hook, result) in hooks.iter().zip(results) {
        if let Err(cause) = result {
            let fix = "no spawn passes until it gives a verdict";
            let diagnostic = hook.diagnostic(format!("this hook {cause}"), fix);
            let hint = spec.context.project.with_relative_path(&diagnostic).to_string();
            return Err(CallError::new(ErrorKind::GovernanceUnavailable, hint));
        }
    }
    Ok(())
}

/// The hooks that have a say in `request`, and of identical ones the first.
fn select<'a>(governance: &'a Governance, request: &SpawnRequest) -> Vec<&'a Hook> {
    let mut hooks: Vec<&Hook> = Vec::new();
    for hook in governance.hooks.iter().filter(|hook| !hook.is_async() && !is_own_hook(hook)) {
        let fits = hook.condition().is_none_or(|rule| permission_rules::matches(rule, request));
        if fits && !hooks.iter().any(|earlier| is_identical(earlier, hook)) {
            hooks.push(hook);
        }
    }
    hooks
}

/// The hook's verdict, or why it gave none, in words that complete "this hook …".
async fn run_one(hook: &Hook, job: &SharedJob) -> Result<Verdict, String> {
    let invocation = hook.invocation().ok_or("is of a type that only Claude Code can run")?;
    let started = start(invocation, hook.timeout(), &job.borrow().spec);
    let mut child = started.map_err(|error| format!("can't be started: {error}"))?;
    let input = input_line(&job.borrow().spec).into_bytes();
    let (end, stdout) = child.run_to_end(input, || job.borrow().is_cancelled, Duration::ZERO).await;
    let cause = match end {
        ChildEnd::Exited(status) => match Verdict::read(&stdout, &child.stderr(), status.code()) {
            Some(verdict) => return Ok(verdict),
            None if status.success() => "printed JSON that is no verdict".to_owned(),
            None => process::describe(status),
        },
        ChildEnd::TooMuchOutput | ChildEnd::OutputNotStored(_) => {
            "printed more than 1 MiB".to_owned()
        }
        ChildEnd::TimedOut | ChildEnd::Cancelled => "timed out".to_owned(),
    };
    Err(match child.stderr_tail() {
        Some(tail) => format!("{cause} ({tail})"),
        None => cause,
    })
}

fn start(
    invocation: Invocation<'_>,
    timeout: Duration,
    spec: &SpawnSpec,
) -> io::Result<ChildProcess> {
    let SpawnSpec { context, root, governance, .. } = spec;
    let mut command = command_for(invocation, root, &context.environment)?;
    let usual = [env::PATH, env::HOME, env::TMPDIR, env::STATE_HOME].map(env::Variable::name);
    let passed = usual.into_iter().chain(spec.policy().hook_env.iter().map(String::as_str));
    command.current_dir(root).env_clear();
    context.environment.pass_to(&mut command, passed);
    command.envs(&governance.env).env(env::PROJECT_DIR.name(), &*root.with_slashes());
    let limits =
        ChildLimits { timeout, max_output_bytes: MAX_OUTPUT_BYTES, time_to_finish: Duration::ZERO };
    ChildProcess::start(&mut command, limits, &[], &context.poller, context.clock)
}

/// What Claude Code would write to a hook's standard input.
fn input_line(spec: &SpawnSpec) -> String {
    let log = spec.context.log.borrow();
    let json = json!({
        "session_id": spec.attribution.session_id.as_deref().unwrap_or(log.session_id()),
        "transcript_path": "",
        "cwd": spec.root.to_string_lossy(),
        "permission_mode": "default",
        "hook_event_name": "PreToolUse",
        "tool_name": TOOL_NAMES[0],
        "tool_input": spec.request.tool_input(),
        "tool_use_id": format!("{TOOL_USE_PREFIX}{}", spec.spawn_id),
    });
    format!("{json}\n")
}

fn command_for(
    invocation: Invocation<'_>,
    root: &Path,
    environment: &Environment,
) -> io::Result<Command> {
    match invocation {
        // The only shell that skillgate starts. The line is the project's own, as approved.
        Invocation::Shell(kind, line) => shell::command(kind, line, environment),
        Invocation::Program(name, arguments) => {
            let expand = |text: &str| text.replace("${CLAUDE_PROJECT_DIR}", &root.text());
            let name = expand(name);
            let mut command = Command::new(&name);
            // Windows would look for a relative path in the server's folder, and not in the hook's.
            if name.contains(std::path::is_separator) {
                let path = root.join(&name);
                command = Command::new(program::executable_at(&path, environment).unwrap_or(path));
            }
            command.args(arguments.iter().map(|argument| expand(argument)));
            Ok(command)
        }
    }
}

const NO_REASON: &str = "A PreToolUse hook blocked this spawn and gave no reason.";
const BLOCKING_EXIT_CODE: i32 = 2;

/// What a hook's output means.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the hook's `updatedInput`, which may be null.
    Pass(Value),
    /// With the hook's reason.
    Block(BlockKind, String),
}

/// Strongest first. There is nobody to ask here and no later turn, so all three block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlockKind {
    Deny,
    Defer,
    Ask,
}

/// The members of a hook's JSON that matter. Whatever else it prints is skipped, not stored.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HookJson {
    r#continue: Value,
    stop_reason: Value,
    decision: Value,
    reason: Value,
    hook_specific_output: Value,
}

impl Verdict {
    /// `None` if the hook failed to decide.
    pub fn read(stdout: &[u8], stderr: &str, exit_code: Option<i32>) -> Option<Self> {
        let json = HookJson::parse(stdout);
        let is_blocking_exit = exit_code == Some(BLOCKING_EXIT_CODE);
        let fallback_reason =
            if is_blocking_exit && !stderr.trim().is_empty() { stderr } else { NO_REASON };
        if let Some((kind, reason)) = json.as_ref().and_then(HookJson::strongest_block) {
            let reason = match reason.as_str() {
                None | Some("") => fallback_reason,
                Some(reason) => reason,
            };
            return Some(Self::Block(kind, reason.to_owned()));
        }
        match exit_code {
            Some(BLOCKING_EXIT_CODE) => {
                Some(Self::Block(BlockKind::Deny, fallback_reason.to_owned()))
            }
            Some(0) => json?.pass(),
            _ => None,
        }
    }
}

impl HookJson {
    /// `None` for broken JSON. Output that is no JSON object at all says nothing, like `{}`.
    fn parse(stdout: &[u8]) -> Option<Self> {
        let stdout = String::from_utf8_lossy(stdout);
        let stdout = document::without_bom(&stdout).trim();
        if stdout.starts_with('{') && stdout.ends_with('}') {
            serde_json::from_str(stdout).ok()
        } else {
            Some(Self::default())
        }
    }

    /// The strongest of the ways in which it blocks, with the reason given for that one.
    fn strongest_block(&self) -> Option<(BlockKind, &Value)> {
        let specific = &self.hook_specific_output;
        let specific_reason = &specific["permissionDecisionReason"];
        match specific["permissionDecision"].as_str() {
            Some("deny") => Some((BlockKind::Deny, specific_reason)),
            _ if self.decision == "block" || self.decision == "deny" => {
                Some((BlockKind::Deny, &self.reason))
            }
            _ if self.r#continue == false => Some((BlockKind::Deny, &self.stop_reason)),
            Some("defer") => Some((BlockKind::Defer, specific_reason)),
            Some("ask") => Some((BlockKind::Ask, specific_reason)),
            _ => None,
        }
    }

    /// `None` if its decision is unknown, or its `updatedInput` can't be applied.
    fn pass(&self) -> Option<Verdict> {
        let decision = &self.hook_specific_output["permissionDecision"];
        if !decision.is_null() && decision != "allow" {
            return None;
        }
        let input = &self.hook_specific_output["updatedInput"];
        if !SpawnRequest::can_apply_tool_input(input) {
            return None;
        }
        Some(Verdict::Pass(input.clone()))
    }
}

/// Applies each hook's changes in order, and fails with the strongest block. Ties go to the first.
fn apply_verdicts<'a>(
    verdicts: impl Iterator<Item = &'a Verdict>,
    request: &mut SpawnRequest,
) -> Result<(), CallError> {
    let mut blocks = Vec::new();
    for verdict in verdicts {
        match verdict {
            Verdict::Block(kind, reason) => blocks.push((kind, reason)),
            Verdict::Pass(input) => request.apply_tool_input(input),
        }
    }
    match blocks.into_iter().min_by_key(|(kind, _)| *kind) {
        Some((_, reason)) => Err(CallError::blocked(reason.clone())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_verdict() {
        let block = |kind, reason: &str| Some(Verdict::Block(kind, reason.to_owned()));
        let ask =
            r#"{"hookSpecificOutput":{"permissionDecision":"ask","permissionDecisionReason":"a"}}"#;
        for (stdout, code, expected) in [
            ("", 0, Some(Verdict::Pass(Value::Null))),
            ("checked, fine", 0, Some(Verdict::Pass(Value::Null))),
            (r#"{"decision":"approve"}"#, 0, Some(Verdict::Pass(Value::Null))),
            (ask, 0, block(BlockKind::Ask, "a")),
            (ask, 1, block(BlockKind::Ask, "a")),
            (r#"{"decision":"block","reason":" b\n"}"#, 0, block(BlockKind::Deny, " b\n")),
            (r#"{"decision":"block"}"#, 0, block(BlockKind::Deny, NO_REASON)),
            (r#"{"decision":"block"}"#, 2, block(BlockKind::Deny, "said\n")),
            (r#"{"continue":false,"stopReason":"c"}"#, 0, block(BlockKind::Deny, "c")),
            (
                r#"{"hookSpecificOutput":{"permissionDecision":"allow"}}"#,
                2,
                block(BlockKind::Deny, "said\n"),
            ),
            (r#"{"decision":"block","reason":"a "quote""}"#, 0, None),
            (r#"{"hookSpecificOutput":{"permissionDecision":"Deny"}}"#, 0, None),
            (r#"{"hookSpecificOutput":{"updatedInput":{"prompt":5}}}"#, 0, None),
            ("{}", 1, None),
        ] {
            assert_eq!(
                Verdict::read(stdout.as_bytes(), "said\n", Some(code)),
                expected,
                "{stdout}"
            );
        }
    }
}

//! Running the project's `PreToolUse` hooks on a spawn, as Claude Code would.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::child::{Child, End};
use super::proposal::Proposal;
use super::verdict::{self, Verdict};
use super::{SpawnContext, rule};
use crate::error::{CallError, ErrorKind};
use crate::platform::env;
use crate::platform::process;
use crate::settings::claude::{Hook, Invocation, TOOL_NAMES};

/// How the `tool_use_id` of our own spawns starts, which tells `skillgate hook` that they are paid.
pub const TOOL_USE_PREFIX: &str = "skillgate_";
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// The hooks of one spawn, all running at once. Each has its place in the list of hooks.
pub struct Hearing(Vec<(usize, Voice)>);

enum Voice {
    Running(Box<Child<Vec<u8>>>),
    /// The error tells why it gave no verdict.
    Heard(Result<Verdict, String>),
}

impl Hearing {
    pub fn open(proposal: &Proposal, host: &SpawnContext<'_>) -> Self {
        let applies = |(_, hook): &(usize, &Hook)| {
            !hook.is_async()
                && hook.condition().is_none_or(|condition| rule::fits(condition, &proposal.request))
        };
        let start = |(index, hook)| {
            (
                index,
                start(hook, proposal, host)
                    .map_or_else(|cause| Voice::Heard(Err(cause)), Voice::Running),
            )
        };
        Self(proposal.governance.hooks.iter().enumerate().filter(applies).map(start).collect())
    }

    /// Once every hook is heard, whether the spawn may go on. Their changes are made to it.
    pub fn advance(
        &mut self,
        proposal: &mut Proposal,
        host: &SpawnContext<'_>,
    ) -> Option<Result<(), CallError>> {
        for (_, voice) in &mut self.0 {
            if let Voice::Running(child) = voice
                && let Some(end) = child.advance(host.now)
            {
                *voice = Voice::Heard(hear(child, &end));
            }
        }
        if self.children().next().is_some() {
            return None;
        }
        let (mut verdicts, mut fault) = (Vec::new(), None);
        for (index, voice) in self.0.drain(..) {
            match voice {
                Voice::Heard(Ok(verdict)) => verdicts.push(verdict),
                Voice::Heard(Err(cause)) => fault = fault.or(Some((index, cause))),
                Voice::Running(_) => {}
            }
        }
        Some(verdict::combine(verdicts, &mut proposal.request).and_then(|()| {
            let Some((index, cause)) = fault else { return Ok(()) };
            let problem = proposal.governance.hooks[index]
                .problem(format!("this hook {cause}"), "no spawn passes until it gives a verdict");
            Err(CallError::new(
                ErrorKind::GovernanceUnavailable,
                host.project.shorten(&problem).to_string(),
            ))
        }))
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.children().map(Child::deadline).min()
    }

    fn children(&self) -> impl Iterator<Item = &Child<Vec<u8>>> {
        self.0.iter().filter_map(|(_, voice)| match voice {
            Voice::Running(child) => Some(&**child),
            Voice::Heard(_) => None,
        })
    }
}

fn start(
    hook: &Hook,
    proposal: &Proposal,
    host: &SpawnContext<'_>,
) -> Result<Box<Child<Vec<u8>>>, String> {
    let root = proposal.root.to_string_lossy();
    let expand = |text: &str| text.replace("${CLAUDE_PROJECT_DIR}", &root);
    let (program, arguments) =
        match hook.invocation().ok_or("is of a type that only Claude Code can run")? {
            // The only shell that skillgate starts. The string is the project's own, as approved.
            Invocation::Shell(shell, line) => {
                (shell.to_owned(), vec!["-c".to_owned(), line.to_owned()])
            }
            Invocation::Program(program, arguments) => {
                (expand(program), arguments.iter().map(|argument| expand(argument)).collect())
            }
        };
    let mut command = Command::new(program);
    let usual = [env::PATH, env::HOME, env::TMPDIR, env::STATE_HOME].map(env::Variable::name);
    let passed = usual.into_iter().chain(proposal.hook_env.iter().map(String::as_str));
    command
        .args(arguments)
        .current_dir(&proposal.root)
        .env_clear()
        .envs(host.environment.select(passed));
    command.envs(&proposal.governance.env).env(env::PROJECT_DIR.name(), &proposal.root);

    let request = &proposal.request;
    let input = json!({
        "session_id": proposal.attribution.session_id.as_deref().unwrap_or(host.log.session_id()),
        "transcript_path": "",
        "cwd": root,
        "permission_mode": "default",
        "hook_event_name": "PreToolUse",
        "tool_name": TOOL_NAMES[0],
        "tool_input": {
            "prompt": request.prompt,
            "description": request.description,
            "subagent_type": rule::subagent_type(request),
        },
        "tool_use_id": format!("{TOOL_USE_PREFIX}{}", proposal.spawn_id),
    });
    let input = format!("{input}\n").into_bytes();
    Child::start(
        &mut command,
        input,
        (Vec::new(), MAX_OUTPUT_BYTES),
        host.now + hook.timeout(),
        host.poller,
    )
    .map(Box::new)
    .map_err(|error| format!("can't be started: {error}"))
}

fn hear(child: &mut Child<Vec<u8>>, end: &End) -> Result<Verdict, String> {
    let cause = match end {
        End::Exited(status) => {
            let errors = child.errors();
            match Verdict::read(child.output(), &errors, status.code()) {
                Some(verdict) => return Ok(verdict),
                None if status.success() => "printed JSON that is no verdict".to_owned(),
                None => process::describe(*status),
            }
        }
        End::Flooded | End::Unkept(_) => "printed more than 1 MiB".to_owned(),
        End::TimedOut | End::Cancelled => "timed out".to_owned(),
    };
    Err(child.last_words().map_or(cause.clone(), |words| format!("{cause} ({words})")))
}

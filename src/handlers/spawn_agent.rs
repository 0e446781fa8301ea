//! `spawn_agent`, and `get_spawn` for a run that outlasts its call.

use std::rc::Rc;

use serde_json::json;

use super::reply::{Draft, Reply};
use super::{Answer, Context};
use crate::error::CallError;
use crate::gates::{Admitted, Audience};
use crate::spawn::{Caller, Record, Request, State};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// Room for all that a reader is told besides the output.
const FRAME_BYTES: usize = 2_000;

pub fn run(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let text = |name| call.text(name).map(str::to_owned);
    let request = Request {
        description: text("description").unwrap_or_default(),
        prompt: text("prompt").unwrap_or_default(),
        agent_name: text("agent_name"),
        plan_id: text("plan_id"),
        round: call.number("round").unwrap_or(1) as u64,
        runner: text("runner"),
        inject_context: call.flag("inject_context"),
        dry_run: call.flag("dry_run"),
        idempotency_key: text("idempotency_key"),
    };
    let (spawner, mut host) = context.spawning(call.now());
    spawner.submit(request, caller(call), &mut host).map(Answer::Pending)
}

pub fn get(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let (spawner, host) = context.spawning(call.now());
    spawner
        .watch(call.text("spawn_id").unwrap_or_default(), caller(call), &host)
        .map(Answer::Pending)
}

/// The result of either call.
pub fn reply(context: &Context, record: &Record, audience: Audience) -> Rc<Reply> {
    let page_bytes = context.page_bytes(audience);
    let room = page_bytes.saturating_sub(FRAME_BYTES).max(page_bytes / 4).min(MAX_OUTPUT_BYTES);
    let output = record.output(&context.project.state_dir, room);
    let artifacts: Vec<_> = output.file.iter().map(|file| file.to_string_lossy()).collect();

    let mut draft = Draft::default();
    draft.summary.clone_from(&record.summary);
    draft.is_error = matches!(record.state, State::Failed | State::Cancelled);
    for warning in &record.warnings {
        draft.warn(warning);
    }
    if record.state == State::Completed && output.file.is_none() {
        draft.warn("the output is lost: its file was removed from the state folder");
    }
    if record.state == State::Running {
        draft
            .next_actions
            .push(format!("call get_spawn with {}", json!({"spawn_id": record.spawn_id})));
    }
    if output.is_truncated {
        draft
            .next_actions
            .push(format!("the output is cut; all that was kept is in {}", artifacts.concat()));
    }
    let mut body = json!({
        "spawn_id": record.spawn_id,
        "state": record.state,
        "output": "",
        "truncated": output.is_truncated,
        "artifacts": artifacts,
        "plan_id": record.plan_id,
        "cost_usd": record.cost.amount.usd(),
        "cost_source": record.cost.source,
        "input_tokens": record.cost.input_tokens,
        "output_tokens": record.cost.output_tokens,
        "duration_ms": record.duration_ms,
    });
    let facts = body.as_object().into_iter().flatten().filter(|(_, value)| **value != "");
    let facts: Vec<String> = facts.map(|(key, value)| format!("{key}: {value}")).collect();
    body["output"] = output.text.as_str().into();
    draft.finish(audience, &body, |draft| {
        let rule = if output.text.is_empty() { "" } else { "\n\n---\n" };
        format!(
            "{}{rule}{}\n{}{}",
            output.text.trim_end(),
            draft.summary,
            facts.join(", "),
            draft.notes()
        )
    })
}

fn caller(call: &Admitted) -> Caller {
    Caller { attribution: call.attribution().clone(), retry_id: call.retry_id().map(str::to_owned) }
}

//! `spawn_agent`, and `get_spawn` for a run that outlasts its call.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use super::context::page_bytes;
use super::reply::{Reply, ReplyBuilder};
use super::resources::Resources;
use super::task::{Output, Phase, Poll, StartResult, Task};
use crate::error::CallError;
use crate::gates::{Admitted, Audience};
use crate::spawn::{
    Caller, SpawnHandle, SpawnRecord, SpawnRequest, SpawnState, SpawnStatus, SpawnStore, WaitLimit,
};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// Room for all that a reader is told besides the output.
const RESERVED_BYTES: usize = 2_000;

#[derive(Deserialize)]
struct GetSpawnArgs {
    spawn_id: String,
}

/// The first poll hands the call to the spawner, and later ones look at its handle.
enum SpawnTask {
    ToSubmit(SpawnRequest),
    ToWatch(String),
    Waiting(SpawnHandle),
}

pub fn start_spawn(call: &Admitted) -> StartResult {
    Ok(Box::new(SpawnTask::ToSubmit(call.arguments()?)))
}

pub fn start_get_spawn(call: &Admitted) -> StartResult {
    let GetSpawnArgs { spawn_id } = call.arguments()?;
    Ok(Box::new(SpawnTask::ToWatch(spawn_id)))
}

impl Task for SpawnTask {
    fn poll(
        &mut self,
        resources: &mut Resources,
        call: &mut Admitted,
        phase: Phase,
    ) -> Result<Poll<Output>, CallError> {
        let (spawner, context) = resources.for_spawning();
        let handle = match self {
            Self::Waiting(handle) => handle,
            Self::ToSubmit(request) => {
                *self = Self::Waiting(spawner.submit(
                    std::mem::take(request),
                    &caller(call),
                    &context,
                )?);
                return Ok(Poll::Waiting);
            }
            Self::ToWatch(spawn_id) => {
                *self = Self::Waiting(spawner.watch(spawn_id, &caller(call), &context)?);
                return Ok(Poll::Waiting);
            }
        };
        let limit = match phase {
            Phase::Serving => WaitLimit::ReplyWithin,
            Phase::InputEnded => WaitLimit::UntilEnd,
            Phase::Stopping => WaitLimit::ServerStopping,
        };
        let status = handle.poll(limit, &context);
        prepare_audit_event(handle, call);
        Ok(match status? {
            SpawnStatus::Waiting => Poll::Waiting,
            SpawnStatus::Progress(message) => Poll::Progress(message),
            SpawnStatus::Done(record) => {
                Poll::Done(Output::Reply(reply(resources, &record, call.audience())))
            }
        })
    }

    fn cancel(&mut self, resources: &mut Resources, call: &mut Admitted) {
        if let Self::Waiting(handle) = self {
            handle.cancel(&resources.for_spawning().1);
            prepare_audit_event(handle, call);
        }
    }
}

/// Tells the service what the call's event must say, or that the spawn has written it already.
fn prepare_audit_event(handle: &SpawnHandle, call: &mut Admitted) {
    if handle.is_call_recorded() {
        call.mark_recorded();
    }
    for (field, value) in handle.subjects() {
        call.add_subject(field, &value);
    }
}

/// The result of either call.
fn reply(resources: &Resources, record: &SpawnRecord, audience: Audience) -> Rc<Reply> {
    let page_bytes = page_bytes(&resources.settings, audience);
    let room = page_bytes.saturating_sub(RESERVED_BYTES).max(page_bytes / 4).min(MAX_OUTPUT_BYTES);
    let output = SpawnStore::new(&resources.project.state_dir).output(record, room);
    let artifacts: Vec<_> = output.file.iter().map(|file| file.to_string_lossy()).collect();

    let mut reply = ReplyBuilder::default();
    reply.summary.clone_from(&record.summary);
    reply.is_error = matches!(record.state, SpawnState::Failed | SpawnState::Cancelled);
    for warning in &record.warnings {
        reply.warn(warning);
    }
    if record.state == SpawnState::Completed && output.file.is_none() {
        reply.warn("the output is lost: its file was removed from the state folder");
    }
    if record.state == SpawnState::Running {
        reply
            .next_actions
            .push(format!("call get_spawn with {}", json!({"spawn_id": record.spawn_id})));
    }
    if output.is_truncated {
        reply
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
    reply.finish(audience, &body, |reply| {
        let rule = if output.text.is_empty() { "" } else { "\n\n---\n" };
        format!(
            "{}{rule}{}\n{}{}",
            output.text.trim_end(),
            reply.summary,
            facts.join(", "),
            reply.notes()
        )
    })
}

fn caller(call: &Admitted) -> Caller {
    Caller { attribution: call.attribution().clone(), retry_id: call.retry_id().map(str::to_owned) }
}

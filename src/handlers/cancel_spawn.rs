//! `cancel_spawn`.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use super::context::{ServerState, page_bytes};
use super::reply::{Reply, ReplyBuilder};
use super::task::{Output, Phase, Poll, StartResult, Task};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::spawn::{self, SpawnHandle, SpawnRecord, SpawnState, SpawnStatus};

#[derive(Deserialize)]
struct CancelSpawnArgs {
    spawn_id: String,
}

struct CancelTask {
    spawn_id: String,
    /// Set by the first poll, which asks for the spawn's end.
    handle: Option<SpawnHandle>,
}

pub fn start(call: &Admitted) -> StartResult {
    let CancelSpawnArgs { spawn_id } = call.arguments()?;
    Ok(Box::new(CancelTask { spawn_id, handle: None }))
}

impl Task for CancelTask {
    fn poll(
        &mut self,
        state: &mut ServerState,
        call: &mut Admitted,
        phase: Phase,
    ) -> Result<Poll<Output>, CallError> {
        let Some(handle) = &mut self.handle else {
            self.handle = Some(state.spawner.cancel_own(&self.spawn_id, call.attribution())?);
            return Ok(Poll::Waiting);
        };
        // A cancel's wait stays short when the input has ended.
        let phase = if phase == Phase::InputEnded { Phase::Serving } else { phase };
        let SpawnStatus::Done(record) = handle.poll(phase)? else {
            return Ok(Poll::Waiting);
        };
        Ok(Poll::Done(Output::Reply(reply(state, &record, call))))
    }
}

fn reply(state: &ServerState, record: &SpawnRecord, call: &Admitted) -> Rc<Reply> {
    let is_stopped = record.state != SpawnState::Running;
    let mut reply = ReplyBuilder::default();
    reply.summary = spawn::describe_cancel(record);
    reply.is_error = !is_stopped;
    for warning in &record.warnings {
        reply.warn(warning);
    }
    reply.limit_warnings(page_bytes(&state.settings, call) / 4);
    if record.state != SpawnState::Cancelled || record.branch.is_some() {
        let arguments = json!({"spawn_id": record.spawn_id});
        reply.next_actions.push(format!("for its result, call get_spawn with {arguments}"));
    }
    let body = json!({
        "spawn_id": record.spawn_id,
        "stopped": is_stopped,
        "state": record.state,
        "cost_usd": record.cost.amount.usd(),
    });
    reply.finish_with_lines(call.audience(), body, [])
}

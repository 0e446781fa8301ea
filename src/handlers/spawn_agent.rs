//! `spawn_agent`, and `get_spawn` for a run that outlasts its call.

use std::mem;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::context::{ServerState, page_bytes};
use super::reply::fit::{self, RESERVED_BYTES};
use super::reply::page::invalid_offset;
use super::reply::{Reply, ReplyBuilder, json_size};
use super::task::{Output, Phase, Poll, StartResult, Task};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::platform::path::PathExt;
use crate::spawn::hooks::Answer;
use crate::spawn::{
    Caller, SpawnHandle, SpawnRecord, SpawnRequest, SpawnState, SpawnStatus, SpawnStore,
};
use crate::util::text;

const MAX_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct GetSpawnArgs {
    spawn_id: String,
    #[serde(default)]
    offset: usize,
}

struct SpawnTask {
    stage: Stage,
    /// Where in the output the page of the result starts.
    offset: usize,
}

/// The first poll hands the call to the spawner, and later ones look at its handle.
enum Stage {
    ToSubmit(SpawnRequest),
    ToWatch(String),
    Waiting(SpawnHandle),
}

pub fn start_spawn(call: &Admitted) -> StartResult {
    Ok(Box::new(SpawnTask { stage: Stage::ToSubmit(call.arguments()?), offset: 0 }))
}

pub fn start_get_spawn(call: &Admitted) -> StartResult {
    let GetSpawnArgs { spawn_id, offset } = call.arguments()?;
    Ok(Box::new(SpawnTask { stage: Stage::ToWatch(spawn_id), offset }))
}

impl Task for SpawnTask {
    fn poll(
        &mut self,
        state: &mut ServerState,
        call: &mut Admitted,
        phase: Phase,
    ) -> Result<Poll<Output>, CallError> {
        // The rules are those of this machine's user, for whom a remote caller can't answer.
        let can_ask = phase == Phase::Serving && !state.is_remote();
        let handle = match &mut self.stage {
            Stage::Waiting(handle) => handle,
            Stage::ToSubmit(request) => {
                let handle =
                    state.spawner.submit(mem::take(request), caller(call), &state.settings);
                self.stage = Stage::Waiting(handle?);
                return Ok(Poll::Waiting);
            }
            Stage::ToWatch(spawn_id) => {
                let handle = state.spawner.watch(spawn_id, call.attribution(), &state.settings);
                self.stage = Stage::Waiting(handle?);
                return Ok(Poll::Waiting);
            }
        };
        if !can_ask {
            handle.answer(Answer::NobodyToAsk);
        }
        let status = handle.poll(phase);
        prepare_audit_event(handle, call);
        Ok(match status? {
            SpawnStatus::Question { spawn_id, text } if can_ask => {
                Poll::Question { id: spawn_id, text }
            }
            SpawnStatus::Waiting | SpawnStatus::Question { .. } => Poll::Waiting,
            SpawnStatus::Progress(message) => Poll::Progress(message),
            SpawnStatus::Done(record) => {
                Poll::Done(Output::Reply(reply(state, &record, self.offset, call)?))
            }
        })
    }

    fn answer(&mut self, _: &mut ServerState, answer: Answer) {
        if let Stage::Waiting(handle) = &self.stage {
            handle.answer(answer);
        }
    }

    fn cancel(&mut self, _: &mut ServerState, call: &mut Admitted) {
        if let Stage::Waiting(handle) = &mut self.stage {
            handle.cancel();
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
fn reply(
    state: &ServerState,
    record: &SpawnRecord,
    offset: usize,
    call: &Admitted,
) -> Result<Rc<Reply>, CallError> {
    let (audience, page_bytes) = (call.audience(), page_bytes(&state.settings, call));
    // Reading past the page shows whether more follows.
    let limit = offset + page_bytes.min(MAX_OUTPUT_BYTES) + char::MAX.len_utf8();
    let output = SpawnStore::of_project(&state.project).output(record, limit);
    let rest = output.text.get(offset..).ok_or_else(invalid_offset)?;
    let artifacts: Vec<_> = output.file.iter().map(|file| file.text()).collect();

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
    let files = &record.changed_files;
    let shown_files = fit::count_within(files, page_bytes / 4, |file| json_size(file) + 1);
    if shown_files < files.len() {
        let advice =
            "`changed_files` is cut to fit the page; Git shows all that the branch changes";
        reply.next_actions.push(advice.to_owned());
    }
    reply.limit_warnings(page_bytes / 4);
    let mut body = json!({
        "spawn_id": record.spawn_id,
        "state": record.state,
        "output": "",
        "truncated": false,
        "artifacts": artifacts,
        "plan_id": record.plan_id,
        "cost_usd": record.cost.amount.usd(),
        "cost_source": record.cost.source,
        "input_tokens": record.cost.input_tokens,
        "output_tokens": record.cost.output_tokens,
        "duration_ms": record.duration_ms,
        "denied_tools": record.denied_tools,
        "branch": record.branch.as_deref().unwrap_or_default(),
        "changed_files": files[..shown_files],
    });

    // The path of the output is there twice, if the output is cut.
    let used = RESERVED_BYTES + reply.size() + json_size(&body) + json_size(&artifacts);
    let page = fit::first_lines(text::prefix(rest, MAX_OUTPUT_BYTES), page_bytes, used);
    let next_offset = if page.len() < rest.len() { offset + page.len() } else { 0 };
    if output.is_truncated || next_offset > 0 {
        body["truncated"] = true.into();
        let advice = format!("the output is cut; all that was kept is in {}", artifacts.concat());
        reply.next_actions.push(advice);
    }
    if next_offset > 0 {
        let arguments = json!({"spawn_id": record.spawn_id, "offset": next_offset});
        reply.more_follows(format!("for the next page, call get_spawn with {arguments}"), audience);
    }

    let is_empty = |value: &Value| *value == "" || *value == json!([]);
    let is_shown = |(key, value): &(&String, &Value)| *key == "artifacts" || !is_empty(value);
    let facts = body.as_object().into_iter().flatten().filter(is_shown);
    let facts: Vec<String> = facts.map(|(key, value)| format!("{key}: {value}")).collect();
    body["output"] = page.into();
    body["next_offset"] = next_offset.into();
    Ok(reply.finish(audience, &body, |reply| {
        let rule = if page.is_empty() { "" } else { "\n\n---\n" };
        format!(
            "{}{}{rule}{}\n{}{}",
            reply.notice_of_more(),
            page.trim_end(),
            reply.summary,
            facts.join(", "),
            reply.notes()
        )
    }))
}

fn caller(call: &Admitted) -> Caller {
    Caller {
        attribution: call.attribution().clone(),
        retry_id: call.retry_id().map(str::to_owned),
        skill_rules: call.skill_rules().cloned(),
    }
}

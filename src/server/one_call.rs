//! A service with a single call, as `skillgate call` makes it.

use std::rc::Rc;

use serde_json::Value;

use super::event_loop::{Step, StopReason, run_until_idle};
use super::service::{Service, Update};
use crate::error::{CallError, Failure};
use crate::gates::Call;
use crate::handlers::registry::Method;
use crate::handlers::{Output, Reply};
use crate::platform::clock::Moment;
use crate::platform::signals::Signals;
use crate::project::Project;
use crate::spawn::{SpawnState, SpawnStore};

pub type CallResult = Result<Rc<Reply>, CallError>;

/// Returns once the call and its agent have ended, however long that takes. A signal ends both.
///
/// `on_result` gets the result as soon as it is there. An agent may run on after that, and it is a
/// failure if it ends badly.
pub fn run(
    service: &mut Service<()>,
    method: &'static Method,
    call: Call,
    signals: &Signals,
    on_result: &mut dyn FnMut(&CallResult),
) -> Result<CallResult, Failure> {
    service.do_without_worker();
    let poller = service.poller().clone();
    let first_update = service.call(method, call, (), Moment::now());
    service.end_input();
    let mut result = None;
    let mut take = |update| match update {
        Update::Done { result: Ok(Output::Reply(reply)), .. } => {
            on_result(result.insert(Ok(reply)));
        }
        Update::Done { result: Err(error), .. } => on_result(result.insert(Err(error))),
        _ => {}
    };
    first_update.into_iter().for_each(&mut take);
    let mut stop_reason = StopReason::EndOfInput;
    if service.is_busy() {
        stop_reason = run_until_idle(signals, &poller, |step| {
            match step {
                Step::Advance => service.advance(Moment::now()).into_iter().for_each(&mut take),
                Step::Stop => service.stop(),
            }
            service.is_busy()
        })?;
    }
    let result =
        result.ok_or_else(|| format!("stopped by {} with no result", stop_reason.name()))?;
    if let Ok(reply) = &result
        && !reply.is_error
    {
        check_end(reply, service.project())?;
    }
    Ok(result)
}

/// Fails if the reply named a running spawn, and that has since ended badly.
fn check_end(reply: &Reply, project: &Project) -> Result<(), Failure> {
    let reply: Value = serde_json::from_str(reply.structured.get())?;
    let running = reply["spawn_id"].as_str().filter(|_| reply["state"] == "running");
    match running.and_then(|id| SpawnStore::of_project(project).load(id)) {
        Some(record) if matches!(record.state, SpawnState::Failed | SpawnState::Cancelled) => {
            Err(record.summary.into())
        }
        _ => Ok(()),
    }
}

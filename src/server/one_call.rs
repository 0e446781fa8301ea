//! A service with a single call, as `skillgate call` makes it.

use std::rc::Rc;

use serde_json::Value;

use super::service::{Service, Update};
use super::{EventHandler, OutputBuffer, run_until_idle};
use crate::error::{CallError, Failure};
use crate::gates::Call;
use crate::handlers::registry::Method;
use crate::handlers::{Output, Reply};
use crate::platform::clock::Moment;
use crate::platform::signals::Signals;
use crate::project::Project;
use crate::spawn::{SpawnState, SpawnStore};

pub type CallResult = Result<Rc<Reply>, CallError>;

struct OneCall<'a> {
    service: &'a mut Service<()>,
    on_result: &'a mut dyn FnMut(&CallResult),
    result: Option<CallResult>,
}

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
    let mut one_call = OneCall { service, on_result, result: None };
    one_call.take_result(first_update);
    let stop_reason = run_until_idle(&mut one_call, signals, &poller)?;
    let stopped = || format!("stopped by {} with no result", stop_reason.name());
    let result = one_call.result.take().ok_or_else(stopped)?;
    if let Ok(reply) = &result
        && !reply.is_error
    {
        check_end(reply, one_call.service.project())?;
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

impl OneCall<'_> {
    fn take_result(&mut self, updates: impl IntoIterator<Item = Update<()>>) {
        for update in updates {
            let result = match update {
                Update::Done { result: Ok(Output::Reply(reply)), .. } => Ok(reply),
                Update::Done { result: Err(error), .. } => Err(error),
                _ => continue,
            };
            (self.on_result)(&result);
            self.result = Some(result);
        }
    }
}

impl EventHandler for OneCall<'_> {
    fn advance(&mut self, _: &mut OutputBuffer, now: Moment) {
        let updates = self.service.advance(now);
        self.take_result(updates);
    }

    fn stop(&mut self, _: &mut OutputBuffer, _: Moment) {
        self.service.stop();
    }

    fn is_busy(&self) -> bool {
        self.service.is_busy()
    }
}

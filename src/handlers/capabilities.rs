//! `server.capabilities`.

use serde_json::json;

use super::reply::Draft;
use super::{Answer, Context, HANDLERS, Handler};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::protocol::revision::Revision;

#[allow(clippy::unnecessary_wraps)] // The table gives every handler one signature.
pub fn run(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    // The public part is what `tools/list` shows anyone: nothing that depends on the project.
    let permissions = call.permissions();
    let offered = || HANDLERS.iter().filter(|handler| handler.is_offered_to(permissions));
    let handlers: Vec<_> =
        offered().filter(|handler| handler.has_acl_entry()).map(Handler::name).collect();
    let tool = |handler: &Handler| json!({"name": handler.tool_name(), "idempotent": handler.is_idempotent});
    let body = json!({
        "protocol_version": Revision::NEWEST.name(),
        "protocol_versions": Revision::names(),
        "server_version": crate::VERSION,
        "handlers": handlers,
        "tools": offered().map(tool).collect::<Vec<_>>(),
        "feature_flags": {"audit_enabled": true, "spawn_agent_enabled": call.may("spawn_agent")},
    });

    let problems = context.settings.warnings.iter().filter(|_| permissions.is_some());
    let mut draft = Draft::about(&context.project, problems);
    draft.summary = format!("skillgate {}", crate::VERSION);
    if permissions.is_none() {
        draft
            .next_actions
            .push("identify with --client or a token to call the handlers".to_owned());
    }
    let lines =
        body.as_object().into_iter().flatten().map(|(key, value)| format!("{key}: {value}"));
    Ok(draft.with_lines(call.audience(), &body, lines))
}

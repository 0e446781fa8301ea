//! `server.capabilities`.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use super::context::{ReadContext, ReadResult};
use super::mcp::Revision;
use super::registry;
use super::reply::{Reply, ReplyBuilder};
use crate::gates::Admitted;
use crate::settings::Permission;

#[derive(Deserialize)]
pub struct CapabilitiesArgs {}

#[allow(clippy::unnecessary_wraps)] // Every read handler has this signature.
pub fn run(
    context: &ReadContext<'_>,
    call: &mut Admitted,
    _: &CapabilitiesArgs,
) -> ReadResult<Rc<Reply>> {
    // A caller with no identity gets what `tools/list` shows anyone, and nothing about the project.
    let is_identified = call.permissions().is_some();
    let mut handlers = Vec::new();
    let mut tools = Vec::new();
    for (spec, tool) in registry::tools() {
        if spec.is_offered_to(call.permissions()) {
            tools.push(json!({"name": spec.tool_name(), "idempotent": tool.is_idempotent}));
            handlers.extend(Permission::parse(spec.name).map(Permission::name));
        }
    }
    let body = json!({
        "protocol_version": Revision::NEWEST.name(),
        "protocol_versions": Revision::names(),
        "server_version": crate::VERSION,
        "handlers": handlers,
        "tools": tools,
        "feature_flags": {
            "audit_enabled": true,
            "spawn_agent_enabled": call.may(Permission::SpawnAgent),
        },
    });

    let diagnostics = if is_identified { context.settings.warnings.as_slice() } else { &[] };
    let mut reply = ReplyBuilder::with_warnings(context, diagnostics);
    reply.summary = format!("skillgate {}", crate::VERSION);
    if !is_identified {
        reply
            .next_actions
            .push("identify with --client or a token to call the handlers".to_owned());
    }
    let fields = body.as_object().into_iter().flatten();
    let lines = fields.map(|(key, value)| format!("{key}: {value}"));
    Ok(reply.finish_with_lines(call.audience(), &body, lines))
}

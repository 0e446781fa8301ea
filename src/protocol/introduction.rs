//! What the server says about itself.

use serde_json::{Value, json};

use super::encode::server_info;
use crate::gates::acl::Permissions;
use crate::handlers::{HANDLERS, Handler};
use crate::protocol::revision::Revision;

pub fn handshake(revision: Revision, instructions: &str) -> Value {
    json!({
        "protocolVersion": revision.name(),
        "capabilities": capabilities(),
        "serverInfo": server_info(),
        "instructions": instructions,
    })
}

pub fn discovery(instructions: &str) -> Value {
    json!({
        "supportedVersions": Revision::names(),
        "capabilities": capabilities(),
        "instructions": instructions,
    })
}

pub fn tools(permissions: Option<Permissions>) -> Value {
    let offered = HANDLERS.iter().filter(|handler| handler.is_offered_to(permissions));
    json!({"tools": offered.map(tool).collect::<Vec<_>>()})
}

fn capabilities() -> Value {
    json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "extensions": {"io.modelcontextprotocol/skills": {"directoryRead": true}},
    })
}

fn tool(handler: &Handler) -> Value {
    let is_harmless = handler.is_idempotent;
    json!({
        "name": handler.tool_name(),
        "title": handler.title,
        "description": handler.description,
        "inputSchema": advertised(handler.operation.terms.schema.source),
        "outputSchema": advertised(handler.output_schema),
        "annotations": {
            "title": handler.title,
            "readOnlyHint": is_harmless,
            "destructiveHint": !is_harmless,
            "idempotentHint": is_harmless,
            "openWorldHint": !is_harmless,
        },
        "idempotent": is_harmless,
    })
}

/// A schema without the `$schema` key, which some hosts reject.
fn advertised(source: &str) -> Value {
    let mut schema: serde_json::Map<_, _> = serde_json::from_str(source).unwrap_or_default();
    schema.shift_remove("$schema");
    schema.into()
}

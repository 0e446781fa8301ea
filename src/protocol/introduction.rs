//! What the server says about itself.

use serde_json::{Value, json};

use super::encode::server_info;
use crate::gates::MethodSpec;
use crate::gates::acl::Permissions;
use crate::handlers::registry::{self, Tool};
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
    let offered = registry::tools().filter(|(spec, _)| spec.is_offered_to(permissions));
    json!({"tools": offered.map(|(spec, tool)| tool_entry(spec, tool)).collect::<Vec<_>>()})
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

fn tool_entry(spec: &MethodSpec, tool: &Tool) -> Value {
    let is_harmless = tool.is_idempotent;
    json!({
        "name": spec.tool_name(),
        "title": tool.title,
        "description": tool.description,
        "inputSchema": advertised(spec.schema.source),
        "outputSchema": advertised(tool.output_schema),
        "annotations": {
            "title": tool.title,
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

//! Writing envelopes. None of these functions ends the line.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::error::Error;
use super::revision::Revision;
use crate::handlers::Reply;

const SERVER_INFO_KEY: &str = "io.modelcontextprotocol/serverInfo";

/// Whether a stateless client is told how long it may keep a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Unstated,
    /// It depends on the client, and on files that may change at any time.
    Private,
}

#[derive(Serialize)]
struct Success<'a, Body> {
    jsonrpc: &'static str,
    id: &'a RawValue,
    result: Body,
}

#[derive(Serialize)]
struct ErrorResponse<'a> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    error: &'a Error,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    content: [TextContent<'a>; 1],
    structured_content: &'a RawValue,
    is_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_type: Option<&'static str>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct TextContent<'a> {
    text: &'a RawValue,
}

/// A handler's reply in the direct dialect.
pub fn direct_result(out: &mut Vec<u8>, id: &RawValue, reply: &Reply) {
    write(out, &Success { jsonrpc: "2.0", id, result: &reply.structured });
}

/// A handler's reply as the result of `tools/call`.
pub fn tool_result(out: &mut Vec<u8>, id: &RawValue, reply: &Reply, revision: Revision) {
    let mut result = ToolResult {
        content: [TextContent { text: &reply.text }],
        structured_content: &reply.structured,
        is_error: reply.is_error,
        result_type: None,
        meta: None,
    };
    if revision.is_stateless() {
        result.result_type = Some("complete");
        result.meta = Some(json!({SERVER_INFO_KEY: server_info()}));
    }
    write(out, &Success { jsonrpc: "2.0", id, result });
}

/// An MCP result, with what `revision` adds to each.
pub fn result(
    out: &mut Vec<u8>,
    id: &RawValue,
    mut body: Value,
    revision: Revision,
    caching: Caching,
) {
    if revision.is_stateless() {
        if body["resultType"].is_null() {
            body["resultType"] = "complete".into();
        }
        body["_meta"][SERVER_INFO_KEY] = server_info();
        if caching == Caching::Private {
            body["ttlMs"] = 0.into();
            body["cacheScope"] = "private".into();
        }
    }
    write(out, &Success { jsonrpc: "2.0", id, result: body });
}

pub fn error(out: &mut Vec<u8>, id: Option<&RawValue>, error: &Error) {
    write(out, &ErrorResponse { jsonrpc: "2.0", id, error });
}

pub fn notification(out: &mut Vec<u8>, method: &str, params: &Value) {
    write(out, &json!({"jsonrpc": "2.0", "method": method, "params": params}));
}

pub fn server_info() -> Value {
    json!({"name": "skillgate", "version": crate::VERSION})
}

fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("JSON values can be written to memory");
}

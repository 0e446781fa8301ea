//! Writing envelopes. None of these functions ends the line.

use std::io::Write as _;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::error::{Error, INVALID_PARAMS};
use crate::error::{CallError, ErrorClass};
use crate::handlers::Reply;
use crate::protocol::revision::Revision;

const SERVER_INFO_KEY: &str = "io.modelcontextprotocol/serverInfo";

/// How a handler's outcome is wrapped.
#[derive(Clone, Copy)]
pub enum Form {
    Direct,
    Tool(Revision),
}

/// Whether a stateless client is told how long it may keep a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Unstated,
    /// It depends on the client, and on files that may change at any time.
    Private,
}

pub fn outcome(out: &mut Vec<u8>, id: &RawValue, form: Form, outcome: Result<&Reply, &CallError>) {
    match (form, outcome) {
        (Form::Direct, Ok(reply)) => {
            envelope(out, Some(id), "result", |out| put(out, &reply.structured));
        }
        (Form::Direct, Err(failure)) => error(out, Some(id), &Error::direct(failure)),
        (Form::Tool(revision), Ok(reply)) => {
            envelope(out, Some(id), "result", |out| tool_result(out, reply, revision));
        }
        (Form::Tool(revision), Err(failure))
            if failure.class() == ErrorClass::Invalid && revision < Revision::November2025 =>
        {
            error(out, Some(id), &Error::mcp(failure, INVALID_PARAMS));
        }
        (Form::Tool(revision), Err(failure)) => {
            let body = json!({
                "content": [{"type": "text", "text": failure.describe()}],
                "isError": true,
                "_meta": {"skillgate/error": failure.data()},
            });
            result(out, id, body, revision, Caching::Unstated);
        }
    }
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
        body["resultType"] = "complete".into();
        body["_meta"][SERVER_INFO_KEY] = server_info();
        if caching == Caching::Private {
            body["ttlMs"] = 0.into();
            body["cacheScope"] = "private".into();
        }
    }
    envelope(out, Some(id), "result", |out| serialize(out, &body));
}

pub fn error(out: &mut Vec<u8>, id: Option<&RawValue>, error: &Error) {
    envelope(out, id, "error", |out| serialize(out, error));
}

pub fn notification(out: &mut Vec<u8>, method: &str, params: &Value) {
    serialize(out, &json!({"jsonrpc": "2.0", "method": method, "params": params}));
}

pub fn server_info() -> Value {
    json!({"name": "skillgate", "version": crate::VERSION})
}

/// Spliced, not serialized: the reply's two large parts are JSON already.
fn tool_result(out: &mut Vec<u8>, reply: &Reply, revision: Revision) {
    put(out, r#"{"content":[{"type":"text","text":"#);
    put(out, &reply.text);
    put(out, r#"}],"structuredContent":"#);
    put(out, &reply.structured);
    put(out, if reply.is_error { r#","isError":true"# } else { r#","isError":false"# });
    if revision.is_stateless() {
        let _ = write!(
            out,
            r#","resultType":"complete","_meta":{{"{SERVER_INFO_KEY}":{}}}"#,
            server_info()
        );
    }
    out.push(b'}');
}

fn envelope(out: &mut Vec<u8>, id: Option<&RawValue>, key: &str, body: impl FnOnce(&mut Vec<u8>)) {
    put(out, r#"{"jsonrpc":"2.0","#);
    if let Some(id) = id {
        for part in [r#""id":"#, id.get(), ","] {
            put(out, part);
        }
    }
    for part in ["\"", key, "\":"] {
        put(out, part);
    }
    body(out);
    out.push(b'}');
}

fn put(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(text.as_bytes());
}

fn serialize(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("JSON values can be written to memory");
}

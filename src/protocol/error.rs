//! JSON-RPC errors, and the code of each error in each dialect.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{CallError, ErrorClass};
use crate::protocol::revision::Revision;
use crate::util::text::quote;

pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL: i32 = -32603;

#[derive(Debug, Deserialize, Serialize)]
pub struct Error {
    pub code: i32,
    pub message: Box<str>,
    pub data: Box<Value>,
}

impl Error {
    pub fn parse(hint: impl AsRef<str>) -> Self {
        Self::of_protocol(-32700, "Parse error", "parse_error", hint.as_ref())
    }

    pub fn invalid_request(hint: impl AsRef<str>) -> Self {
        Self::of_protocol(-32600, "Invalid Request", "invalid_request", hint.as_ref())
    }

    pub fn method_not_found(method: &str) -> Self {
        let hint =
            format!("There is no method `{}`. `tools/list` has the handlers.", quote(method));
        Self::of_protocol(-32601, "Method not found", "method_not_found", &hint)
    }

    pub fn unsupported_revision(requested: &str) -> Self {
        let data = json!({"requested": quote(requested), "supported": Revision::names()});
        Self { code: -32022, message: "Unsupported protocol version".into(), data: data.into() }
    }

    pub fn direct(error: &CallError) -> Self {
        Self::of_call_error(error, [-32000, -32001, -32002])
    }

    /// The other two codes lie outside JSON-RPC's range, because MCP gives -32002 a meaning.
    pub fn mcp(error: &CallError, not_found: i32) -> Self {
        Self::of_call_error(error, [not_found, -31001, -31002])
    }

    pub fn invalid_params(field: &str, reason: impl std::fmt::Display) -> Self {
        Self::direct(&CallError::invalid(field, reason))
    }

    fn of_call_error(error: &CallError, [not_found, refused, too_fast]: [i32; 3]) -> Self {
        let code = match error.class() {
            ErrorClass::Invalid => INVALID_PARAMS,
            ErrorClass::NotFound => not_found,
            ErrorClass::Refused => refused,
            ErrorClass::TooFast => too_fast,
            ErrorClass::Internal => INTERNAL,
        };
        Self { code, message: error.message.clone(), data: error.data().into() }
    }

    pub fn of_protocol(code: i32, message: &str, kind: &str, hint: &str) -> Self {
        let data = json!({"kind": kind, "hint": hint, "retry": "after_change"});
        Self { code, message: message.into(), data: data.into() }
    }
}

//! JSON-RPC errors, and the code of each error in each dialect.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{CallError, ErrorClass};
use crate::handlers::mcp::Revision;
use crate::util::text::quote;

pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL: i32 = -32603;
const DIRECT_REFUSED: i32 = -32001;
const DIRECT_TOO_FAST: i32 = -32002;
/// This and the next lie outside JSON-RPC's range. MCP gives -32002 another meaning, forbids it
/// from 2026-07-28 on, and asks new servers to avoid the codes around it.
const MCP_REFUSED: i32 = -31001;
const MCP_TOO_FAST: i32 = -31002;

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
        Self::of_call_error(error, [-32000, DIRECT_REFUSED, DIRECT_TOO_FAST])
    }

    pub fn mcp(error: &CallError, not_found: i32) -> Self {
        Self::of_call_error(error, [not_found, MCP_REFUSED, MCP_TOO_FAST])
    }

    /// Gives a refusal that [`Self::direct`] made the code that it has in MCP.
    pub fn use_mcp_code(&mut self) {
        self.code = match self.code {
            DIRECT_REFUSED => MCP_REFUSED,
            DIRECT_TOO_FAST => MCP_TOO_FAST,
            code => code,
        };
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

//! Turning the result of a call into the response that its dialect expects.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::encode::{self, Caching};
use super::error::{Error, INVALID_PARAMS};
use super::revision::Revision;
use super::subscriptions::Subscriptions;
use crate::error::{CallError, ErrorClass, ErrorKind};
use crate::handlers::Output;
use crate::handlers::registry::{Method, READ_RESOURCE, Role};
use crate::util::redact;

/// What revisions with a handshake answer for a resource that doesn't exist.
const RESOURCE_NOT_FOUND: i32 = -32002;

/// All that is needed to answer a request, now or later.
#[derive(Clone)]
pub struct ReplyTo {
    pub(super) id: Box<RawValue>,
    pub(super) method: &'static Method,
    pub(super) route: Route,
    pub(super) revision: Revision,
    pub(super) progress_token: Option<Value>,
    /// Whether a question can be put to the client's user during this call.
    pub(super) can_ask: bool,
}

/// How a request named its method.
#[derive(Clone)]
pub enum Route {
    Direct,
    ToolCall,
    McpMethod { has_token: bool, uri: Option<String> },
}

impl ReplyTo {
    /// Writes the response, with no line end.
    pub(super) fn respond(
        &self,
        result: Result<Output, CallError>,
        subscriptions: &mut Subscriptions,
        out: &mut Vec<u8>,
    ) {
        match result {
            Ok(Output::Reply(reply)) if matches!(self.route, Route::Direct) => {
                encode::direct_result(out, &self.id, &reply);
            }
            Ok(Output::Reply(reply)) => encode::tool_result(out, &self.id, &reply, self.revision),
            Ok(Output::Mcp(body)) => self.write_result(body, out),
            Ok(Output::Subscription(change)) => {
                if let Err(error) = subscriptions.apply(change, &self.id, self.revision, out) {
                    encode::error(out, Some(&self.id), &error);
                }
            }
            Err(error) => match &self.route {
                Route::Direct => encode::error(out, Some(&self.id), &Error::direct(&error)),
                Route::ToolCall => self.write_tool_error(&error, out),
                Route::McpMethod { has_token, uri } => {
                    self.write_mcp_error(&error, *has_token, uri.as_deref(), out);
                }
            },
        }
    }

    fn write_result(&self, body: Value, out: &mut Vec<u8>) {
        let caching = match self.method.role {
            Role::List(_) | Role::CacheableRead => Caching::Private,
            Role::Tool(_) | Role::Read | Role::Subscription => Caching::Unstated,
        };
        encode::result(out, &self.id, body, self.revision, caching);
    }

    fn write_tool_error(&self, error: &CallError, out: &mut Vec<u8>) {
        if error.class() == ErrorClass::Invalid && self.revision < Revision::November2025 {
            return encode::error(out, Some(&self.id), &Error::mcp(error, INVALID_PARAMS));
        }
        let body = json!({
            "content": [{"type": "text", "text": error.describe()}],
            "isError": true,
            "_meta": {"skillgate/error": error.data()},
        });
        self.write_result(body, out);
    }

    fn write_mcp_error(
        &self,
        error: &CallError,
        has_token: bool,
        uri: Option<&str>,
        out: &mut Vec<u8>,
    ) {
        // Hosts ask for lists whatever they may read, and drop a server that answers with an error.
        let may_not_read = error.kind == ErrorKind::NotPermitted
            || (error.kind == ErrorKind::NotIdentified && !has_token);
        if may_not_read && let Role::List(key) = self.method.role {
            return self.write_result(json!({key: []}), out);
        }
        let has_own_code = self.method.spec.name == READ_RESOURCE && !self.revision.is_stateless();
        let not_found_code = if has_own_code { RESOURCE_NOT_FOUND } else { INVALID_PARAMS };
        let mut response = Error::mcp(error, not_found_code);
        if let (Some(uri), ErrorClass::NotFound) = (uri, error.class()) {
            response.data["uri"] = redact::text(uri).into();
        }
        encode::error(out, Some(&self.id), &response);
    }
}

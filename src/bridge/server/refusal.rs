//! The errors with which the front refuses a request before it reaches the child.

use std::time::Duration;

use hyper::StatusCode;

use crate::error::{CallError, ErrorKind, Retry};
use crate::server::error::Error;
use crate::util::text::quote;

/// An HTTP status, and the JSON-RPC error that is its body.
pub struct Refusal {
    pub status: StatusCode,
    pub error: Error,
    /// What the audit log says, which may be more than the caller learns.
    pub cause: &'static str,
}

impl Refusal {
    /// One answer for every cause, so that a caller can't probe for clients or keys.
    pub fn unauthorized(cause: &'static str) -> Self {
        let hint = "Sign each request afresh, with the current key of a registered client and a \
            clock within 5 minutes of the bridge's. Its audit log has the cause.";
        let error = CallError::new(ErrorKind::NotIdentified, hint).caused_by(cause);
        Self::from_call_error(StatusCode::UNAUTHORIZED, &error)
    }

    pub fn foreign_origin() -> Self {
        let hint = "`Origin` must be in the client's `cors_origins`, and on loopback `Host` must \
            be a loopback address, localhost or the name given to --listen.";
        let error = CallError::new(ErrorKind::ForeignOrigin, hint);
        Self::from_call_error(StatusCode::FORBIDDEN, &error)
    }

    /// `what` names the things of which the client has as many as it may.
    pub fn busy(what: &str) -> Self {
        let hint =
            format!("This client has its share of the bridge's {what}. The call didn't run.");
        let error = CallError::too_fast(Duration::from_secs(1), hint).caused_by("bridge_busy");
        Self::from_call_error(StatusCode::TOO_MANY_REQUESTS, &error)
    }

    pub fn too_many_nonces(wait: Duration) -> Self {
        let hint = "This client sent more requests than its rate limits allow. Slow down.";
        Self::from_call_error(StatusCode::TOO_MANY_REQUESTS, &CallError::too_fast(wait, hint))
    }

    pub fn unavailable(kind: ErrorKind, hint: &str) -> Self {
        let error = CallError::new(kind, hint).retry(Retry::AfterWait(None));
        // To the caller each of these is an internal error, even broken settings.
        let mut refusal = Self::from_call_error(StatusCode::SERVICE_UNAVAILABLE, &error);
        refusal.error.code = crate::server::error::INTERNAL;
        refusal.error.message = "Internal error".into();
        refusal
    }

    pub fn body_too_large(limit: usize) -> Self {
        let hint = format!("A request may have {limit} bytes.");
        Self::invalid_request(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", &hint)
    }

    pub fn line_too_long(limit: usize) -> Self {
        let hint = format!(
            "With the token that the bridge adds, a request may have {limit} bytes \
             (`skillgate.limits.line_bytes`)."
        );
        Self::invalid_request(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", &hint)
    }

    pub fn too_slow() -> Self {
        let hint = "The body didn't arrive whole in time.";
        Self::invalid_request(StatusCode::REQUEST_TIMEOUT, "request_too_slow", hint)
    }

    pub fn no_such_path() -> Self {
        let hint = "The bridge serves /mcp, /rpc and /healthz.";
        Self::invalid_request(StatusCode::NOT_FOUND, "no_such_route", hint)
    }

    pub fn wrong_http_method() -> Self {
        let hint = "Use one of the HTTP methods in the `Allow` header.";
        Self::invalid_request(StatusCode::METHOD_NOT_ALLOWED, "no_such_route", hint)
    }

    pub fn no_such_method(status: StatusCode, method: &str) -> Self {
        let mut error = Error::method_not_found(method);
        error.data["hint"] = format!(
            "This endpoint has no method `{}`. /mcp serves MCP, and /rpc the handlers by name.",
            quote(method)
        )
        .into();
        Self { status, error, cause: "method_not_found" }
    }

    fn from_call_error(status: StatusCode, error: &CallError) -> Self {
        Self { status, error: Error::direct(error), cause: error.cause }
    }

    fn invalid_request(status: StatusCode, cause: &'static str, hint: &str) -> Self {
        Self { status, error: Error::invalid_request(hint), cause }
    }
}

/// A request that the protocol can't make sense of.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { status: StatusCode::BAD_REQUEST, error, cause: "invalid_request" }
    }
}

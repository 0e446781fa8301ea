//! Why a call got no verified reply from the bridge, and the hint that the user gets.

use std::error::Error;
use std::time::Duration;

use hyper::StatusCode;

use crate::error::{CallError, ErrorKind, Retry};

pub enum TransportError {
    /// No connection was made, so the request never left.
    NotConnected { url: String, cause: String },
    /// The connection broke, with the cause in words.
    Network(String),
    /// The response ended before its last message.
    EndedEarly,
    /// A response that isn't the bridge's answer to this request.
    Unverified,
    /// An HTTP error with no signature, as the bridge gives to strangers and a proxy to anyone.
    Status(StatusCode),
    /// A 429 with no signature, and how long it says to wait.
    TooManyRequests(Duration),
}

impl TransportError {
    pub fn not_connected(url: &str, error: &dyn Error) -> Self {
        Self::NotConnected { url: url.to_owned(), cause: root_cause(error) }
    }

    pub fn network(error: &dyn Error) -> Self {
        Self::Network(root_cause(error))
    }
}

impl From<TransportError> for CallError {
    fn from(error: TransportError) -> Self {
        match error {
            TransportError::NotConnected { url, cause } => not_connected(&url, &cause),
            TransportError::Network(cause) => no_answer(&cause),
            TransportError::EndedEarly => no_answer("its response ended early"),
            TransportError::Status(status) => from_status(status),
            TransportError::TooManyRequests(wait) => Self::too_fast(
                wait,
                "HTTP 429 came back: this client sent more requests than the bridge, or a proxy \
                 in front of it, allows. Slow down.",
            ),
            TransportError::Unverified => Self::new(
                ErrorKind::ReplyUnverified,
                "A reply lacked the bridge's signature and was dropped. Check the URL, and that no \
                 proxy rewrites responses. The call may have run.",
            ),
        }
    }
}

fn not_connected(url: &str, cause: &str) -> CallError {
    let tls = if url.starts_with("https:") {
        " A certificate that the system doesn't trust goes in SSL_CERT_FILE, and a bridge with no \
         proxy in front speaks only http://."
    } else {
        ""
    };
    let hint = format!(
        "No connection to {url}: {cause}. The call didn't run. Check the URL, and that the bridge \
         is up.{tls}"
    );
    CallError::new(ErrorKind::BridgeUnreachable, hint).retry(Retry::AfterWait(None))
}

fn no_answer(cause: &str) -> CallError {
    let hint = format!("No answer from the bridge: {cause}. The call may have run.");
    CallError::new(ErrorKind::BridgeUnreachable, hint).retry(Retry::AfterWait(None))
}

fn from_status(status: StatusCode) -> CallError {
    let misconfigured = |fix: &str| {
        CallError::new(ErrorKind::BridgeUnreachable, format!("HTTP {status} came back. {fix}"))
    };
    match status {
        StatusCode::UNAUTHORIZED => CallError::new(
            ErrorKind::NotIdentified,
            "The bridge answered 401. Check --client, this machine's clock, and that the key is \
             the current one byte for byte, with no line break added.",
        ),
        StatusCode::FORBIDDEN => {
            misconfigured("A proxy must leave `Host` as the bridge's own address.")
        }
        StatusCode::NOT_FOUND => misconfigured("Check the URL: it needs no endpoint such as /rpc."),
        StatusCode::SERVICE_UNAVAILABLE => {
            no_answer("HTTP 503 came back, and its operator's `skillgate doctor` may tell why")
        }
        _ => no_answer(&format!("HTTP {status} came in its place")),
    }
}

/// The outer errors only say which layer failed.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

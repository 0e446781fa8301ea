//! Why a call has no answer that can be believed, and what the user can do about it.

use std::error::Error;

use hyper::StatusCode;

use crate::error::{CallError, ErrorKind, Retry};

pub enum Fault {
    /// No connection was made, so the request never left.
    Unsent { url: String, cause: String },
    /// With the cause, in words.
    Network(String),
    /// The response ended before its last message.
    Cut,
    /// A response that isn't the bridge's answer to this request.
    Unverified,
    /// An HTTP error with no signature, as the bridge gives to strangers and a proxy to anyone.
    Status(StatusCode),
}

impl Fault {
    pub fn unsent(url: &str, error: &dyn Error) -> Self {
        Self::Unsent { url: url.to_owned(), cause: root_cause(error) }
    }

    pub fn network(error: &dyn Error) -> Self {
        Self::Network(root_cause(error))
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unsent { url, cause } => unsent(&url, &cause),
            Fault::Network(cause) => lost(&cause),
            Fault::Cut => lost("its response ended early"),
            Fault::Status(status) => turned_away(status),
            Fault::Unverified => Self::new(
                ErrorKind::ReplyUnverified,
                "A reply lacked the bridge's signature and was dropped. Check the URL, and that no \
                 proxy rewrites responses. The call may have run.",
            ),
        }
    }
}

fn unsent(url: &str, cause: &str) -> CallError {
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

fn lost(cause: &str) -> CallError {
    let hint = format!("No answer from the bridge: {cause}. The call may have run.");
    CallError::new(ErrorKind::BridgeUnreachable, hint).retry(Retry::AfterWait(None))
}

fn turned_away(status: StatusCode) -> CallError {
    let mistake = |fix: &str| {
        CallError::new(ErrorKind::BridgeUnreachable, format!("HTTP {status} came back. {fix}"))
    };
    match status {
        StatusCode::UNAUTHORIZED => CallError::new(
            ErrorKind::NotIdentified,
            "The bridge answered 401. Check --client, this machine's clock, and that the key is \
             the current one byte for byte, with no line break added.",
        ),
        StatusCode::FORBIDDEN => mistake("A proxy must leave `Host` as the bridge's own address."),
        StatusCode::NOT_FOUND => mistake("Check the URL: it needs no endpoint such as /rpc."),
        StatusCode::SERVICE_UNAVAILABLE => {
            lost("HTTP 503 came back, and its operator's `skillgate doctor` may tell why")
        }
        _ => lost(&format!("HTTP {status} came in its place")),
    }
}

/// The outer errors only say which layer failed.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

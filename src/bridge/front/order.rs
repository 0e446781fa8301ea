//! From a caller's request to the one that the child gets, and from its messages back.
//!
//! All callers share one child, so nothing that would change its state is passed on: a handshake
//! is answered from `server/discover`, and each request names its own revision.

use hyper::{HeaderMap, StatusCode};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::refusal::Refusal;
use super::relay::Message;
use crate::bridge::mirror;
use crate::gates::token::Signer;
use crate::handlers;
use crate::handlers::mcp;
use crate::platform::clock::Moment;
use crate::platform::random;
use crate::protocol::envelope::Request;
use crate::protocol::error::Error;
use crate::protocol::params::{CAPABILITIES_KEY, Params, REVISION_KEY};
use crate::protocol::revision::Revision;
use crate::protocol::subscriptions::{ACKNOWLEDGED, ID_KEY, LISTS};
use crate::protocol::{introduction, sign};

/// A request for the child. Its params are built anew, and hold no credentials of the caller's.
pub struct Order {
    pub method: String,
    pub params: Value,
    pub form: Form,
}

/// How the child's messages are turned back into what the caller expects.
pub struct Form {
    pub purpose: Purpose,
    pub progress_token: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Direct,
    Mcp,
    Handshake(Revision),
    /// The stream on which a client with a handshake hears of changes.
    Changes,
}

/// Whether `skillgate.bridge.public_metadata` lets this MCP method go unsigned.
pub fn is_metadata(method: &str) -> bool {
    matches!(
        method,
        "initialize" | "notifications/initialized" | "ping" | "server/discover" | "tools/list"
    )
}

impl Order {
    pub fn direct(request: &Request<'_>) -> Result<Self, Refusal> {
        if handlers::find(&request.method).is_none() {
            return Err(Refusal::no_such_method(StatusCode::OK, &request.method));
        }
        Ok(Self::new(&request.method, Params::parse(request.params)?, Purpose::Direct))
    }

    pub fn mcp(request: &Request<'_>, headers: &HeaderMap) -> Result<Self, Refusal> {
        mirror::check(request, headers)?;
        let (revision, method) = (mirror::revision(headers)?, &*request.method);
        let params = Params::parse(request.params)?;
        if revision.is_stateless() && params.revision.is_none() {
            return Err(Error::invalid_params(REVISION_KEY, "is required in `_meta`").into());
        }
        if !is_offered(method, revision) {
            // Before the stateless revision, a 404 tells a client that its session is over.
            let status =
                if revision.is_stateless() { StatusCode::NOT_FOUND } else { StatusCode::OK };
            return Err(Refusal::no_such_method(status, method));
        }
        let order = if method == "initialize" {
            let wanted = params.fields.get("protocolVersion").and_then(Value::as_str);
            let purpose = Purpose::Handshake(Revision::negotiate(wanted));
            Self::new("server/discover", params, purpose)
        } else {
            Self::new(method, params, Purpose::Mcp)
        };
        Ok(order.in_revision(revision))
    }

    pub fn changes() -> Self {
        let lists: Value = LISTS.iter().map(|(_, key, _)| (*key, true)).collect();
        let form = Form { purpose: Purpose::Changes, progress_token: None };
        let params = json!({"notifications": lists});
        Self { method: "subscriptions/listen".to_owned(), params, form }
    }

    /// Makes it a request of the client that `signer` signs for.
    pub fn sign(&mut self, signer: &Signer) {
        sign::params(&mut self.params, signer.sign(random::hex, Moment::now()));
    }

    fn new(method: &str, params: Params, purpose: Purpose) -> Self {
        let Params { mut fields, session_id, progress_token, .. } = params;
        fields.extend(session_id.map(|id| ("session_id".to_owned(), json!(id))));
        Self {
            method: method.to_owned(),
            params: fields.into(),
            form: Form { purpose, progress_token },
        }
    }

    fn in_revision(mut self, revision: Revision) -> Self {
        self.params["_meta"] = json!({REVISION_KEY: revision.name(), CAPABILITIES_KEY: {}});
        self
    }
}

impl Form {
    /// `message` as the caller with the request `id` should get it, if it should.
    pub fn restore(&self, message: Message, id: Option<&RawValue>) -> Option<Message> {
        let rename = |value: &mut Value| {
            if let Some(ours) = value.get_mut("_meta").and_then(|meta| meta.get_mut(ID_KEY)) {
                *ours = json!(id);
            }
        };
        match (self.purpose, message) {
            (Purpose::Changes, Message::Notification { method, .. }) if method != ACKNOWLEDGED => {
                Some(Message::Notification { method, params: json!({}) })
            }
            (Purpose::Changes, _) => None,
            (Purpose::Handshake(revision), Message::Result(discovery)) => {
                Some(Message::Result(handshake(revision, &discovery)))
            }
            (_, Message::Notification { method, mut params }) => {
                if let Some(ours) = params.get_mut("progressToken") {
                    *ours = self.progress_token.clone()?;
                }
                rename(&mut params);
                Some(Message::Notification { method, params })
            }
            (_, Message::Result(mut result)) => {
                rename(&mut result);
                Some(Message::Result(result))
            }
            (_, error @ Message::Error(_)) => Some(error),
        }
    }
}

/// The allowlist of `/mcp`. `resources/subscribe` isn't on it, since the child would remember it.
fn is_offered(method: &str, revision: Revision) -> bool {
    match method {
        "initialize" | "ping" => !revision.is_stateless(),
        "server/discover" | "subscriptions/listen" | "tools/list" | "tools/call" => true,
        _ => mcp::find(method).is_some(),
    }
}

fn handshake(revision: Revision, discovery: &Value) -> Value {
    let instructions = discovery["instructions"].as_str().unwrap_or_default();
    let mut result = introduction::handshake(revision, instructions);
    result["capabilities"]["resources"]["subscribe"] = false.into();
    result
}

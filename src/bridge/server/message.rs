//! The JSON-RPC messages that the child writes.

use serde::Deserialize;
use serde_json::Value;

use crate::server::error::Error;
use crate::server::subscriptions::ID_KEY;

/// A message about one call, without the call's id.
pub enum ChildMessage {
    Notification { method: String, params: Value },
    Result(Value),
    Error(Error),
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<u64>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    result: Option<Value>,
    error: Option<Error>,
}

impl ChildMessage {
    /// The message on `line`, and the id of the call that it belongs to.
    pub fn parse(line: &[u8]) -> Option<(u64, Self)> {
        let Envelope { id, method, params, result, error } = serde_json::from_slice(line).ok()?;
        match (method, result, error) {
            (Some(method), _, _) => {
                // The relay uses a call's id as its progress token and its subscription id.
                let id = params["progressToken"].as_u64().or(params["_meta"][ID_KEY].as_u64())?;
                Some((id, Self::Notification { method, params }))
            }
            (None, Some(result), _) => Some((id?, Self::Result(result))),
            (None, None, Some(error)) => Some((id?, Self::Error(error))),
            (None, None, None) => None,
        }
    }

    /// Whether this is the response that ends its call.
    pub fn is_last(&self) -> bool {
        !matches!(self, Self::Notification { .. })
    }
}

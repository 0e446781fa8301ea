//! Adding a token to requests, while leaving the rest of them as it is.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::envelope::{self, Line, Message};
use super::params::{OWN_KEYS, read_json};
use crate::gates::token::Signed;

/// `line` with a fresh token in each of its requests, or `None` if it holds none.
pub fn line(line: &[u8], token: &dyn Fn() -> Signed) -> Option<String> {
    match envelope::line(line).ok()? {
        Line::Single(text) => request(text, token),
        Line::Batch(messages) => {
            let signed = |message: &&RawValue| {
                request(message.get(), token).unwrap_or_else(|| message.get().to_owned())
            };
            Some(format!("[{}]", messages.iter().map(signed).collect::<Vec<_>>().join(",")))
        }
    }
}

/// Makes `token` the only credentials in `params`, which must be an object or null.
pub fn params(params: &mut Value, token: Signed) {
    let values = [token.authorization.into(), token.timestamp_ms.into()];
    for ((plain, prefixed), value) in OWN_KEYS.into_iter().zip(values) {
        if let Some(meta) = params.get_mut("_meta").and_then(Value::as_object_mut) {
            meta.shift_remove(prefixed);
        }
        params[plain] = value;
    }
}

fn request(text: &str, token: &dyn Fn() -> Signed) -> Option<String> {
    let Ok(Message::Request(request)) = envelope::message(text) else { return None };
    let mut signed = match request.params.map(read_json) {
        None => Value::Null,
        Some(Ok(object @ Value::Object(_))) => object,
        Some(_) => return None,
    };
    params(&mut signed, token());
    let request =
        SignedRequest { jsonrpc: "2.0", id: request.id, method: &request.method, params: signed };
    serde_json::to_string(&request).ok()
}

#[derive(Serialize)]
struct SignedRequest<'a> {
    jsonrpc: &'static str,
    id: &'a RawValue,
    method: &'a str,
    params: Value,
}

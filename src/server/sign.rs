//! Adding a token to requests, while leaving the rest of them as it is.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::envelope::{self, Line, Message};
use super::framing::{Frame, Framer};
use super::params::{OWN_KEYS, read_json};
use crate::gates::token::Signed;

/// As long as `skillgate.limits.line_bytes` can make a line.
const MAX_LINE_BYTES: usize = 64 << 20;

/// Copies each line of `input` to `output`, with a fresh token in each request.
pub fn stream(
    mut input: impl Read,
    mut output: impl Write,
    token: &dyn Fn() -> Signed,
) -> io::Result<()> {
    let mut framer = Framer::default();
    loop {
        let has_ended = framer.fill(|buffer| input.read(buffer))? == 0;
        if has_ended {
            framer.finish();
        }
        while let Some(frame) = framer.next_frame(MAX_LINE_BYTES) {
            let Frame::Line(line) = frame else {
                return Err(io::Error::other("a line has more than 64 MiB"));
            };
            // What isn't a request passes unchanged, and the server says what is wrong with it.
            match self::line(line, token) {
                Some(signed) => output.write_all(signed.as_bytes())?,
                None => output.write_all(line)?,
            }
            output.write_all(b"\n")?;
        }
        if has_ended {
            return Ok(());
        }
    }
}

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

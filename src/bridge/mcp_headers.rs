//! The headers in which MCP repeats parts of a request, for proxies that don't read bodies.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::HeaderMap;
use serde_json::Value;

use super::http::header;
use crate::handlers::mcp::Revision;
use crate::server::envelope::Request;
use crate::server::error::Error;
use crate::server::params::{REVISION_KEY, read_json};

pub const REVISION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
const HEADER_MISMATCH: i32 = -32020;
/// A value that a header can't hold as it is goes between these, in Base64.
const ENCODED_START: &str = "=?base64?";
const ENCODED_END: &str = "?=";

/// The headers to send with `request`, and their encoded values.
pub fn for_request(request: &Request<'_>) -> impl Iterator<Item = (&'static str, String)> {
    expected_values(request).map(|(name, value)| (name, encode(value)))
}

/// The revision that the headers name. Those from before the header was defined name none.
pub fn revision(headers: &HeaderMap) -> Result<Revision, Error> {
    let Some(name) = headers.get(REVISION) else { return Ok(Revision::March2025) };
    let name = String::from_utf8_lossy(name.as_bytes());
    Revision::parse(&name).ok_or_else(|| Error::unsupported_revision(&name))
}

/// Checks that the headers agree with the body. With a handshake, method and name are optional.
pub fn check(request: &Request<'_>, headers: &HeaderMap) -> Result<(), Error> {
    let is_stateless = revision(headers).is_ok_and(Revision::is_stateless);
    for (name, value) in expected_values(request) {
        let is_optional = name != REVISION && !is_stateless;
        let agrees = match headers.get_all(name).iter().count() {
            0 => is_optional,
            1 if name == NAME => header(headers, name).and_then(decode) == Some(value),
            1 => header(headers, name) == Some(&value),
            _ => false,
        };
        if !agrees {
            let hint = format!("Send the header `{name}` once, with the value that the body has.");
            let kind = "header_mismatch";
            return Err(Error::of_protocol(HEADER_MISMATCH, "Header mismatch", kind, &hint));
        }
    }
    Ok(())
}

/// Each header that applies to `request`, and the value that the body gives it.
fn expected_values(request: &Request<'_>) -> impl Iterator<Item = (&'static str, String)> + use<> {
    // Parsed as the server will, so that a key written twice can't show a proxy another value.
    let params = request.params.and_then(|raw| read_json(raw).ok());
    let params: Value = params.unwrap_or_default();
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let name = match &*request.method {
        "tools/call" | "prompts/get" => text(&params["name"]),
        "resources/read" => text(&params["uri"]),
        _ => None,
    };
    let revision = text(&params["_meta"][REVISION_KEY]);
    [(REVISION, revision), (METHOD, Some(request.method.to_string())), (NAME, name)]
        .into_iter()
        .filter_map(|(header, value)| Some((header, value?)))
}

fn encode(value: String) -> String {
    let is_visible = value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_visible && value.trim() == value && !value.starts_with(ENCODED_START) {
        return value;
    }
    [ENCODED_START, &BASE64_STANDARD.encode(value), ENCODED_END].concat()
}

fn decode(value: &str) -> Option<String> {
    match value.strip_prefix(ENCODED_START).and_then(|rest| rest.strip_suffix(ENCODED_END)) {
        Some(digits) => String::from_utf8(BASE64_STANDARD.decode(digits).ok()?).ok(),
        None => Some(value.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_crosses_a_header_as_text() {
        for (value, sent) in [
            ("skill://mail/SKILL.md", "skill://mail/SKILL.md"),
            ("a\r\nb: c", "=?base64?YQ0KYjogYw==?="),
            (" é", "=?base64?IMOp?="),
            ("=?base64?YQ==?=", "=?base64?PT9iYXNlNjQ/WVE9PT89?="),
        ] {
            assert_eq!(encode(value.to_owned()), sent);
            assert_eq!(decode(sent).as_deref(), Some(value));
        }
    }
}

//! The `Mcp-Session-Id` of a client with a handshake: random digits, and the name of its host.
//!
//! The digits keep callers' request ids apart. The name rides along so that the bridge needn't
//! store a session. Like the `clientInfo` that it comes from, it proves nothing.

use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hyper::HeaderMap;

use super::http::header;
use crate::platform::random;
use crate::server::envelope::Request;
use crate::server::params::{self, Params};

pub const HEADER: &str = "mcp-session-id";

/// A new id for the session that the request `initialize` starts.
pub fn new(initialize: &Request<'_>) -> String {
    let digits = random::hex(16);
    match Params::parse(initialize.params) {
        Ok(Params { host_name: Some(name), .. }) => {
            format!("{digits}.{}", BASE64_URL_SAFE_NO_PAD.encode(&*name))
        }
        _ => digits,
    }
}

/// The host's name in the session id that a request carries.
pub fn host_name(headers: &HeaderMap) -> Option<Rc<str>> {
    let (_, encoded) = header(headers, HEADER)?.split_once('.')?;
    let name = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?;
    params::bounded_host_name(str::from_utf8(&name).ok()?)
}

//! Checking `Origin` and `Host`, so that only listed web pages can call from a browser.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{self as names, HeaderValue};
use hyper::http::uri::Authority;

use super::refusal::Refusal;
use crate::bridge::http::header;
use crate::settings::policy::Client;

const EXPOSED_HEADERS: &str = "x-mcp-signature, mcp-session-id, retry-after";
const ALLOWED_HEADERS: &str = "content-type, authorization, mcp-timestamp-ms, mcp-protocol-version, \
    mcp-method, mcp-name, mcp-session-id, x-mcp-kernel, x-mcp-timestamp, x-mcp-nonce, \
    x-mcp-signature";

/// Refuses a `Host` that isn't loopback, which stops DNS rebinding: a page whose name was made to
/// resolve to loopback still sends that name. `own_name` is the one that the bridge listens on.
pub fn require_local_host(headers: &HeaderMap, own_name: &str) -> Result<(), Refusal> {
    let host = header(headers, names::HOST.as_str());
    if host.is_some_and(|host| is_local(host, own_name)) {
        Ok(())
    } else {
        Err(Refusal::foreign_origin())
    }
}

/// Refuses a request with an `Origin` that none of `clients` lists.
pub fn require_listed<'a>(
    headers: &HeaderMap,
    clients: impl IntoIterator<Item = &'a Client>,
) -> Result<(), Refusal> {
    let Some(origin) = headers.get(names::ORIGIN) else { return Ok(()) };
    let mut listed = clients.into_iter().flat_map(|client| &client.cors_origins);
    if listed.any(|listed| listed == origin) { Ok(()) } else { Err(Refusal::foreign_origin()) }
}

/// Lets the page at `origin` send our headers and read the response.
pub fn add_cors_headers(origin: HeaderValue, response: &mut HeaderMap) {
    response.insert(names::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    for (name, value) in [
        (names::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (names::ACCESS_CONTROL_ALLOW_HEADERS, ALLOWED_HEADERS),
        (names::ACCESS_CONTROL_EXPOSE_HEADERS, EXPOSED_HEADERS),
        (names::VARY, "origin"),
    ] {
        response.insert(name, HeaderValue::from_static(value));
    }
}

fn is_local(host: &str, own_name: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.eq_ignore_ascii_case(own_name)
        || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_are_local() {
        for host in
            ["localhost", "LOCALHOST:9000", "127.0.0.1:9000", "[::1]:9000", "Build-Box:9000"]
        {
            assert!(is_local(host, "build-box"), "{host}");
        }
        for host in ["", "example.com", "localhost.example.com", "127.0.0.1.example.com:9000"] {
            assert!(!is_local(host, "build-box"), "{host}");
        }
    }
}

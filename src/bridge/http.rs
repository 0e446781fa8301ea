//! The paths, content types and size limit that both ends agree on.

pub const MAX_BODY_BYTES: usize = 1 << 20;
pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";
pub const MCP_PATH: &str = "/mcp";
pub const RPC_PATH: &str = "/rpc";
pub const HEALTH_PATH: &str = "/healthz";

/// The value of a header, unless it is absent or not visible ASCII.
pub fn header<'a>(headers: &'a hyper::HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

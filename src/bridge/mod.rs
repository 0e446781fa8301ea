//! The two ends of the signed HTTP bridge. Of handlers they know only the names.
//!
//! ```text
//! IDE ─stdio→ connect ─signed HTTP→ front ─stdio→ skillgate serve --remote
//! ```
//!
//! Each end runs on one thread, so state is shared with `Rc`, and no borrow spans an `await`.

mod backoff;
pub mod connect;
pub mod front;
mod mirror;
mod signature;

use std::io;

const MAX_BODY_BYTES: usize = 1 << 20;
const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";
const MCP_PATH: &str = "/mcp";
const RPC_PATH: &str = "/rpc";

/// Runs `work`, and the tasks that it spawns, on this thread.
pub fn block_on<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, work)
}

/// The value of a header, unless it is absent or not visible ASCII.
fn header<'a>(headers: &'a hyper::HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

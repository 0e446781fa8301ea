//! `skillgate bridge` and `skillgate connect`, on loopback.

mod connect;
mod http;
mod identity;
mod mcp;
mod refusals;
mod supervision;
mod support;

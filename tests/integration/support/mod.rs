//! What the tests share.

mod commands;
mod sandbox;
mod server;

pub use sandbox::{CLIENT_ID, KEY, Output, Sandbox};
pub use server::{
    Server, check_schema, column, eventually, fresh_token, now_ms, request, stateless, token,
};

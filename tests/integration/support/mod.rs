//! What the tests share.

mod commands;
mod sandbox;

pub use sandbox::{CLIENT_ID, KEY, Output, Sandbox};

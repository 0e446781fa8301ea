//! What the tests share.

mod sandbox;

pub use sandbox::{CLIENT_ID, KEY, Output, Sandbox};

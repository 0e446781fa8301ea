//! `skillgate connect`: a stdio server for an IDE, whose answers come from a bridge.
//!
//! Each request is one HTTP request, sent once. After a failure nobody can know whether a spawn
//! was started, so it is for the IDE to ask again.

mod client;
mod replies;
mod session;

pub use self::client::{BridgeClient, BridgeUrl};
pub use self::session::serve;

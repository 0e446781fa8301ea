//! The stdio server: its loop, JSON-RPC and the three dialects, and the one path of a call.
//!
//! `event_loop` reads lines and gives them to the `session`, which parses each and passes the call
//! to the `service`. That runs the gates and the handler, and writes the audit log.

mod dispatch;
mod elicitation;
pub mod encode;
pub mod envelope;
pub mod error;
mod event_loop;
pub mod framing;
mod inbox;
pub mod introduction;
pub mod params;
pub mod probe;
pub mod revision;
pub mod service;
mod session;
pub mod sign;
pub mod subscriptions;

pub use self::encode::ReplyTo;
pub use self::event_loop::{EventHandler, StopReason, run_until_idle, serve};
pub use self::framing::OutputBuffer;
pub use self::session::Session;

//! The audit log: one chain of events per project, shared by every process that serves it.
//! Knows nothing of handlers.

mod append;
mod chain;
mod event;
pub mod files;
pub mod read;
pub mod stats;
pub mod verify;

pub use append::{Log, Retention};
pub use event::{Attribution, Event, client_digest};

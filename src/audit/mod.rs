//! The audit log: one chain of events per project, shared by every process that serves it.
//! Knows nothing of handlers.

mod append;
mod chain;
mod event;
pub mod export;
pub mod files;
pub mod read;
mod refusals;
pub mod report;
pub mod stats;
pub mod verify;

pub use append::{Log, Retention};
pub use event::{Attribution, Event, TraceParent, client_digest};
pub use refusals::RefusalCounter;
pub use report::ClientNames;

//! The event loop over the standard streams, signals and the pipes of children. It knows nothing
//! of what a message means.

mod event_loop;
pub mod framing;
mod output;

pub use self::event_loop::{EventHandler, StopReason, run_until_idle, serve};
pub use self::output::OutputBuffer;

//! Every call that depends on the operating system. Knows nothing of the rest of the crate.
//!
//! The files here are the same on every system, and `unix/` holds the rest. Another system gets a
//! folder beside it with the same modules and public items. None of those takes or returns a
//! descriptor, a process id or another type that only one system has.

pub mod clock;
pub mod env;
pub mod fs;
pub mod random;
pub mod stamp;
#[cfg(unix)]
mod unix;

pub use self::os::{machine, poll, process, signals, stdio, watch};
#[cfg(unix)]
use self::unix as os;

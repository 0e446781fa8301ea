//! Every call that depends on the operating system. Knows nothing of the rest of the crate.
//!
//! The files here are the same on every system. `unix/` and `windows/` hold the rest, with the same
//! modules and public items. None of those takes or returns a descriptor, a process id or another
//! type that only one system has.

pub mod clock;
pub mod env;
pub mod fs;
pub mod path;
pub mod poll;
pub mod program;
pub mod random;
pub mod stamp;
#[cfg(unix)]
mod unix;
pub mod watch;
#[cfg(windows)]
mod windows;

pub use self::os::{machine, process, shell, signals, stdio};
#[cfg(unix)]
use self::unix as os;
#[cfg(windows)]
use self::windows as os;

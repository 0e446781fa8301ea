//! Every call that depends on the operating system. Knows nothing of the rest of the crate.

#![allow(unsafe_code)]

pub mod clock;
pub mod env;
pub mod fs;
mod orphans;
pub mod poll;
pub mod process;
pub mod random;
pub mod signals;
pub mod stamp;
pub mod stdio;
pub mod watch;

//! The platform layer for Linux and macOS.

#![allow(unsafe_code)]

pub mod clock;
pub mod fs;
pub mod machine;
mod orphans;
pub mod poll;
pub mod process;
mod reaper;
pub mod signals;
pub mod stdio;
pub mod watch;

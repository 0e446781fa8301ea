//! The platform layer for Linux and macOS.

#![allow(unsafe_code)]
// Each signature is the one that every system has.
#![allow(clippy::unnecessary_wraps)]

pub mod fs;
#[cfg(target_os = "linux")]
pub mod inotify;
pub mod machine;
mod orphans;
pub mod path;
pub mod poll;
pub mod process;
mod reaper;
pub mod shell;
pub mod signals;
pub mod stdio;
mod watchdog;

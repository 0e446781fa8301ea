//! The platform layer for Windows.

#![allow(unsafe_code)]
// Each signature is the one that every system has.
#![allow(clippy::unnecessary_wraps, clippy::unused_self)]

mod access;
pub mod fs;
pub mod machine;
pub mod path;
mod pipe;
pub mod poll;
pub mod process;
pub mod shell;
pub mod signals;
pub mod stdio;
mod win32;

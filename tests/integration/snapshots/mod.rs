//! Snapshots of the public interface, so that a change to it shows as a diff.
//!
//! To accept a change, run `INSTA_UPDATE=always cargo test snapshots` and read the diff of
//! `expected/`. There, `-->` is a request, `<--` a message from the server, and `audit` an event
//! that the request added to the audit log.

mod commands;
mod errors;
mod format;
mod handlers;
mod mcp;
mod project;
mod recorder;
mod spawns;

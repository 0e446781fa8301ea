//! `output: acp`: version 1 of the Agent Client Protocol, which is JSON-RPC with one message on
//! each line. skillgate is the client. A run is one turn of one conversation.

mod client;
mod messages;
mod permission;
#[cfg(test)]
mod properties;
mod setup;
mod turn;
mod usage;
mod wire;

pub use self::client::Acp;

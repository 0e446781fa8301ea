//! Request lines, and the tokens that sign them.

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::launcher::Identity;
use crate::project::{CLIENT_ID, CLIENT_KEY};

pub const INITIALIZED: &[u8] = b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n";

pub struct Request {
    pub id: u64,
    /// With its line end.
    pub line: Vec<u8>,
}

impl Request {
    pub fn new(id: u64, method: &str, params: &Value) -> Self {
        let line = format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n"
        );
        Self { id, line: line.into_bytes() }
    }

    pub fn initialize(id: u64) -> Self {
        let client = json!({"name": "bench", "version": "0"});
        Self::new(
            id,
            "initialize",
            &json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        )
    }

    pub fn tool_call(id: u64, tool: &str, arguments: &Value, identity: Identity) -> Self {
        match identity {
            Identity::Token => Self::signed_tool_call(id, tool, arguments, CLIENT_ID),
            Identity::Launch => {
                Self::new(id, "tools/call", &json!({"name": tool, "arguments": arguments}))
            }
        }
    }

    pub fn signed_tool_call(id: u64, tool: &str, arguments: &Value, client_id: &str) -> Self {
        let meta = credentials(client_id, id);
        Self::new(id, "tools/call", &json!({"name": tool, "arguments": arguments, "_meta": meta}))
    }
}

/// The HMAC-SHA256 of `message` with the client's key, in hex.
pub fn hmac_hex(message: &[u8]) -> String {
    let mut mac =
        Hmac::<Sha256>::new_from_slice(CLIENT_KEY).expect("HMAC takes a key of any length");
    mac.update(message);
    hex::encode(mac.finalize().into_bytes())
}

fn credentials(client_id: &str, nonce: u64) -> Value {
    let timestamp = Timestamp::now().as_millisecond();
    let mac = &hmac_hex(format!("{client_id}{nonce:016x}{timestamp}").as_bytes())[..32];
    json!({"skillgate/authorization": format!("v1.{client_id}.{nonce:016x}.{mac}"), "skillgate/timestamp_ms": timestamp})
}

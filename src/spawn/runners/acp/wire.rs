//! The JSON-RPC messages on an agent's pipes, without their meaning.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::spawn::runners::protocol::Conversation;

pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;

/// The fields of one message, as far as its line is JSON. A request that is cut off or broken can
/// then still be answered.
#[derive(Default)]
pub struct Message<'a> {
    pub id: Option<&'a RawValue>,
    pub method: Option<String>,
    pub params: Option<&'a RawValue>,
    pub result: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
    pub is_whole: bool,
}

impl<'a> Message<'a> {
    /// `None` if the line is no attempt at a message. Some agents print notices between them.
    pub fn read(line: &'a str) -> Option<Self> {
        if !line.trim_ascii_start().starts_with('{') {
            return None;
        }
        let mut message = Self::default();
        let outcome = serde_json::Deserializer::from_str(line).deserialize_map(&mut message);
        message.is_whole = outcome.is_ok();
        Some(message)
    }
}

impl<'de> Visitor<'de> for &mut Message<'de> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "id" => self.id = Some(fields.next_value()?),
                "method" => self.method = fields.next_value()?,
                "params" => self.params = fields.next_value()?,
                "result" => self.result = Some(fields.next_value()?),
                "error" => self.error = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(json?.get()).ok()
}

pub fn send_request(id: u32, method: &str, params: &Value, conversation: &mut Conversation) {
    let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    conversation.send(format!("{request}\n").as_bytes());
}

pub fn send_notification(method: &str, params: &Value, conversation: &mut Conversation) {
    let notification = json!({"jsonrpc": "2.0", "method": method, "params": params});
    conversation.send(format!("{notification}\n").as_bytes());
}

/// The line that answers a request. It repeats the id exactly as the agent wrote it.
pub fn response(id: &RawValue, outcome: Result<Value, (i64, &str)>) -> String {
    let (field, value) = match outcome {
        Ok(result) => ("result", result),
        Err((code, message)) => ("error", json!({"code": code, "message": message})),
    };
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"{field}\":{value}}}\n")
}

//! The JSON-RPC messages on an agent's pipes, and the parts of them that skillgate reads. It ignores
//! all other fields.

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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialized {
    pub protocol_version: u32,
    pub agent_capabilities: Option<Capabilities>,
    pub auth_methods: Option<Vec<AuthMethod>>,
    pub agent_info: Option<AgentInfo>,
}

#[derive(Deserialize)]
pub struct AgentInfo {
    pub name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    pub load_session: Option<bool>,
    pub session_capabilities: Option<SessionCapabilities>,
}

#[derive(Deserialize)]
pub struct SessionCapabilities {
    pub resume: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct AuthMethod {
    pub name: String,
    pub description: Option<String>,
}

/// The result of `session/new`, `session/resume` and `session/load`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionOpened {
    pub session_id: Option<String>,
    pub config_options: Option<Vec<ConfigOption>>,
    /// Present if the agent has the older method `session/set_mode`.
    pub modes: Option<IgnoredAny>,
    /// Present if the agent has the older method `session/set_model`.
    pub models: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigOption {
    pub id: String,
    pub current_value: Option<serde_json::Value>,
    pub category: Option<String>,
}

/// The result of `session/prompt`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnEnded<'a> {
    pub stop_reason: String,
    /// A [`TokenCounts`]. That is still a draft of the protocol, so its shape may differ.
    #[serde(borrow)]
    pub usage: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct TokenCounts {
    #[serde(rename = "inputTokens")]
    pub input: u64,
    #[serde(rename = "outputTokens")]
    pub output: u64,
    #[serde(rename = "totalTokens")]
    pub total: Option<u64>,
    #[serde(rename = "thoughtTokens")]
    pub thoughts: Option<u64>,
    #[serde(rename = "cachedReadTokens")]
    pub cache_reads: Option<u64>,
    #[serde(rename = "cachedWriteTokens")]
    pub cache_writes: Option<u64>,
}

#[derive(Default, Deserialize)]
pub struct RpcError<'a> {
    pub code: i64,
    pub message: String,
    #[serde(borrow)]
    pub data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionUpdate<'a> {
    pub session_id: String,
    #[serde(borrow)]
    pub update: &'a RawValue,
}

/// The field of an update that says which other fields it has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateKind {
    pub session_update: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageChunk {
    pub content: Content,
    pub message_id: Option<String>,
}

#[derive(Deserialize)]
pub struct Content {
    pub text: Option<String>,
    pub uri: Option<String>,
}

#[derive(Deserialize)]
pub struct UsageUpdate {
    /// The tokens that the model's context now holds.
    pub used: Option<u64>,
    /// The cost of the whole conversation.
    pub cost: Option<Amount>,
}

#[derive(Deserialize)]
pub struct Amount {
    pub amount: f64,
    pub currency: String,
}

/// News of a tool call. What it leaves out is as it was before.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCallUpdate {
    pub tool_call_id: String,
    pub title: Option<String>,
    pub kind: Option<String>,
    pub status: Option<String>,
    pub locations: Option<Vec<Location>>,
    pub raw_input: Option<Box<RawValue>>,
    pub content: Option<Vec<ToolContent>>,
}

#[derive(Deserialize)]
pub struct Location {
    pub path: String,
}

#[derive(Deserialize)]
pub struct ToolContent {
    /// The file that a diff changes.
    pub path: Option<String>,
    pub content: Option<Box<Content>>,
    /// Every entry has one. Requiring it keeps a line of empty objects from filling memory.
    #[serde(rename = "type")]
    _kind: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: ToolCallUpdate,
    pub options: Vec<PermissionOption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    pub kind: String,
}

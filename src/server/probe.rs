//! The client's side of one short session: a handshake and some tool calls. `skillgate init` uses
//! it to try the server.

use serde_json::{Value, json};

/// What the server answered to one tool call.
pub struct ToolReply {
    /// The structured result. It is null if there is none.
    pub structured: Value,
    /// The text of the result, or the message of the error.
    pub text: String,
}

/// The lines that open a session as `client_name` and call each of `tools` with `arguments`.
pub fn requests(client_name: &str, tools: &[&str], arguments: &Value) -> String {
    let client = json!({"name": client_name, "version": crate::VERSION});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let mut messages = vec![
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
    ];
    for tool in tools {
        let params = json!({"name": tool, "arguments": arguments});
        messages
            .push(json!({"jsonrpc": "2.0", "id": tool, "method": "tools/call", "params": params}));
    }
    messages.iter().map(|message| message.to_string() + "\n").collect()
}

/// The reply to the call of `tool`, among all that the server wrote in answer to [`requests`].
pub fn find_reply(output: &[u8], tool: &str) -> Option<ToolReply> {
    let mut replies = serde_json::Deserializer::from_slice(output).into_iter::<Value>().flatten();
    let reply = replies.find(|reply| reply["id"] == tool)?;
    let text = reply.pointer("/result/content/0/text").or(reply.pointer("/error/message"));
    Some(ToolReply {
        structured: reply["result"]["structuredContent"].clone(),
        text: text.and_then(Value::as_str).unwrap_or_default().to_owned(),
    })
}

//! How each agent program writes down one call of its model.

use serde_json::Value;

use super::json_document;
use super::usage::{ModelCall, ModelUse, Tokens};

/// Null for what isn't JSON, such as a line that the program is still writing.
pub fn parse_line(line: &[u8]) -> Value {
    json_document::parse(line).unwrap_or_default()
}

/// A line of Claude Code's transcript, or an event of its stream.
pub fn claude(line: &Value) -> Option<ModelCall> {
    let message = &line["message"];
    if line["type"] != "assistant" || !message["usage"].is_object() {
        return None;
    }
    let uses = claude_uses(text(&message["model"]), &message["usage"]);
    Some(ModelCall { id: text(&message["id"]).to_owned(), uses })
}

/// What the `usage` of one of Claude's messages stands for.
pub fn claude_uses(model: &str, usage: &Value) -> Vec<ModelUse> {
    let speed = if usage["speed"] == "fast" { "-fast" } else { "" };
    let mut uses = vec![ModelUse::new(&format!("{model}{speed}"), claude_tokens(usage))];
    for step in usage["iterations"].as_array().into_iter().flatten() {
        // The counts at the top leave these out.
        if step["type"] == "advisor_message" || step["type"] == "compaction" {
            uses.push(ModelUse::new(step["model"].as_str().unwrap_or(model), claude_tokens(step)));
        }
    }
    uses
}

fn claude_tokens(usage: &Value) -> Tokens {
    let hour_cache_writes = count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]);
    let all_writes = count(&usage["cache_creation_input_tokens"]);
    Tokens {
        input: count(&usage["input_tokens"]),
        cached_input: count(&usage["cache_read_input_tokens"]),
        cache_writes: all_writes.saturating_sub(hour_cache_writes),
        hour_cache_writes,
        output: count(&usage["output_tokens"]),
    }
}

/// A line of Codex's transcript.
pub fn codex(line: &Value) -> Option<ModelCall> {
    if line["type"] != "token_usage_record" {
        return None;
    }
    let payload = &line["payload"];
    let (thread, total) = (text(&payload["thread_id"]), &payload["thread_token_usage"]);
    let (id, usage) = match &payload["usage"] {
        // Without the call's own counts, the thread's latest total stands for all its calls.
        Value::Null => (thread.to_owned(), total),
        // A provider may give its responses no id, or the same one.
        usage => (format!("{thread} {} {total}", text(&payload["response_id"])), usage),
    };
    let uses = vec![ModelUse::new(text(&payload["model"]), codex_tokens(usage))];
    Some(ModelCall { id, uses })
}

/// Codex counts reads of the cache and writes to it as parts of the input.
pub fn codex_tokens(usage: &Value) -> Tokens {
    let mut tokens = Tokens::with_cached_part(
        count(&usage["input_tokens"]),
        count(&usage["cached_input_tokens"]),
        count(&usage["output_tokens"]),
    );
    tokens.cache_writes = count(&usage["cache_write_input_tokens"]).min(tokens.input);
    tokens.input -= tokens.cache_writes;
    tokens
}

/// A line of Gemini CLI's transcript.
pub fn gemini(line: &Value) -> Option<ModelCall> {
    let counts = &line["tokens"];
    if !counts.is_object() {
        return None;
    }
    let sum = |one, other| count(&counts[one]).saturating_add(count(&counts[other]));
    let (input, output) = (sum("input", "tool"), sum("output", "thoughts"));
    let tokens = Tokens::with_cached_part(input, count(&counts["cached"]), output);
    let uses = vec![ModelUse::new(text(&line["model"]), tokens)];
    Some(ModelCall { id: text(&line["id"]).to_owned(), uses })
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

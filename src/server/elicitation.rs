//! Putting a question to the client's user, and reading the answer.
//!
//! After a handshake, the server sends a request of its own. In the stateless revision, it answers
//! the call with the question, and the client repeats the call with the answer.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::envelope;
use crate::spawn::hooks::Answer;

/// The name of the question among a result's `inputRequests`, and of the one field of its form.
const NAME: &str = "start";

#[derive(Deserialize)]
struct FormResult {
    action: String,
    content: Form,
}

#[derive(Deserialize)]
struct Form {
    start: bool,
}

/// Whether a client with these `capabilities` can show a form. One that names no mode can.
pub fn is_offered(capabilities: &Value) -> bool {
    let modes = capabilities["elicitation"].as_object();
    modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

/// The server's own request.
pub fn request(id: &str, text: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": form(text)})
}

/// The question's id and the answer, from a client's response to [`request`].
pub fn answer_in_response(message: &str) -> Option<(String, Answer)> {
    let message: &RawValue = serde_json::from_str(message).ok()?;
    let id = envelope::string(envelope::member(message, "id")?)?.into_owned();
    let answer = match envelope::member(message, "result") {
        Some(result) => answer(serde_json::from_str(result.get()).ok()),
        None => Answer::NobodyToAsk,
    };
    Some((id, answer))
}

/// The result of a stateless call that needs an answer.
pub fn input_required(id: &str, text: &str) -> Value {
    json!({
        "resultType": "input_required",
        "inputRequests": {NAME: {"method": "elicitation/create", "params": form(text)}},
        "requestState": id,
    })
}

/// The question's id and the answer, from the `params` of the call that follows [`input_required`].
pub fn answer_in_call(params: &Map<String, Value>) -> Option<(String, Answer)> {
    let id = params.get("requestState")?.as_str()?.to_owned();
    let result = params.get("inputResponses").map(|responses| &responses[NAME]);
    Some((id, answer(result.and_then(|result| FormResult::deserialize(result).ok()))))
}

/// The form has a field to fill in, since some hosts accept an empty one without asking anybody.
fn form(text: &str) -> Value {
    json!({
        "message": text,
        "requestedSchema": {
            "type": "object",
            "properties": {NAME: {"type": "boolean", "title": "Start the agent"}},
            "required": [NAME],
        },
    })
}

fn answer(result: Option<FormResult>) -> Answer {
    match result {
        Some(result) if result.action == "accept" && result.content.start => Answer::Yes,
        _ => Answer::No,
    }
}

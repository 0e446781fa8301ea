//! What holds for any sequence of messages, whole or broken, however it is cut into pieces.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Acp;
use crate::spawn::request::Access;
use crate::spawn::runners::{Conversation, Protocol, Report, RunOptions};

const OPENING: &str = r#"{"id":1,"result":{"protocolVersion":1}}
{"id":2,"result":{"sessionId":"s"}}
"#;

fn tool_call() -> impl Strategy<Value = Value> {
    let kind = select(&["read", "edit", "delete", "move", "execute", "other", "new"]);
    let path = select(&["/work/a", "b", "/work/../c", "/elsewhere", "/work/.git/config", ""]);
    let status = select(&["pending", "in_progress", "completed", "failed"]);
    (0..3_u8, kind, prop::collection::vec(path, 0..3), status).prop_map(|(id, kind, paths, status)| {
        let locations: Vec<Value> = paths.iter().map(|path| json!({"path": path})).collect();
        json!({"toolCallId": id.to_string(), "kind": kind, "locations": locations, "status": status})
    })
}

/// The id of a request for permission is the kind of its call, so its response shows that too.
fn permission_request(call: &Value) -> Value {
    let options = ["allow_always", "reject_always", "allow_once", "reject_once"]
        .map(|kind| json!({"optionId": kind, "kind": kind}));
    let params = json!({"sessionId": "s", "toolCall": call, "options": options});
    json!({"id": call["kind"], "method": "session/request_permission", "params": params})
}

fn update(kind: &str, mut update: Value) -> Value {
    update["sessionUpdate"] = json!(kind);
    json!({"method": "session/update", "params": {"sessionId": "s", "update": update}})
}

fn message() -> impl Strategy<Value = Value> {
    prop_oneof![
        4 => tool_call().prop_map(|call| permission_request(&call)),
        2 => tool_call().prop_map(|call| update("tool_call", call)),
        2 => ".{0,8}".prop_map(|text| update("agent_message_chunk", json!({"content": {"text": text}}))),
        1 => (any::<u64>(), any::<f64>()).prop_map(|(used, amount)| {
            update("usage_update", json!({"used": used, "cost": {"amount": amount, "currency": "USD"}}))
        }),
        1 => Just(json!({"id": 7, "method": "fs/read_text_file"})),
    ]
}

/// Lines of which some are cut short, and some are followed by random bytes.
fn output() -> impl Strategy<Value = Vec<u8>> {
    let damage =
        prop::option::weighted(0.2, (0..300_usize, prop::collection::vec(any::<u8>(), 0..9)));
    let line = (message(), damage).prop_map(|(message, damage)| {
        let mut line = message.to_string().into_bytes();
        if let Some((length, garbage)) = damage {
            line.truncate(length);
            line.extend(garbage);
        }
        line.push(b'\n');
        line
    });
    prop::collection::vec(line, 0..12).prop_map(|lines| lines.concat())
}

/// The report, and the messages that were sent to the agent.
fn converse(access: Option<Access>, output: &[u8], piece_bytes: usize) -> (Report, Vec<Value>) {
    let options = RunOptions { access, ..RunOptions::default() };
    let mut conversation = Conversation::new(&options);
    let mut acp = Acp::new(&options, None, Path::new("/work"));
    acp.start("Count".to_owned(), &mut conversation);
    for piece in [OPENING.as_bytes(), output].concat().chunks(piece_bytes) {
        acp.receive(piece, &mut conversation);
    }
    let report = acp.finish(true, &mut conversation).unwrap();
    let sent = std::str::from_utf8(&conversation.unsent_input).unwrap().lines();
    (report, sent.map(|line| serde_json::from_str(line).unwrap()).collect())
}

fn any_access() -> impl Strategy<Value = Option<Access>> {
    select(&[None, Some(Access::ReadOnly), Some(Access::Edit)])
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(12),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_size_of_the_pieces_changes_nothing(access in any_access(), output in output(), size in 1..99_usize) {
        prop_assert_eq!(converse(access, &output, size), converse(access, &output, usize::MAX));
    }

    #[test]
    fn a_turn_that_never_ends_is_an_error(access in any_access(), output in output()) {
        prop_assert!(converse(access, &output, usize::MAX).0.error.is_some());
    }

    #[test]
    fn nothing_is_allowed_for_good_or_beyond_the_access(access in any_access(), output in output()) {
        let kinds: &[&str] = match access {
            None => &[],
            Some(Access::ReadOnly) => &["read"],
            Some(Access::Edit) => &["read", "edit", "delete", "move"],
        };
        for message in converse(access, &output, usize::MAX).1 {
            let option = message["result"]["outcome"]["optionId"].as_str();
            if option.is_some_and(|option| option != "reject_once") {
                prop_assert_eq!(option, Some("allow_once"));
                prop_assert!(kinds.contains(&message["id"].as_str().unwrap()));
            }
        }
    }

    #[test]
    fn each_request_gets_one_response(messages in prop::collection::vec(message(), 0..12)) {
        let lines: Vec<String> = messages.iter().map(Value::to_string).collect();
        let (_, sent) = converse(Some(Access::Edit), lines.join("\n").as_bytes(), usize::MAX);
        let asked: Vec<&Value> = messages.iter().filter_map(|message| message.get("id")).collect();
        let responses = sent.iter().filter(|message| message.get("method").is_none());
        prop_assert_eq!(responses.map(|response| &response["id"]).collect::<Vec<_>>(), asked);
    }
}

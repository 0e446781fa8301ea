//! What an event says of its caller, and how a flood of refusals is recorded.

use serde_json::{Value, json};

use crate::support::{
    CLIENT_ID, Output, Sandbox, Server, assert_contains, check_schema, now_ms, request, stateless,
    stoppable, token,
};

const SCHEMA: &str = include_str!("../../schemas/audit-event.schema.json");
const TRACE_ID: &str = "0123456789abcdef0123456789abcdef";
const SPAN_ID: &str = "00000000000000f7";

/// The `_meta` of a host that names itself and its trace.
pub fn meta_of(host: &str) -> Value {
    json!({
        "io.modelcontextprotocol/clientInfo": {"name": host, "version": "1"},
        "traceparent": format!("00-{TRACE_ID}-{SPAN_ID}-01"),
    })
}

/// Checks that the last event has what [`meta_of`] says.
#[track_caller]
pub fn check_last_caller(sandbox: &Sandbox, host: &str) {
    let event = sandbox.last_event();
    assert_eq!(["host", "trace_id", "span_id"].map(|key| &event[key]), [host, TRACE_ID, SPAN_ID]);
    check_schema(SCHEMA, &event);
}

fn counts(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.events().into_iter().filter(|event| event.get("count").is_some()).collect()
}

#[test]
fn an_event_names_its_host_and_trace_in_every_dialect() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    server.result("list_skills", &json!({"_meta": meta_of("direct")}));
    check_last_caller(&sandbox, "direct");
    server.call("prompts/get", &stateless(json!({"_meta": meta_of("stateless")})));
    check_last_caller(&sandbox, "stateless");
    server.initialize("2025-06-18");
    let meta = json!({"traceparent": meta_of("")["traceparent"]});
    server.result("tools/call", &json!({"name": "list_skills", "_meta": meta}));
    check_last_caller(&sandbox, "test");
    server.result("list_skills", &json!({"_meta": meta_of(&"é".repeat(5_000))}));
    check_last_caller(&sandbox, &"é".repeat(64));
}

#[test]
fn a_traceparent_that_is_not_valid_is_ignored() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    let mut is_recorded = |traceparent: Value| {
        server.result("list_skills", &json!({"_meta": {"traceparent": traceparent}}));
        sandbox.last_event().get("trace_id").is_some()
    };
    assert!(is_recorded(format!("01-{TRACE_ID}-{SPAN_ID}-01-more").into()));
    assert!(!is_recorded(json!(7)));
    for text in [
        format!("00-{TRACE_ID}-{SPAN_ID}-01-more"),
        format!("ff-{TRACE_ID}-{SPAN_ID}-01"),
        format!("00-{}-{SPAN_ID}-01", TRACE_ID.to_uppercase()),
        format!("00-{:032}-{SPAN_ID}-01", 0),
        format!("00-{TRACE_ID}-{:016}-01", 0),
        format!("00-{TRACE_ID}"),
        "é".repeat(40),
    ] {
        assert!(!is_recorded(text.as_str().into()), "{text}");
    }
}

#[test]
fn a_flood_of_refusals_is_counted_however_it_varies() {
    let sandbox = Sandbox::new();
    let mut input = String::new();
    for id in 0..1_000 {
        let mut invented = token(&format!("ffff{id:012x}"), "key", &"0".repeat(16), now_ms());
        invented["session_id"] = id.to_string().into();
        invented["_meta"] = meta_of(&id.to_string());
        input += &request(id, "list_skills", &invented);
        let varied = json!({"slug": format!("\"{id}"), "file": "same.md", "unknown": id});
        input += &request(id, "get_skill", &varied);
    }
    // Another kind, and a call that is allowed, still get their own events.
    input += &request(0, "list_skills", &token(CLIENT_ID, "wrong", &"0".repeat(16), now_ms()));
    input += &request(0, "list_skills", &json!({}));
    let replies = Output::of(&mut sandbox.command(&["--client", "tester"]), input).json_lines();
    assert_eq!(replies.len(), 2_002);

    // Start, stop, the last two calls, and 100 events and a count for each flood.
    assert_eq!(sandbox.events().len(), 4 + 2 * 101);
    let counts = counts(&sandbox);
    let shown =
        |event: &Value| json!(["count", "client_id", "file", "skill"].map(|key| &event[key]));
    let tester = skillgate::audit::client_digest(CLIENT_ID);
    assert_eq!(shown(&counts[0]), json!([900, "", null, null]));
    assert_eq!(shown(&counts[1]), json!([900, tester, "same.md", null]));
    for event in &counts {
        check_schema(SCHEMA, event);
    }

    let stats = sandbox.json("audit stats --json");
    let clients = stats["clients"].as_array().unwrap();
    assert_eq!(clients.iter().map(|row| row["denied"].as_u64().unwrap()).sum::<u64>(), 2_001);
    let tester = clients.iter().find(|row| row["client"] == "tester").unwrap();
    assert_eq!(tester["reasons"], json!({"auth_hmac_invalid": 1, "invalid_params": 1_000}));
    let otlp = sandbox.run_line("audit export --format otlp").success();
    assert_contains(&otlp, r#"{"key":"skillgate.count","value":{"intValue":"900"}}"#);
}

#[test]
fn a_count_is_recorded_when_a_signal_stops_the_server() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(stoppable(&mut sandbox.command(&[])));
    for _ in 0..103 {
        server.error("list_skills", &json!({}));
    }
    server.ask_to_stop();
    server.wait();
    assert_eq!(counts(&sandbox)[0]["count"], 3);
}

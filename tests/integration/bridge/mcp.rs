//! Streamable HTTP, with a handshake and without.

use serde_json::{Value, json};

use super::http::Request;
use super::support::{Bridge, READER_ID, READER_KEY, write_key};
use crate::audit_callers::{check_last_caller, meta_of};
use crate::spawn::{WAITS, check_no_process_is_left, project, task, wait_for_runs};
use crate::support::{Sandbox, now_ms};

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

/// The params of a spawn whose progress token is always the same.
fn spawn() -> Value {
    json!({"name": "spawn_agent", "arguments": task(json!({})), "_meta": {"progressToken": "mine"}})
}

#[test]
fn one_callers_handshake_changes_nothing_for_another() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let send = |request: Request| request.signed().send(bridge.port);
    for (wanted, agreed) in [("1999-01-01", "2025-11-25"), ("2025-03-26", "2025-03-26")] {
        let request = Request::mcp("initialize", &json!({"protocolVersion": wanted}));
        let result = send(request.without("mcp-protocol-version")).json()["result"].take();
        assert_eq!(result["protocolVersion"], agreed);
        assert_eq!(
            result["capabilities"]["resources"],
            json!({"listChanged": true, "subscribe": false})
        );
    }
    assert_eq!(send(Request::notification("notifications/initialized", &json!({}))).status, 202);

    // A schema failure is an error before 2025-11-25, and a result from then on.
    let invalid = Request::mcp("tools/call", &json!({"name": "get_skill"}));
    assert_eq!(send(invalid.clone()).json()["result"]["isError"], true);
    assert_eq!(send(invalid.without("mcp-protocol-version")).error(), (200, -32602));
}

#[test]
fn stateless_headers_must_agree_with_the_body() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let send = |request: Request| request.signed().send(bridge.port);
    let call = || {
        Request::stateless("tools/call", json!({"name": "list_skills"}))
            .with("mcp-name", "list_skills")
    };
    for name in ["list_skills", "=?base64?bGlzdF9za2lsbHM=?="] {
        assert_eq!(send(call().with("mcp-name", name)).json()["result"]["resultType"], "complete");
    }
    let ping = || Request::mcp("ping", &json!({})).with("mcp-method", "ping");
    let mut named_twice = call();
    named_twice.body = named_twice.body.replace(r#""_meta""#, r#""name":"get_skill","_meta""#);
    for (request, code) in [
        (named_twice, -32020),
        (call().without("mcp-protocol-version"), -32020),
        (call().with("mcp-protocol-version", "2025-11-25"), -32020),
        (call().without("mcp-method"), -32020),
        (call().with("mcp-name", "get_skill"), -32020),
        (ping().with("mcp-protocol-version", "1999-01-01"), -32022),
        (ping().with("mcp-protocol-version", "2026-07-28"), -32602),
        (Request::new("POST /mcp", "{"), -32700),
        (Request::new("POST /mcp", &format!("[{}]", ping().body)), -32600),
    ] {
        assert_eq!(send(request).error(), (400, code));
    }
    assert_eq!(
        send(Request::new("GET /mcp", "").with("mcp-protocol-version", "2026-07-28")).status,
        405
    );
}

#[test]
fn an_id_comes_back_as_it_was_written() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    for id in ["1.0e2", "123456789012345678901234567890", r#""\u0041""#] {
        let body = format!("{{\n\"jsonrpc\": \"2.0\",\n\"id\": {id},\n\"method\": \"ping\"\n}}");
        let text = Request::new("POST /mcp", &body).signed().send(bridge.port).text();
        assert_eq!(text, format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    }
}

#[test]
fn callers_with_the_same_request_id_neither_share_nor_cancel_each_others_work() {
    let sandbox = project(WAITS, json!({}));
    sandbox.write(
        ".claude/settings.json",
        json!({"mcp_client_registry": {READER_ID: {}}}).to_string(),
    );
    write_key(&sandbox, READER_ID, READER_KEY);
    let bridge = Bridge::start(&sandbox);
    let send = |request: Request| request.signed().send(bridge.port);
    let sessions = [(); 2]
        .map(|()| send(Request::mcp("initialize", &json!({}))).header("mcp-session-id").to_owned());
    let [mut one, mut other] = (sessions.each_ref())
        .map(|session| send(Request::mcp("tools/call", &spawn()).with("mcp-session-id", session)));
    for response in [&mut one, &mut other] {
        assert_eq!(response.event()["params"]["progressToken"], "mine");
    }
    wait_for_runs(&sandbox, 2);

    let cancel = || Request::notification("notifications/cancelled", &json!({"requestId": 1}));
    let strangers =
        cancel().with("mcp-session-id", &sessions[1]).signed_by(READER_ID, READER_KEY, now_ms());
    for request in
        [cancel().signed(), strangers, cancel().with("mcp-session-id", &sessions[0]).signed()]
    {
        assert_eq!(request.send(bridge.port).status, 202);
    }
    assert_eq!(one.last_event()["error"]["data"]["kind"], "cancelled");
    sandbox.write("go", "");
    let reply = other.last_event();
    assert_eq!(reply["id"], 1);
    assert_eq!(reply["result"]["structuredContent"]["state"], "completed");
}

#[test]
fn hanging_up_cancels_a_spawn_whether_or_not_it_has_a_stream() {
    let sandbox = project(WAITS, json!({}));
    let bridge = Bridge::start(&sandbox);
    let request = Request::stateless("tools/call", spawn()).with("mcp-name", "spawn_agent");
    let stream = request.clone().signed().send(bridge.port);
    assert_eq!(stream.header("content-type"), "text/event-stream");
    let silent = request.with("accept", "application/json").signed().begin(bridge.port);
    wait_for_runs(&sandbox, 2);
    drop((stream, silent));
    check_no_process_is_left(&sandbox);
}

#[test]
fn both_kinds_of_client_hear_of_changes() {
    let sandbox = Sandbox::new();
    let mut bridge = Bridge::start(&sandbox);
    let mut changes = Request::new("GET /mcp", "").signed().send(bridge.port);
    let listen = Request::stateless(
        "subscriptions/listen",
        json!({"notifications": {"promptsListChanged": true}}),
    );
    let mut listening = listen.signed().send(bridge.port);
    assert_eq!(listening.event()["method"], "notifications/subscriptions/acknowledged");

    sandbox.skill(".claude/skills/post", "Sends parcels");
    let method = "notifications/prompts/list_changed";
    assert_eq!(changes.event(), json!({"jsonrpc": "2.0", "method": method, "params": {}}));
    let event = listening.event();
    assert_eq!(event["method"], method);
    assert_eq!(event["params"]["_meta"][SUBSCRIPTION], 1);

    bridge.terminate();
    assert_eq!(listening.last_event()["result"]["_meta"][SUBSCRIPTION], 1);
    assert_eq!(bridge.wait(), Some(0));
}

#[test]
fn a_stream_ends_with_the_key_that_opened_it() {
    for command in ["client rotate tester", "client revoke tester"] {
        let sandbox = Sandbox::new();
        let bridge = Bridge::start(&sandbox);
        let mut changes = Request::new("GET /mcp", "").signed().send(bridge.port);
        let filter = json!({"notifications": {"promptsListChanged": true}});
        let mut listening =
            Request::stateless("subscriptions/listen", filter).signed().send(bridge.port);
        assert_eq!(listening.event()["method"], "notifications/subscriptions/acknowledged");

        sandbox.run_line(command).success();
        assert_eq!(listening.last_event()["result"]["_meta"][SUBSCRIPTION], 1, "{command}");
        assert_eq!(changes.status, 200, "{command}");
        assert_eq!(changes.text(), "", "{command}");
    }
}

#[test]
fn each_callers_host_and_trace_reach_the_log() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let send = |request: Request| request.signed().send(bridge.port);
    send(Request::rpc("list_skills", &json!({"_meta": meta_of("direct")})));
    check_last_caller(&sandbox, "direct");
    send(Request::stateless("prompts/list", json!({"_meta": meta_of("stateless")})));
    check_last_caller(&sandbox, "stateless");

    let hosts = ["one", "zwölf\r\n"];
    let sessions = hosts.map(|name| {
        let handshake = Request::mcp("initialize", &json!({"clientInfo": {"name": name}}));
        send(handshake).header("mcp-session-id").to_owned()
    });
    let params = json!({"_meta": {"traceparent": meta_of("")["traceparent"]}});
    for (host, session) in hosts.iter().zip(&sessions) {
        send(Request::mcp("prompts/list", &params).with("mcp-session-id", session));
        check_last_caller(&sandbox, host);
    }
    send(Request::mcp("prompts/list", &params).with("mcp-session-id", "a.%"));
    assert_eq!(sandbox.last_event().get("host"), None);
}

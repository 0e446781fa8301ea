//! Callers that take all they can: slots, streams and connections.

use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::http::{Request, Response, open};
use super::support::{
    Bridge, READER_ID, READER_KEY, check_refusal, list_skills, sandbox_with_reader, write_key,
};
use crate::spawn::{WAITS, project, task};
use crate::support::{Sandbox, eventually, now_ms};

fn as_reader(request: Request) -> Request {
    request.signed_by(READER_ID, READER_KEY, now_ms())
}

/// The responses to `request`, held open, up to the first that isn't a 200.
fn hold_all(bridge: &Bridge, request: impl Fn() -> Request) -> Vec<Response> {
    let responses = std::iter::repeat_with(|| request().send(bridge.port));
    responses.take(300).take_while(|response| response.status == 200).collect()
}

fn wait_for_refusal(sandbox: &Sandbox, reason: &str) {
    eventually(reason, || sandbox.events().into_iter().find(|event| event["reason"] == reason));
}

#[test]
fn a_client_that_polls_a_spawn_leaves_room_for_reads_and_for_others() {
    let sandbox = project(WAITS, json!({}));
    let reader = json!({"mcp_client_registry": {READER_ID: {"handlers": ["spawn_agent"]}}});
    sandbox.write(".agent-settings.yml", reader.to_string());
    write_key(&sandbox, READER_ID, READER_KEY);
    let bridge = Bridge::start(&sandbox);
    // Progress makes the response begin while the call waits.
    let joining = task(json!({"idempotency_key": "one", "_meta": {"progressToken": 1}}));
    let mut waiting = hold_all(&bridge, || Request::rpc("spawn_agent", &joining).signed());
    assert_eq!(waiting.len(), 32);
    check_refusal(&sandbox, "bridge_busy");

    let unknown = json!({"spawn_id": "0000000000000000"});
    let mut direct = Request::rpc("get_spawn", &unknown).signed().send(bridge.port);
    assert_eq!(direct.error(), (429, -32002));
    assert_eq!(direct.header("retry-after"), "1");
    let tool = Request::mcp("tools/call", &json!({"name": "get_spawn", "arguments": unknown}));
    assert_eq!(tool.signed().send(bridge.port).error(), (429, -31002));

    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
    assert_eq!(Request::rpc("cancel_spawn", &unknown).signed().send(bridge.port).status, 200);
    assert_eq!(as_reader(Request::rpc("get_spawn", &unknown)).send(bridge.port).status, 200);

    sandbox.write("go", "");
    for response in &mut waiting {
        assert_eq!(response.last_event()["result"]["state"], "completed");
    }
    assert_eq!(Request::rpc("get_spawn", &unknown).signed().send(bridge.port).status, 200);
}

#[test]
fn a_client_gets_half_of_the_streams() {
    let sandbox = sandbox_with_reader(json!({}));
    let bridge = Bridge::start(&sandbox);
    let changes = || Request::new("GET /mcp", "");
    let mut first = hold_all(&bridge, || changes().signed());
    assert_eq!(first.len(), 128);
    assert_eq!(changes().signed().send(bridge.port).error(), (429, -31002));
    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
    assert_eq!(as_reader(changes()).send(bridge.port).status, 200);

    first.clear();
    eventually("closed streams give their room back", || {
        let response = changes().signed().send(bridge.port);
        if response.status == 200 { Some(()) } else { None }
    });
}

#[test]
fn a_client_gets_half_of_the_followed_resources() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let listen = |count: usize| {
        let uris: Value = (0..count).map(|number| format!("skill://mail/{number}")).collect();
        let params = json!({"notifications": {"resourceSubscriptions": uris}});
        Request::stateless("subscriptions/listen", params).signed()
    };
    let held = hold_all(&bridge, || listen(1_024));
    assert_eq!(held.len(), 2);
    assert_eq!(listen(1).send(bridge.port).error(), (429, -31002));
    assert_eq!(listen(1_025).send(bridge.port).error(), (200, -32602));
}

#[test]
#[cfg_attr(windows, ignore = "it needs `ulimit`")]
fn idle_connections_give_way_and_busy_ones_stay() {
    let sandbox = project(WAITS, json!({}));
    // The limit of open files leaves room for 32 connections, and none of them times out.
    let script = "ulimit -n 96; exec \"$0\" bridge --listen 127.0.0.1:0 --timeout 3600";
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_skillgate")]).current_dir(sandbox.root());
    let usual = Bridge::command(&sandbox);
    command.env_clear().envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let bridge = Bridge::spawn(command.stderr(Stdio::piped()));
    let streamed = task(json!({"_meta": {"progressToken": 1}}));
    let mut busy = Request::rpc("spawn_agent", &streamed).signed().send(bridge.port);

    let unfinished = "POST /rpc HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{";
    let mut idle = Vec::new();
    for _ in 0..50 {
        idle.extend([open(bridge.port, ""), open(bridge.port, unfinished)]);
    }
    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    check_refusal(&sandbox, "too_many_connections");
    sandbox.write("go", "");
    assert_eq!(busy.last_event()["result"]["state"], "completed");
}

#[test]
fn a_caller_that_stops_reading_is_dropped() {
    const REQUESTS: usize = 80;
    let sandbox = Sandbox::new();
    let text = sandbox.skill("skills/long", "Is long") + &"A line of the text.\n".repeat(7_000);
    sandbox.write("skills/long/SKILL.md", text);
    let bridge = Bridge::with_timeout(&sandbox, 3);
    // The replies are far more than the system's buffers take.
    let request = || Request::rpc("get_skill", &json!({"slug": "long"})).signed().text("HTTP/1.1");
    let requests: String = std::iter::repeat_with(request).take(REQUESTS).collect();
    let mut caller = open(bridge.port, &requests);
    wait_for_refusal(&sandbox, "reply_unread");

    let mut received = Vec::new();
    // The connection may end in a reset, since the bridge left requests unread.
    let _ = caller.read_to_end(&mut received);
    assert!(String::from_utf8_lossy(&received).matches("HTTP/1.1 200").count() < REQUESTS);
    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
}

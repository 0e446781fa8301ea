//! When the bridge won't start, and what it refuses for reasons other than bad credentials.

use std::io::Read;
use std::time::Duration;

use serde_json::json;

use super::http::{Request, Response, open};
use super::support::{
    Bridge, InProcessFront, READER_ID, READER_KEY, check_refusal, list_skills, sandbox_with_reader,
};
use crate::support::{CLIENT_ID, Output, Sandbox, now_ms};
use crate::trouble::{PausedCheckout, repository_with_branches};

#[test]
fn it_starts_only_when_told_to() {
    let sandbox = Sandbox::new();
    sandbox.run_line("bridge").assert_exit(2, "SKILLGATE_TRANSPORT=http");
    let mut public = sandbox.command(&["bridge", "--listen", "0.0.0.0:0"]);
    Output::of(public.env("CEO_MCP_TRANSPORT", "tcp"), "").assert_exit(2, "--allow-public");
    // The new name decides when both are set.
    Output::of(public.env("SKILLGATE_TRANSPORT", "stdio"), "").assert_exit(2, "opens a port");

    // The port is taken, so binding first would be a failure.
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command =
        sandbox.command(&["bridge", "--listen", &taken.local_addr().unwrap().to_string()]);
    Output::of(command.env("SKILLGATE_TRANSPORT", "http"), "").assert_exit(1, "can't listen on");
    Output::of(command.env("SKILLGATE_DISABLE", "1"), "").assert_exit(0, "kill switch");
    assert_eq!(sandbox.last_event()["action"], "mcp_server_disabled_by_kill_switch");
}

#[test]
fn an_origin_must_be_the_clients_own_and_the_host_local() {
    const PAGE: &str = "https://app.example";
    let sandbox =
        sandbox_with_reader(json!({"mcp_client_registry": {CLIENT_ID: {"cors_origins": [PAGE]}}}));
    let bridge = Bridge::start(&sandbox);
    let preflight = || Request::new("OPTIONS /mcp", "");
    for (request, origin, status) in [
        (list_skills().signed(), PAGE, 200),
        (preflight(), PAGE, 204),
        (list_skills().signed_by(READER_ID, READER_KEY, now_ms()), PAGE, 403),
        (list_skills().signed(), "https://app.example:8443", 403),
        (list_skills().signed(), "null", 403),
        (preflight(), "https://other.example", 403),
    ] {
        let response = request.with("origin", origin).send(bridge.port);
        let allowed = if status == 403 { "" } else { origin };
        assert_eq!(response.status, status, "{origin}");
        assert_eq!(response.header("access-control-allow-origin"), allowed);
    }
    check_refusal(&sandbox, "cors_default_deny");
    assert_eq!(list_skills().signed().with("host", "app.example").send(bridge.port).status, 403);
}

#[test]
fn what_is_not_on_the_allowlist_does_not_exist() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    for (request, status) in [
        (Request::rpc("initialize", &json!({})), 200),
        (Request::rpc("tools/list", &json!({})), 200),
        (Request::mcp("list_skills", &json!({})), 200),
        (Request::mcp("resources/subscribe", &json!({"uri": "skill://mail/SKILL.md"})), 200),
        (Request::stateless("ping", json!({})), 404),
        (Request::stateless("initialize", json!({})), 404),
        (Request::stateless("no/such", json!({})), 404),
    ] {
        assert_eq!(request.signed().send(bridge.port).error(), (status, -32601));
    }
    check_refusal(&sandbox, "method_not_found");
    for (target, status) in
        [("GET /", 404), ("GET /rpc", 405), ("DELETE /mcp", 405), ("GET /healthz", 200)]
    {
        assert_eq!(Request::new(target, "").send(bridge.port).status, status, "{target}");
    }
}

#[test]
fn the_acl_and_the_rate_limit_are_statuses_on_rpc_and_results_on_mcp() {
    let sandbox = sandbox_with_reader(
        json!({"mcp_rate_limits": {READER_ID: {"readonly": {"rpm": 1, "burst": 1}}}}),
    );
    let bridge = Bridge::start(&sandbox);
    let send =
        |request: Request| request.signed_by(READER_ID, READER_KEY, now_ms()).send(bridge.port);
    assert_eq!(send(Request::rpc("list_agents", &json!({}))).error(), (403, -32001));
    check_refusal(&sandbox, "acl_missing_handler");

    assert_eq!(send(list_skills()).status, 200);
    let mut limited = send(list_skills());
    assert_eq!(limited.error(), (429, -32002));
    assert!((1..=60).contains(&limited.header("retry-after").parse::<u8>().unwrap()));
    check_refusal(&sandbox, "rate_limit");
    assert_eq!(send(Request::new("GET /mcp", "")).status, 429);

    let mut tool = send(Request::mcp("tools/call", &json!({"name": "list_skills"})));
    assert_eq!(tool.status, 200);
    assert_eq!(tool.json()["result"]["isError"], true);
}

#[test]
fn it_listens_on_a_host_name() {
    let sandbox = Sandbox::new();
    let listening_on = |address: &str| {
        let mut command = sandbox.command(&["bridge", "--listen", address]);
        command.env("CEO_MCP_TRANSPORT", "http");
        command
    };
    let bridge = Bridge::spawn(&mut listening_on("localhost:0"));
    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
    Output::of(&mut listening_on("localhost"), "").assert_exit(2, "a host and a port");
}

#[test]
fn allow_lists_the_methods_of_each_path() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let stateless = |target| Request::new(target, "").with("mcp-protocol-version", "2026-07-28");
    for (request, status, allowed) in [
        (Request::new("DELETE /mcp", ""), 405, "GET, POST, OPTIONS"),
        (Request::new("OPTIONS /mcp", ""), 204, "GET, POST, OPTIONS"),
        (Request::new("GET /mcp", "").without("accept"), 405, "POST, OPTIONS"),
        (stateless("DELETE /mcp"), 405, "POST, OPTIONS"),
        (Request::new("GET /rpc", ""), 405, "POST, OPTIONS"),
        (Request::new("POST /healthz", ""), 405, "GET, HEAD"),
    ] {
        let response = request.send(bridge.port);
        assert_eq!((response.status, response.header("allow")), (status, allowed));
    }
}

#[test]
fn its_own_refusals_have_the_code_of_the_dialect() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    assert_eq!(list_skills().send(bridge.port).error(), (401, -32001));
    assert_eq!(Request::mcp("ping", &json!({})).send(bridge.port).error(), (401, -31001));
}

#[test]
fn a_request_waits_for_git_to_replace_the_settings() {
    let sandbox = repository_with_branches();
    let bridge = Bridge::start(&sandbox);
    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
    let checkout = PausedCheckout::start(&sandbox, "same");
    let waiting = list_skills().signed().begin(bridge.port);
    // The bridge goes on with what needs no settings.
    assert_eq!(Request::new("GET /", "").send(bridge.port).status, 404);
    checkout.finish();
    assert_eq!(Response::read(waiting).json()["result"]["total"], 1);
}

#[test]
#[cfg_attr(windows, ignore = "Windows moves no folder that a program works in")]
fn a_moved_project_is_no_failure_to_sign() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
    std::fs::rename(sandbox.root(), sandbox.home().join("moved")).unwrap();
    assert_eq!(list_skills().signed().send(bridge.port).status, 503);
    bridge.wait_for_log("the project's folder was moved");
}

#[test]
fn a_body_over_the_limit_is_refused_and_ends_the_connection() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let mut padded = list_skills();
    padded.body += &" ".repeat((1 << 20) - padded.body.len());
    assert_eq!(padded.clone().signed().send(bridge.port).status, 200);

    let head = "POST /rpc HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1048577\r\n\r\n";
    let mut response = Response::read(open(bridge.port, &format!("{head}{} ", padded.body)));
    assert_eq!(response.error(), (413, -32600));
    assert_eq!(response.header("connection"), "close");
    check_refusal(&sandbox, "request_too_large");

    sandbox.configure(&json!({"skillgate": {"limits": {"line_bytes": 4_096}}}));
    let long = Request::rpc("list_skills", &json!({"query": "a".repeat(4_000)}));
    assert_eq!(long.signed().send(bridge.port).error(), (413, -32600));
}

#[test]
fn slow_headers_or_a_slow_body_end_the_connection() {
    let sandbox = Sandbox::new();
    let child = sandbox.command(&["serve", "--remote"]);
    let front = InProcessFront::start(&sandbox, child, Duration::from_millis(200));
    let head = "POST /rpc HTTP/1.1\r\nhost: localhost\r\n";
    let mut headers = open(front.port, head);
    let body = open(front.port, &format!("{head}content-length: 9\r\n\r\n{{"));
    assert_eq!(Response::read(body).error(), (408, -32600));
    assert_eq!(headers.read(&mut [0]).unwrap(), 0);
    front.stop();
    check_refusal(&sandbox, "request_too_slow");
}

#[test]
fn a_flood_is_recorded_as_a_count_and_without_its_signatures() {
    let sandbox = Sandbox::new();
    let mut bridge = Bridge::start(&sandbox);
    let signature = "5".repeat(64);
    for kernel in 0..100 {
        let request = list_skills().signed().with("x-mcp-kernel", &kernel.to_string());
        assert_eq!(request.with("x-mcp-signature", &signature).send(bridge.port).status, 401);
    }
    bridge.terminate();
    assert_eq!(bridge.wait(), Some(0));
    let events = sandbox.events_of("mcp_handler_denied");
    assert_eq!(events.iter().map(|event| &event["count"]).collect::<Vec<_>>(), [1, 99]);
    assert!(!json!(events).to_string().contains(&signature));
    sandbox.run_line("audit verify").success();
}

#[test]
fn broken_settings_refuse_everyone_until_they_are_mended() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let statuses = || {
        [list_skills().signed(), Request::new("GET /healthz", "")]
            .map(|request| request.send(bridge.port).status)
    };
    sandbox.configure(&json!({"mcp_client_registry": 7}));
    assert_eq!(statuses(), [503, 503]);
    let reply: serde_json::Value =
        serde_json::from_str(&list_skills().signed().send(bridge.port).text()).unwrap();
    assert_eq!(reply["error"]["code"], -32603);
    assert_eq!(reply["error"]["message"], "Internal error");
    assert_eq!(reply["error"]["data"]["kind"], "settings_invalid");
    sandbox.configure(&json!({}));
    assert_eq!(statuses(), [200, 200]);
}

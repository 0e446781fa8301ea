//! Authentication: which client a request counts as, and which credentials are refused.

use std::time::Duration;

use serde_json::json;
use skillgate::bridge::server::Exposure;

use super::http::{Request, TIMEOUT};
use super::support::{
    Bridge, InProcessFront, READER_ID, READER_KEY, check_refusal, digest_of_tester, list_skills,
    sandbox_with_reader, write_key,
};
use crate::support::{CLIENT_ID, KEY, Output, Sandbox, column, fresh_token, now_ms, token};

#[test]
fn a_signature_or_a_bearer_token_names_the_client() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let skewed = |ms| list_skills().signed_by(CLIENT_ID, KEY, now_ms() + ms);
    for request in [skewed(-240_000), skewed(240_000), list_skills().bearing(&fresh_token())] {
        assert_eq!(column(&request.send(bridge.port).json()["result"]["skills"], "slug"), ["mail"]);
        let event = sandbox.last_event();
        assert_eq!(event["client_id"], digest_of_tester());
        assert_eq!(event["transport"], "http");
    }
}

#[test]
fn every_bad_credential_gets_the_same_401_and_the_log_has_the_cause() {
    let sandbox = sandbox_with_reader(json!({}));
    let bridge = Bridge::start(&sandbox);
    let (signed, bearer) = (list_skills().signed(), list_skills().bearing(&fresh_token()));
    assert_eq!([&signed, &bearer].map(|request| request.send(bridge.port).status), [200, 200]);
    let by = |kernel, key, skew_ms| list_skills().signed_by(kernel, key, now_ms() + skew_ms);
    let bearing = |id, key, skew_ms| {
        list_skills().bearing(&token(id, key, &"0".repeat(16), now_ms() + skew_ms))
    };
    let mut altered = list_skills().signed();
    altered.body.push(' ');

    let expected = list_skills().send(bridge.port).text();
    check_refusal(&sandbox, "auth_token_missing");
    for (request, reason) in [
        (altered, "auth_hmac_invalid"),
        (by("00000000000000ff", KEY, 0), "auth_client_unknown"),
        (by(CLIENT_ID, KEY, -301_000), "timestamp_skew"),
        (by(CLIENT_ID, KEY, 360_000), "timestamp_skew"),
        (list_skills().signed().without("x-mcp-nonce"), "auth_token_malformed"),
        (signed, "auth_replay"),
        (bearer, "auth_replay"),
        (bearing(READER_ID, KEY, 0), "auth_hmac_invalid"),
        (bearing(READER_ID, READER_KEY, -61_000), "timestamp_skew"),
    ] {
        let mut response = request.send(bridge.port);
        assert_eq!(response.status, 401, "{reason}");
        assert_eq!(response.header("x-mcp-signature"), "", "{reason}");
        assert_eq!(response.text(), expected, "{reason}");
        check_refusal(&sandbox, reason);
    }
    assert_eq!(sandbox.events_of("mcp_handler_invoked").len(), 2);
}

#[test]
fn off_loopback_any_host_name_will_do_and_no_bearer_token() {
    let sandbox = Sandbox::new();
    let child = sandbox.command(&["serve", "--remote"]);
    let front = InProcessFront::with_exposure(&sandbox, child, TIMEOUT, Exposure::Public);
    assert_eq!(list_skills().signed().with("host", "skills.example").send(front.port).status, 200);
    assert_eq!(list_skills().bearing(&fresh_token()).send(front.port).status, 401);
    check_refusal(&sandbox, "auth_bearer_off_loopback");
    front.stop();
}

#[test]
fn a_replay_is_refused_after_a_crash_and_by_a_second_bridge() {
    let sandbox = Sandbox::new();
    let (first, second) = (Bridge::start(&sandbox), Bridge::start(&sandbox));
    let requests = [
        list_skills().signed(),
        list_skills().signed_by(CLIENT_ID, KEY, now_ms() + 240_000),
        list_skills().bearing(&fresh_token()),
    ];
    let statuses =
        |bridge: &Bridge| requests.each_ref().map(|request| request.send(bridge.port).status);
    assert_eq!(statuses(&first), [200; 3]);
    assert_eq!(statuses(&second), [401; 3]);
    drop((first, second));

    let restarted = Bridge::start(&sandbox);
    assert_eq!(statuses(&restarted), [401; 3]);
    let from_a_slow_clock = list_skills().signed_by(CLIENT_ID, KEY, now_ms() - 240_000);
    assert_eq!(from_a_slow_clock.send(restarted.port).status, 200);
}

#[test]
fn a_rotated_expired_or_revoked_key_binds_the_next_request() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let send = |key: &str| list_skills().signed_by(CLIENT_ID, key, now_ms()).send(bridge.port);
    assert_eq!(send(KEY).status, 200);

    sandbox.run_line("client rotate tester").success();
    let path = format!("state/mcp_client_secrets/{CLIENT_ID}.key");
    assert_eq!(send(KEY).status, 401);
    assert_eq!(send(&sandbox.read(&path)).json()["result"]["total"], 1);

    sandbox.set_age(write_key(&sandbox, CLIENT_ID, KEY), Duration::from_secs(91 * 86_400));
    assert_eq!(send(KEY).status, 401);
    check_refusal(&sandbox, "auth_key_expired");

    write_key(&sandbox, CLIENT_ID, KEY);
    sandbox.write(".agent-project-settings.yml", "{}");
    assert_eq!(send(KEY).status, 401);
    check_refusal(&sandbox, "auth_client_unknown");
}

#[test]
fn a_body_cannot_pick_another_identity() {
    let sandbox = sandbox_with_reader(json!({"skillgate": {"bridge": {"public_metadata": true}}}));
    let bridge = Bridge::spawn(Bridge::command(&sandbox).env("SKILLGATE_CLIENT", "tester"));
    let prefixed = |token: serde_json::Value| {
        json!({"_meta": {
            "skillgate/authorization": token["authorization"],
            "skillgate/timestamp_ms": token["timestamp_ms"],
        }})
    };
    for params in [fresh_token(), prefixed(fresh_token()), json!({})] {
        let request =
            Request::rpc("list_agents", &params).signed_by(READER_ID, READER_KEY, now_ms());
        assert_eq!(request.send(bridge.port).error(), (403, -32001), "{params}");
        assert_eq!(sandbox.last_event()["client_id"], skillgate::audit::client_digest(READER_ID));
    }
    // The reader would be shown only its own tool, and a stranger is shown them all.
    let readers = token(READER_ID, READER_KEY, &"0".repeat(16), now_ms());
    let listed = Request::mcp("tools/list", &readers).send(bridge.port).json();
    assert!(column(&listed["result"]["tools"], "name").contains(&"spawn_agent"));
}

#[test]
fn only_metadata_can_be_public() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let requests = [
        Request::mcp("initialize", &json!({})),
        Request::stateless("server/discover", json!({})),
        Request::mcp("tools/list", &json!({})),
        Request::mcp("tools/list", &json!({})).signed_by(CLIENT_ID, READER_KEY, now_ms()),
        Request::mcp("tools/call", &json!({"name": "server_capabilities"})),
        Request::mcp("resources/list", &json!({})),
        Request::new("GET /mcp", ""),
        list_skills(),
    ];
    let statuses = || requests.each_ref().map(|request| request.send(bridge.port).status);
    assert_eq!(statuses(), [401; 8]);
    sandbox.configure(&json!({"skillgate": {"bridge": {"public_metadata": true}}}));
    assert_eq!(statuses(), [200, 200, 200, 401, 401, 401, 401, 401]);
}

#[test]
fn kernels_with_a_shared_secret_act_as_one_client() {
    const SECRET: &str = "a-secret-that-all-kernels-share";
    let sandbox = Sandbox::new();
    let command = |secret| {
        let mut command = Bridge::command(&sandbox);
        command.env("MCP_KERNEL_SECRET", secret);
        command
    };
    Output::of(&mut command(SECRET), "").assert_exit(2, "--client");
    Output::of(&mut command("short"), "").assert_exit(2, "at least 16 bytes");

    let bridge = Bridge::spawn(command(SECRET).args(["--client", "tester"]));
    let request = list_skills().signed_by("build-7", SECRET, now_ms());
    assert_eq!(request.send(bridge.port).json()["result"]["total"], 1);
    assert_eq!(sandbox.last_event()["client_id"], digest_of_tester());
    assert_eq!(sandbox.events_of("bridge_kernel_request")[0]["kernel_id"], "build-7");
    assert_eq!(request.with("x-mcp-kernel", "build-8").send(bridge.port).status, 401);
    assert_eq!(list_skills().signed().send(bridge.port).status, 401);
}

#[test]
fn each_client_sees_its_own_skills() {
    let rules = json!({"mcp_client_registry": {READER_ID: {"skills": {"deny": ["vault"]}}}});
    let sandbox = sandbox_with_reader(rules);
    sandbox.skill("skills/vault", "Opens the safe");
    let bridge = Bridge::start(&sandbox);
    let slugs = |request: Request| {
        column(&request.send(bridge.port).json()["result"]["skills"], "slug").join(" ")
    };
    assert_eq!(slugs(list_skills().signed()), "mail vault");
    assert_eq!(slugs(list_skills().signed_by(READER_ID, READER_KEY, now_ms())), "mail");
}

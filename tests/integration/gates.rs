//! Authentication, ACLs and rate limits. A change to settings or keys applies to the next request.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    CLIENT_ID, KEY, Output, Sandbox, Server, assert_contains, assert_lacks, assert_starts_with,
    column, fresh_token, now_ms, request, token,
};

const KEY_FILE: &str = "state/mcp_client_secrets/00000000000000a1.key";
const NONCE: &str = "0123456789abcdef";

/// Checks that `params` get the generic authentication error, and that the audit log has `cause`.
#[track_caller]
fn assert_auth_fails(sandbox: &Sandbox, server: &mut Server, params: &Value, cause: &str) {
    let error = server.error("list_skills", params);
    let event = sandbox.last_event();
    assert_eq!(
        [&event["action"], &event["outcome"], &event["reason"]],
        ["mcp_handler_denied", "denied", cause]
    );
    assert_eq!(error["data"]["reason"], "auth_hmac_invalid");
    assert_eq!(error, server.error("list_skills", &json!({"authorization": ""})));
}

fn set_key_age(sandbox: &Sandbox, days: u64) {
    sandbox.set_age(KEY_FILE, Duration::from_secs(days * 86_400 + 60));
}

#[test]
fn a_token_works_once_in_params_or_in_meta() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve_anonymously();
    let now = now_ms();
    let mut first = token(CLIENT_ID, KEY, NONCE, now);
    first["session_id"] = "build-7".into();
    assert_eq!(server.outcome("list_skills", &first), "ok");
    let event = sandbox.last_event();
    assert_eq!(
        [&event["session_id"], &event["client_id"], &event["outcome"]],
        ["build-7", &skillgate::audit::client_digest(CLIENT_ID), "allowed"]
    );
    assert_auth_fails(&sandbox, &mut server, &first, "auth_replay");
    let (front, mac) = first["authorization"].as_str().unwrap().rsplit_once('.').unwrap();
    let upper_case =
        json!({"authorization": format!("{front}.{}", mac.to_uppercase()), "timestamp_ms": now});
    assert_auth_fails(&sandbox, &mut server, &upper_case, "auth_replay");

    assert_eq!(server.outcome("list_skills", &token(CLIENT_ID, KEY, NONCE, now - 30_000)), "ok");
    let long = token(CLIENT_ID, KEY, &NONCE.repeat(2), now + 30_000);
    let meta = json!({"skillgate/authorization": long["authorization"], "skillgate/timestamp_ms": long["timestamp_ms"]});
    assert_eq!(
        server.result("tools/call", &json!({"name": "list_skills", "_meta": meta}))["isError"],
        false
    );
    assert_auth_fails(&sandbox, &mut server, &json!({}), "auth_token_missing");
}

#[test]
fn a_bad_token_never_falls_back_to_the_client_flag() {
    let sandbox = Sandbox::new();
    let (mut server, now) = (sandbox.serve(), now_ms());
    let mut other_timestamp = fresh_token();
    other_timestamp["timestamp_ms"] = (now - 1_000).into();
    for (params, cause) in [
        (json!({"authorization": fresh_token()["authorization"]}), "auth_token_malformed"),
        (json!({"timestamp_ms": now}), "auth_token_malformed"),
        (json!({"authorization": null, "timestamp_ms": now}), "auth_token_malformed"),
        (token(CLIENT_ID, KEY, "abc", now), "auth_token_malformed"),
        (token("../../../../../a", KEY, NONCE, now), "auth_token_malformed"),
        (token("00000000000000a2", KEY, NONCE, now), "auth_client_unknown"),
        (token(CLIENT_ID, KEY.trim(), NONCE, now), "auth_hmac_invalid"),
        (token(CLIENT_ID, "another key", NONCE, now - 999_000), "auth_hmac_invalid"),
        (other_timestamp, "auth_hmac_invalid"),
    ] {
        assert_auth_fails(&sandbox, &mut server, &params, cause);
    }
    for skewed in [now - 62_000, now + 120_000, i64::MIN, i64::MAX] {
        assert_eq!(
            server.outcome("list_skills", &token(CLIENT_ID, KEY, NONCE, skewed)),
            "timestamp_skew"
        );
    }
}

#[test]
fn a_key_must_be_a_private_regular_file_of_the_right_size() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve_anonymously();
    assert_eq!(server.outcome("list_skills", &fresh_token()), "ok");
    for (key, mode) in
        [(KEY, 0o640), (KEY, 0o700), ("fifteen bytes..", 0o600), (&"k".repeat(4_097), 0o600)]
    {
        sandbox.write_with_mode(KEY_FILE, key, mode);
        assert_auth_fails(
            &sandbox,
            &mut server,
            &token(CLIENT_ID, key, NONCE, now_ms()),
            "auth_key_unusable",
        );
    }
    std::fs::remove_file(sandbox.path(KEY_FILE)).unwrap();
    assert_auth_fails(&sandbox, &mut server, &fresh_token(), "auth_key_unusable");
    crate::support::symlink(
        sandbox.write_with_mode("elsewhere", KEY, 0o600),
        sandbox.path(KEY_FILE),
    )
    .unwrap();
    assert_auth_fails(&sandbox, &mut server, &fresh_token(), "auth_key_unusable");
}

#[test]
fn an_old_key_is_logged_once_and_an_expired_key_is_refused() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve_anonymously();
    for (days, notices) in [(74, 0), (75, 1), (89, 1)] {
        set_key_age(&sandbox, days);
        assert_eq!(server.outcome("list_skills", &fresh_token()), "ok");
        assert_eq!(sandbox.events_of("credential_rotation_due").len(), notices);
    }
    set_key_age(&sandbox, 90);
    assert_auth_fails(&sandbox, &mut server, &fresh_token(), "auth_key_expired");
}

#[test]
fn a_revoked_client_is_refused_on_its_very_next_request() {
    let sandbox = Sandbox::new();
    let team = sandbox.read(".agent-project-settings.yml");
    let mut server = sandbox.serve();
    // Edits of one size, as fast as they can be made, are the hardest to notice.
    for _ in 0..20 {
        sandbox.write(".agent-project-settings.yml", &team);
        assert_eq!(server.outcome("get_skill", &json!({"slug": "mail"})), "ok");
        sandbox.write(".agent-project-settings.yml", team.replace("get_skill", "get_spill"));
        assert_eq!(server.outcome("get_skill", &json!({"slug": "mail"})), "acl_missing_handler");
    }
    sandbox.write(KEY_FILE, KEY.replace('a', "b"));
    assert_auth_fails(&sandbox, &mut server, &fresh_token(), "auth_hmac_invalid");
    sandbox.configure(&json!({"mcp_client_registry": {CLIENT_ID: {"require_token": true}}}));
    assert_auth_fails(&sandbox, &mut server, &json!({}), "auth_token_required");
    sandbox.configure(&json!({}));
    sandbox.write(".agent-project-settings.yml", "");
    assert_auth_fails(&sandbox, &mut server, &json!({}), "auth_client_unknown");
}

#[test]
fn a_client_is_revoked_at_once_in_a_run_of_quick_calls() {
    let sandbox = Sandbox::new();
    let team = sandbox.read(".agent-project-settings.yml");
    let mut server = sandbox.serve();
    for _ in 0..3 {
        sandbox.write(".agent-project-settings.yml", &team);
        // Enough calls for the server to start watching its settings files.
        for _ in 0..150 {
            assert_eq!(server.outcome("get_skill", &json!({"slug": "mail"})), "ok");
        }
        sandbox.write(".agent-project-settings.yml", team.replace("get_skill", "get_spill"));
        assert_eq!(server.outcome("get_skill", &json!({"slug": "mail"})), "acl_missing_handler");
    }
}

#[test]
fn a_remote_server_ignores_the_client_flag() {
    let sandbox = Sandbox::new();
    let mut server =
        Server::start(&mut sandbox.command(&["serve", "--remote", "--client", "tester"]));
    assert_auth_fails(&sandbox, &mut server, &json!({}), "auth_token_missing");
    assert_eq!(server.outcome("list_skills", &fresh_token()), "ok");
}

#[test]
fn an_acl_gives_only_what_it_names() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    for (handlers, tools) in [
        (json!(["get_skill", "server_capabilities"]), "get_skill server_capabilities"),
        (json!(["spawn_agent"]), "spawn_agent get_spawn cancel_spawn"),
        (json!(["list_skills", "*"]), ""),
        (json!(["list_*"]), ""),
        (json!([]), ""),
    ] {
        sandbox.configure(&json!({"mcp_client_registry": {CLIENT_ID: {"handlers": handlers}}}));
        assert_eq!(
            column(&server.result("tools/list", &json!({}))["tools"], "name").join(" "),
            tools
        );
        assert_eq!(server.outcome("list_skills", &json!({})), "acl_missing_handler");
    }
}

#[test]
fn an_unidentified_caller_gets_only_the_public_capabilities() {
    let sandbox = Sandbox::new();
    sandbox.configure(&json!({"skillgate": {"a_private_typo": 1}}));
    let mut server = sandbox.serve_anonymously();
    let public = server.result("server.capabilities", &json!({}));
    assert_eq!(
        (&public["feature_flags"]["spawn_agent_enabled"], &public["warnings"]),
        (&json!(false), &json!([]))
    );
    assert_eq!(server.result("server.capabilities", &fresh_token())["status"], "warning");
    assert_eq!(
        server.outcome("server.capabilities", &json!({"authorization": "x"})),
        "auth_hmac_invalid"
    );
}

#[test]
fn rate_limits_are_per_class_and_survive_a_settings_reload() {
    let sandbox = Sandbox::new();
    let team = |readonly: Value| {
        let limits = json!({"readonly": readonly, "audit_read": {"rpm": 1}, "spawn": {"rpm": 1}});
        let client =
            json!({"name": "tester", "handlers": ["list_skills", "get_audit_log", "spawn_agent"]});
        json!({"mcp_client_registry": {CLIENT_ID: client}, "mcp_rate_limits": {CLIENT_ID: limits}})
            .to_string()
    };
    sandbox.write(".agent-project-settings.yml", team(json!({"rpm": 1})));
    let mut server = sandbox.serve();
    for (handler, burst) in [("list_skills", 10), ("get_audit_log", 5), ("spawn_agent", 2)] {
        assert_eq!(
            (0..99).take_while(|_| server.outcome(handler, &json!({})) != "rate_limit").count(),
            burst
        );
    }
    sandbox.write(".agent-project-settings.yml", team(json!({"rpm": 1, "burst": u32::MAX})));
    let data = server.error("list_skills", &json!({}))["data"].take();
    assert_eq!(data["retry"], "after_wait");
    assert!((1..=60_000).contains(&data["retry_after_ms"].as_u64().unwrap()), "{data}");
    assert_eq!(server.error("resources/list", &json!({}))["code"], -31002);
}

#[test]
fn a_flood_of_tokens_is_rate_limited_and_allows_no_replay() {
    let sandbox = Sandbox::new();
    let slow = json!({"rpm": 1, "burst": 1});
    sandbox.configure(&json!({"mcp_rate_limits": {CLIENT_ID: {"readonly": slow, "audit_read": slow, "spawn": slow}}}));
    let (mut server, first) = (sandbox.serve_anonymously(), fresh_token());
    assert_eq!(server.outcome("list_skills", &first), "ok");
    for _ in 0..50 {
        assert_eq!(server.outcome("list_skills", &fresh_token()), "rate_limit");
    }
    assert_eq!(server.outcome("get_audit_log", &fresh_token()), "rate_limit");
    assert_auth_fails(&sandbox, &mut server, &first, "auth_replay");
}

#[test]
fn calls_are_refused_while_the_settings_are_invalid() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    sandbox.write(
        ".agent-settings.yml",
        "name: a\nmcp_rate_limits: {00000000000000a1: {spawn: {rpm: many}}}\n",
    );
    let data = server.error("list_skills", &json!({}))["data"].take();
    assert_eq!(data["reason"], "settings_invalid");
    assert_starts_with(data["hint"].as_str().unwrap(), ".agent-settings.yml:2: ");
    std::fs::remove_file(sandbox.path(".agent-settings.yml")).unwrap();
    assert_eq!(server.outcome("list_skills", &json!({})), "ok");
}

#[test]
fn sign_adds_a_token_to_each_request_and_changes_nothing_else() {
    let sandbox = Sandbox::new();
    let call = r#"{"jsonrpc":"2.0","id":1.0,"method":"list_skills"}"#;
    let tool = request(
        2,
        "tools/call",
        &json!({"name": "list_skills", "_meta": {"skillgate/authorization": "old"}}),
    );
    let input = format!("\u{feff}{call}\r\n[{call},{call}]\nnot JSON\n{tool}");
    sandbox.write_with_mode("copy.key", KEY, 0o644);
    for arguments in
        [&["sign", "--client", "tester"][..], &["--client", CLIENT_ID, "sign", "--key", "copy.key"]]
    {
        let signed = Output::of(&mut sandbox.command(arguments), &input).success();
        assert_contains(&signed, "\nnot JSON\n");
        assert_contains(&signed, r#""id":1.0,"#);
        let served = Output::of(&mut sandbox.command(&[]), signed).success();
        assert_eq!(served.matches("\"total\":1").count(), 4, "{served}");
    }
    sandbox.run_line("sign").assert_exit(2, "--client");
    sandbox.run_line("sign --client nobody").assert_exit(1, "nobody");
}

#[test]
fn no_token_or_key_reaches_any_output() {
    let sandbox = Sandbox::new();
    let secret = fresh_token();
    let text = secret["authorization"].as_str().unwrap();
    let api_key = format!("sk-ant-{}", "x".repeat(30));
    let mut input = request(0, "list_skills", &secret).repeat(2);
    for leaked in [text, &api_key] {
        input += &request(1, leaked, &secret);
        input += &request(2, "get_skill", &json!({"slug": leaked, "session_id": leaked}));
        input += &request(3, "get_skill", &json!({"slug": "mail", "file": leaked}));
        input += &request(4, "list_pitfalls", &json!({"domain": leaked}));
        input += &request(5, "list_skills", &json!({leaked: leaked}));
        input += &request(6, "tools/call", &json!({"name": leaked, "arguments": secret}));
        input += &request(7, "resources/read", &json!({"uri": format!("skill://{leaked}")}));
        input.extend(["{\"authorization\":\"", leaked, "\"\n"]);
    }
    input +=
        &request(8, "get_skill", &json!({"slug": "mail", "file": format!("../../../{KEY_FILE}")}));
    input += &request(9, "get_audit_log", &json!({}));
    let output =
        Output::of(sandbox.command(&["--client", "tester"]).env("SKILLGATE_LOG", "trace"), input);
    assert_eq!(output.json_lines().len(), 20);
    let everything =
        [output.stdout, output.stderr, sandbox.read("../state/audit-log.jsonl")].concat();
    for secret in
        [&text[text.len() - 32..], &api_key, KEY.trim(), &sandbox.read("../state/audit.key")]
    {
        assert_lacks(&everything, secret);
    }
}

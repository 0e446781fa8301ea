//! Every error but the refusals of a spawn.

use std::time::Duration;

use serde_json::{Value, json};

use super::recorder::{Dialect, Recorder, snapshot, snapshot_each_dialect, snapshot_each_revision};
use crate::support::{CLIENT_ID, KEY, fresh_token, now_ms, token};

const NONCE: &str = "0000000000000001";

/// Credentials in the form that `_meta` takes.
fn as_meta(credentials: &Value) -> Value {
    json!({
        "skillgate/authorization": credentials["authorization"],
        "skillgate/timestamp_ms": credentials["timestamp_ms"],
    })
}

/// Makes each gate refuse `call`, which is given the request's `_meta`, and then the audit log.
fn fail_at_each_gate(recorder: &mut Recorder, call: fn(&mut Recorder, Value)) {
    recorder.heading("A token signed with another key");
    call(recorder, as_meta(&token(CLIENT_ID, "another key", NONCE, now_ms())));

    recorder.heading("A token from long ago");
    call(recorder, as_meta(&token(CLIENT_ID, KEY, NONCE, 1_000)));

    recorder.heading("No permission");
    recorder.sandbox.configure(&json!({"mcp_client_registry": {CLIENT_ID: {"handlers": []}}}));
    call(recorder, json!({}));

    recorder.heading("Broken settings");
    recorder.sandbox.configure(&json!({"mcp_server_enabled": "maybe"}));
    call(recorder, json!({}));

    recorder.heading("The last call within the rate limit, and one more");
    let limits = json!({"readonly": {"rpm": 1, "burst": 1}});
    recorder.sandbox.configure(&json!({"mcp_rate_limits": {CLIENT_ID: limits}}));
    recorder.restart(&["--client", "tester"], &[]);
    call(recorder, json!({}));
    call(recorder, json!({}));

    recorder.heading("A file where the state folder should be");
    recorder.sandbox.configure(&json!({}));
    recorder.sandbox.write("file", "");
    recorder.restart(&["--client", "tester", "--state-dir", "file"], &[]);
    call(recorder, json!({}));
}

#[test]
fn errors_of_handlers() {
    snapshot_each_dialect("handler_errors", |recorder| {
        recorder.handler("get_skill", json!({}));
        recorder.handler("get_skill", json!({"slug": "mall"}));
        recorder.handler("get_skill", json!({"slug": "mail", "file": "../../team.md"}));
        recorder.handler("get_spawn", json!({"spawn_id": "0000000000000000"}));
        fail_at_each_gate(recorder, |recorder, meta| {
            recorder.handler_with_meta("list_skills", json!({"tier": "frontend"}), meta);
        });
    });
}

#[test]
fn errors_of_mcp_methods() {
    snapshot_each_revision("mcp_errors", |recorder| {
        recorder.method("tools/call", json!({}));
        recorder.method("tools/call", json!({"name": "none"}));
        recorder.method("tools/call", json!({"name": "list_skills", "arguments": []}));
        recorder.method("skills/list", json!({"cursor": "x"}));
        recorder.method("skills/get", json!({"uri": "skill://none/SKILL.md"}));
        recorder.method("resources/read", json!({}));
        for uri in [
            "skill://none/SKILL.md",
            "skill://mail/none.md",
            "skill://mail/../../team.md",
            "skillgate://none",
            "other://mail",
        ] {
            recorder.method("resources/read", json!({"uri": uri}));
        }
        recorder.method("resources/directory/read", json!({"uri": "skill://mail/none"}));
        recorder.method("prompts/get", json!({"name": "none"}));
        recorder.method("completion/complete", json!({}));
        recorder.method("resources/subscribe", json!({}));
        recorder.method("resources/unsubscribe", json!({}));
        recorder.method("subscriptions/listen", json!({"notifications": 1}));
        fail_at_each_gate(recorder, |recorder, meta| {
            let params = json!({"uri": "skill://mail/notes/rates.md", "_meta": meta});
            recorder.method("resources/read", params);
        });
    });
}

#[test]
fn errors_of_the_protocol() {
    snapshot_each_dialect("protocol_errors", |recorder| {
        recorder.method("none", json!({}));
        recorder.method("ping", json!({"session_id": 1}));
        recorder.raw_line("not JSON");
        recorder.raw_line("[]");
        recorder.raw_line(r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#);
    });
}

#[test]
fn malformed_requests() {
    snapshot("malformed_requests", Dialect::Direct, |recorder| {
        recorder.raw_line("7");
        recorder.raw_line(r#"{"id":1,"method":"ping"}"#);
        recorder.raw_line(r#"{"jsonrpc":"2.0","id":1,"method":7}"#);
        recorder.raw_line(r#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"ping"}"#);
        recorder.raw_line(r#"{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}"#);
        let nested = "[".repeat(70) + &"]".repeat(70);
        recorder.raw_line(&format!(r#"{{"jsonrpc":"2.0","id":1,"params":{nested}}}"#));
        recorder.raw_line(&"x".repeat(1_100_000));
        recorder.method("ping", json!({"_meta": 1}));
        for revision in [json!(1), json!("1999-01-01"), json!("2026-07-28")] {
            let meta = json!({"io.modelcontextprotocol/protocolVersion": revision});
            recorder.method("ping", json!({"_meta": meta}));
        }
    });
}

#[test]
fn bad_arguments() {
    snapshot("bad_arguments", Dialect::Direct, |recorder| {
        recorder.sandbox.skill(".claude/skills/frontend/review", "Reviews a page");
        recorder.restart(&["--client", "tester"], &[]);
        for (handler, arguments) in [
            ("list_skills", json!({"qeury": "a"})),
            ("list_skills", json!({"limit": "1"})),
            ("list_skills", json!({"limit": 0})),
            ("list_skills", json!({"limit": 1_001})),
            ("list_skills", json!({"tier": "none"})),
            ("list_skills", json!({"query": ""})),
            ("list_skills", json!({"query": "a\0"})),
            ("list_skills", json!({"cursor": "x"})),
            ("get_skill", json!({"slug": "review"})),
            ("get_skill", json!({"slug": "mail", "tier": "core"})),
            ("get_skill", json!({"slug": "mail", "file": "none.md"})),
            ("get_skill", json!({"slug": "mail", "file": "stamp.png"})),
            ("get_skill", json!({"slug": "mail", "offset": 9_999})),
            ("list_agents", json!({"personas": [7]})),
            ("get_audit_log", json!({"since": "yesterday"})),
            ("get_audit_log", json!({"cursor": "x"})),
            ("get_spawn", json!({"spawn_id": "x"})),
            ("spawn_agent", json!({"description": "d"})),
        ] {
            recorder.handler(handler, arguments);
        }
    });
}

#[test]
fn each_cause_of_a_failed_authentication() {
    snapshot("authentication", Dialect::Direct, |recorder| {
        let call = |recorder: &mut Recorder, heading: &str, mut params: Value| {
            recorder.heading(heading);
            params["tier"] = "frontend".into();
            recorder.handler("list_skills", params);
        };
        let key_file = format!("state/mcp_client_secrets/{CLIENT_ID}.key");
        let set_key_age = |recorder: &Recorder, days: u64| {
            recorder.sandbox.set_age(&key_file, Duration::from_secs(days * 86_400 + 60));
        };

        let settings = json!({"mcp_client_registry": {CLIENT_ID: {"require_token": true}}});
        recorder.sandbox.configure(&settings);
        call(recorder, "The client must sign", json!({}));
        recorder.restart(&[], &[]);
        call(recorder, "No token and no --client", json!({}));
        call(recorder, "Not a token", json!({"authorization": "x"}));
        call(recorder, "An unknown client", token("00000000000000a2", KEY, NONCE, now_ms()));
        set_key_age(recorder, 80);
        let used_twice = fresh_token();
        call(recorder, "An old key", used_twice.clone());
        call(recorder, "The same token again", used_twice);
        set_key_age(recorder, 90);
        call(recorder, "An expired key", fresh_token());
        std::fs::remove_file(recorder.sandbox.path(&key_file)).unwrap();
        call(recorder, "No key", fresh_token());
    });
}

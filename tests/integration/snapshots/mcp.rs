//! The methods and notifications that MCP defines.

use serde_json::json;

use super::recorder::{Dialect, Recorder, snapshot, snapshot_each_dialect, snapshot_each_revision};
use crate::support::{CLIENT_ID, stateless};

fn allow_only(recorder: &Recorder, handlers: &[&str]) {
    let settings = json!({"mcp_client_registry": {CLIENT_ID: {"handlers": handlers}}});
    recorder.sandbox.configure(&settings);
}

/// Replaces a skill in one step, so that the server sees one change and never half a file.
fn change_mail_skill(recorder: &mut Recorder) {
    recorder.sandbox.skill("../draft/mail", "Sorts mail faster");
    let [draft, skill] = ["../draft", ".claude/skills"]
        .map(|folder| recorder.sandbox.path(folder).join("mail/SKILL.md"));
    std::fs::rename(draft, skill).unwrap();
    recorder.note("the description of the skill `mail` changes");
}

#[test]
fn initialize_and_discover() {
    snapshot("initialize", Dialect::Direct, |recorder| {
        recorder.method("server/discover", json!({}));
        for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] {
            let client = json!({"name": "test", "version": "0"});
            let params =
                json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
            recorder.method("initialize", params);
        }
        recorder.heading("With no identity");
        recorder.restart(&[], &[]);
        recorder.method("initialize", json!({}));
    });
}

#[test]
fn the_whole_tool_list() {
    snapshot("tools", Dialect::Direct, |recorder| recorder.method("tools/list", json!({})));
}

#[test]
fn skills_resources_prompts_and_completion() {
    snapshot_each_revision("mcp_methods", |recorder| {
        recorder.method("ping", json!({}));
        recorder.method("skills/list", json!({}));
        recorder.method("skills/get", json!({"uri": "skill://mail/SKILL.md"}));
        recorder.method("resources/list", json!({}));
        recorder.method("resources/templates/list", json!({}));
        for uri in [
            "skill://mail/SKILL.md",
            "skill://mail/notes/rates.md",
            "skill://mail/stamp.png",
            "skillgate://settings",
            "skillgate://modules",
            "skillgate://linked-projects",
        ] {
            recorder.method("resources/read", json!({"uri": uri}));
        }
        recorder.method("resources/directory/read", json!({"uri": "skill://mail"}));
        recorder.method("prompts/list", json!({"cursor": ""}));
        recorder.method("prompts/get", json!({"name": "mail", "arguments": {"task": "Sort it"}}));
        recorder.method("prompts/get", json!({"name": "planner"}));
        let template = json!({"type": "ref/resource", "uri": "skill://{+skill}/{+file}"});
        let prompt = json!({"type": "ref/prompt", "name": "mail"});
        for (reference, name) in [(template, "skill"), (prompt, "task")] {
            let params = json!({"ref": reference, "argument": {"name": name, "value": "m"}});
            recorder.method("completion/complete", params);
        }
    });
}

#[test]
fn lists_of_a_client_with_few_permissions() {
    snapshot_each_revision("restricted_lists", |recorder| {
        allow_only(recorder, &["list_pitfalls"]);
        recorder.restart(&["--client", "tester"], &[]);
        for list in ["tools", "skills", "resources", "resources/templates", "prompts"] {
            recorder.method(&format!("{list}/list"), json!({}));
        }
        recorder.method("server/discover", json!({}));
    });
}

#[test]
fn notifications_after_a_handshake() {
    snapshot("notifications", Dialect::Handshake("2025-11-25"), |recorder| {
        recorder.method("resources/subscribe", json!({"uri": "skill://mail/SKILL.md"}));
        // A change of a list is sure to be noticed only once the client has had that list.
        recorder.server.result("prompts/list", &json!({}));
        recorder.note("the client lists the prompts");
        recorder.audit_events();
        change_mail_skill(recorder);
        recorder.notifications(3);
        recorder.method("resources/unsubscribe", json!({"uri": "skill://mail/SKILL.md"}));
        let settings = json!({"mcp_client_registry": {CLIENT_ID: {"handlers": ["list_pitfalls"]}}});
        let draft = recorder.sandbox.write("../draft.yml", settings.to_string());
        std::fs::rename(draft, recorder.sandbox.path(".agent-settings.yml")).unwrap();
        recorder.note("the client loses all permissions but `list_pitfalls`");
        recorder.messages(3);
    });
}

#[test]
fn a_stream_of_notifications() {
    snapshot("subscriptions_listen", Dialect::Stateless, |recorder| {
        let filter = json!({
            "toolsListChanged": true,
            "promptsListChanged": true,
            "resourcesListChanged": true,
            "resourceSubscriptions": ["skill://mail/SKILL.md"],
        });
        recorder.send("subscriptions/listen", json!({"notifications": filter}));
        recorder.messages(1);
        recorder.audit_events();
        change_mail_skill(recorder);
        recorder.notifications(3);
        recorder.server.close_input();
        recorder.note("the input ends");
        recorder.messages(1);
        assert_eq!(recorder.server.wait(), (Some(0), Vec::new()));
        recorder.audit_events();
    });
}

#[test]
fn batches_and_ids() {
    snapshot_each_dialect("batches", |recorder| {
        recorder.raw_line(r#"{"jsonrpc":"2.0","id":"text","method":"ping"}"#);
        let batch = json!([
            {"jsonrpc": "2.0", "id": 1, "method": "ping"},
            {"jsonrpc": "2.0", "method": "notifications/initialized"},
            {"jsonrpc": "2.0", "id": 2, "method": "initialize"},
            {"jsonrpc": "2.0", "id": 3, "method": "spawn_agent"},
            {"jsonrpc": "2.0", "id": 4, "method": "subscriptions/listen"},
            {"jsonrpc": "2.0", "id": 5, "method": "ping", "params": stateless(json!({}))},
            7,
        ]);
        recorder.raw_line(&batch.to_string());
    });
}

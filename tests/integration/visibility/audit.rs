//! Hidden skills in the audit log.

use serde_json::{Value, json};

use super::{as_other, set_rules, with_hidden_skills};
use crate::support::{Server, assert_contains, assert_lacks, column};

fn calls_for_hidden_skills() -> [(&'static str, Value); 7] {
    [
        ("get_skill", json!({"slug": "vault"})),
        ("get_skill", json!({"slug": "mail", "file": "quill/ink.txt"})),
        ("prompts/get", json!({"name": "vault"})),
        ("skills/get", json!({"uri": "skill://vault/SKILL.md"})),
        ("skills/get", json!({"uri": "skill://mail/quill/SKILL.md"})),
        ("resources/read", json!({"uri": "skill://mail/quill/ink.txt"})),
        ("resources/directory/read", json!({"uri": "skill://mail/quill"})),
    ]
}

#[test]
fn the_log_has_the_true_reason() {
    let sandbox = with_hidden_skills();
    let mut server = sandbox.serve();
    for (method, params) in calls_for_hidden_skills() {
        assert_eq!(server.outcome(method, &params), "skill_not_found", "{params}");
        assert_eq!(sandbox.last_event()["reason"], "skill_not_shown", "{params}");
    }
    for params in [json!({"slug": "other"}), json!({"slug": "mail", "file": "vault"})] {
        server.error("get_skill", &params);
        assert_eq!(sandbox.last_event()["reason"], "skill_not_found", "{params}");
    }
}

#[test]
fn a_client_reads_only_of_the_skills_that_it_sees() {
    let sandbox = with_hidden_skills();
    let mut server = sandbox.serve();
    for (method, params) in calls_for_hidden_skills() {
        server.result(method, &as_other(&params));
    }
    server.error("get_skill", &as_other(&json!({"slug": "vaults"})));
    let digest = server.result("get_skill", &as_other(&json!({"slug": "mail"})))["digest"].take();
    std::fs::remove_dir_all(sandbox.path(".claude/skills/vault")).unwrap();

    let filter = json!({"action_filter": "mcp_handler_invoked", "limit": 1});
    let log = server.result("get_audit_log", &filter);
    assert_eq!(column(&log["events"], "skill"), ["mail"]);
    assert_eq!(log["truncated"], false);
    assert_lacks(&log.to_string(), digest.as_str().unwrap());
}

#[test]
fn a_client_cannot_probe_for_a_hidden_skill_through_the_log() {
    let log_after_asking_for = |slug: &str| {
        let sandbox = with_hidden_skills();
        let mut server = sandbox.serve();
        server.error("get_skill", &json!({"slug": slug}));
        server.result("list_skills", &json!({}));
        let page = server.result("get_audit_log", &json!({"limit": 1}));
        let cursor = page["next_cursor"].as_str().unwrap();
        let rest = server.result("get_audit_log", &json!({"limit": 1, "cursor": cursor}));
        (cursor.split_once('-').unwrap().1.to_owned(), rest["events"][0]["reason"].clone())
    };
    assert_eq!(log_after_asking_for("vault"), log_after_asking_for("other"));
}

#[test]
fn its_own_earlier_reads_go_when_a_skill_is_hidden() {
    let sandbox = with_hidden_skills();
    set_rules(&sandbox, &json!({}));
    let mut server = sandbox.serve();
    server.result("get_skill", &json!({"slug": "vault"}));
    assert_contains(&server.result("get_audit_log", &json!({})).to_string(), "vault");
    set_rules(&sandbox, &json!({"deny": ["vault"]}));
    assert_lacks(&server.result("get_audit_log", &json!({})).to_string(), "vault");
}

#[test]
fn the_framework_log_is_not_shown() {
    let sandbox = with_hidden_skills();
    let file = sandbox.write("framework.jsonl", "{\"action\": \"read\", \"what\": \"vault\"}\n");
    let mut command = sandbox.command(&["--client", "tester"]);
    let mut server = Server::start(command.env("CEO_AUDIT_LOG_PATH", file));
    let params = json!({"source": "framework"});
    assert_eq!(server.result("get_audit_log", &as_other(&params))["total_returned"], 1);
    let log = server.result("get_audit_log", &params);
    assert_eq!(log["total_returned"], 0);
    assert_contains(&log["warnings"].to_string(), "the framework log isn't shown");
}

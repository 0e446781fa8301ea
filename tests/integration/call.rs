//! `skillgate call`.

use serde_json::json;
use skillgate::settings::layers::LOCAL_FILE;

use crate::support::{CLIENT_ID, Sandbox, assert_contains, assert_starts_with};

#[test]
fn prints_escaped_text_or_json() {
    let sandbox = Sandbox::new();
    sandbox.write("skills/loud/SKILL.md", "Rings\u{7} and \u{1b}[2Jclears\r\n");
    assert_eq!(
        sandbox.run_line("call get_skill slug=loud").success(),
        "Rings\\u{7} and \\u{1b}[2Jclears\n"
    );
    assert_eq!(sandbox.json("call list_skills limit=1 --json")["next_cursor"], "1");
    assert_eq!(sandbox.last_event()["transport"], "cli");
}

#[test]
fn signs_when_the_client_requires_a_token() {
    let sandbox = Sandbox::new();
    sandbox.configure(&json!({"mcp_client_registry": {CLIENT_ID: {"require_token": true}}}));
    assert!(sandbox.run_line("call list_skills").success().contains("Sorts mail"));
    std::fs::remove_dir_all(sandbox.path("state")).unwrap();
    sandbox.run_line("call list_skills").assert_exit(1, "skillgate client rotate");
}

#[test]
fn exits_1_on_a_failure_and_2_on_wrong_usage() {
    let sandbox = Sandbox::new();
    sandbox.run_line("call get_skill slug=mial").assert_exit(1, "Did you mean mail?");
    let failed = sandbox.run_line("call get_skill --json");
    assert_eq!(failed.code, 1);
    assert_contains(&failed.stdout, "\"code\": -32602");
    sandbox.run_line("call get_skill mail").assert_exit(2, "KEY=VALUE");
    sandbox.run_line("call get_skills").assert_exit(2, "there is no handler");
    sandbox.configure(&json!({"mcp_client_registry": {"00000000000000b2": {"name": "other"}}}));
    sandbox.run_line("call list_skills").assert_exit(2, "--client");
    sandbox.run_line("call list_skills --client other").assert_exit(1, "acl_missing_handler");
}

#[test]
fn global_flags_apply_before_and_after_the_command() {
    let sandbox = Sandbox::new();
    sandbox.skill("../one/a", "One");
    sandbox.skill("../two/b", "Two");
    assert_eq!(sandbox.json("--skills ../one call list_skills --skills=../two --json")["total"], 3);
}

#[test]
fn broken_settings_are_the_first_thing_that_it_says() {
    let other = json!({"00000000000000b2": {"name": "other", "require_token": true}});
    for (clients, line) in [
        (json!({}), "call list_skills"),
        (other.clone(), "call list_skills"),
        (other, "call list_skills --client other"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(".agent-settings.yml", json!({"mcp_client_registry": clients}).to_string());
        sandbox.write(LOCAL_FILE, "\na: [");
        let output = sandbox.run_line(line);
        assert_starts_with(&output.stderr, &format!("error: {LOCAL_FILE}:2: not valid YAML"));
        output.assert_exit(1, "reason: settings_invalid");
    }
}

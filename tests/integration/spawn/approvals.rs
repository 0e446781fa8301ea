//! Which changes need `skillgate approve` again, and which don't.

use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{approve, project, set_hooks, task};
use crate::support::{Sandbox, assert_contains, assert_lacks, hook_doing};

/// Version 0.1.0 wrote `approval.json` for the settings there, in the root `/skillgate-fixture`.
/// `hashed.json` is the text that it hashed.
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/approval-v1");
const CLAUDE_FILE: &str = ".claude/settings.json";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(Path::new(FIXTURE).join(name)).unwrap()
}

/// The approval that version 0.1.0 stores for the fixture's settings in `root`.
pub fn first_format_approval(root: &Path) -> String {
    let hashed = fixture("hashed.json").replace("\"/skillgate-fixture\"", &json!(root).to_string());
    json!({"v": 1, "sha256": hex::encode(Sha256::digest(hashed))}).to_string()
}

pub fn with_fixture_settings() -> Sandbox {
    Sandbox::with(&[
        (".agent-project-settings.yml", &fixture("settings.yml")),
        (CLAUDE_FILE, &fixture("claude-settings.json")),
    ])
}

fn approved_by_version_0_1_0() -> Sandbox {
    let sandbox = with_fixture_settings();
    sandbox.write("../state/approval.json", first_format_approval(&sandbox.root()));
    sandbox
}

fn dry_run(sandbox: &Sandbox) -> String {
    sandbox.serve().outcome("spawn_agent", &task(json!({"dry_run": true})))
}

fn deny(sandbox: &Sandbox, rules: &[&str]) {
    sandbox.write(CLAUDE_FILE, json!({"permissions": {"deny": rules}}).to_string());
}

#[test]
fn the_tests_make_the_same_approval_as_version_0_1_0() {
    assert_eq!(first_format_approval(Path::new("/skillgate-fixture")), fixture("approval.json"));
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn an_approval_from_version_0_1_0_is_valid_until_the_user_changes_something() {
    for spawn in [
        json!({"allow_edits": true}),
        json!({"budget": {"per_day_usd": 1000}}),
        json!({"runners": {"claude": {"extra_env": ["SECRET"]}}}),
        json!({"runners": {"opencode": {"command": ["sh"]}}}),
    ] {
        let sandbox = approved_by_version_0_1_0();
        assert_eq!(dry_run(&sandbox), "ok");
        sandbox.configure(&json!({"skillgate": {"spawn": spawn}}));
        assert_eq!(dry_run(&sandbox), "not_approved", "{spawn}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "version 0.1.0 didn't run on Windows")]
fn an_approval_from_version_0_1_0_learns_the_deny_rules_when_it_is_used() {
    let sandbox = approved_by_version_0_1_0();
    assert_eq!(dry_run(&sandbox), "ok");
    sandbox.write(CLAUDE_FILE, fixture("claude-settings.json").replace("\"Agent(planner)\"", ""));
    assert_eq!(dry_run(&sandbox), "not_approved");
}

#[test]
fn going_back_to_approved_hooks_does_not_ask_again() {
    let sandbox = project("true", json!({}));
    set_hooks(&sandbox, "Agent", &[hook_doing("echo first")]);
    let first = sandbox.read(CLAUDE_FILE);
    set_hooks(&sandbox, "Agent", &[hook_doing("echo second")]);
    sandbox.write(CLAUDE_FILE, first);
    assert_eq!(dry_run(&sandbox), "ok");
}

#[test]
fn only_the_newest_64_approvals_are_kept() {
    let sandbox = project("true", json!({}));
    let use_version = |version: usize| {
        sandbox.write(CLAUDE_FILE, json!({"env": {"VERSION": version}}).to_string());
    };
    for version in 0..=64 {
        use_version(version);
        approve(&sandbox);
    }
    use_version(1);
    assert_eq!(dry_run(&sandbox), "ok");
    use_version(0);
    assert_eq!(dry_run(&sandbox), "not_approved");
}

#[test]
fn removing_a_deny_rule_for_agents_needs_approval_once() {
    let sandbox = project("true", json!({}));
    deny(&sandbox, &["Agent(planner)", "Task(tester)", "Bash(rm *)"]);
    assert_eq!(dry_run(&sandbox), "ok");
    deny(&sandbox, &["Task(tester)", "Agent(planner)"]);
    assert_eq!(dry_run(&sandbox), "ok");
    deny(&sandbox, &["Task(tester)"]);
    assert_eq!(dry_run(&sandbox), "not_approved");
    let shown = sandbox.run_line("approve --yes").success();
    assert_contains(&shown, "No longer denied: [\"Agent(planner)\"]");

    for rules in [&["Task(tester)"][..], &["Task(tester)", "Agent(planner)"], &["Task(tester)"]] {
        deny(&sandbox, rules);
        assert_eq!(dry_run(&sandbox), "ok");
    }
    deny(&sandbox, &[]);
    assert_eq!(dry_run(&sandbox), "not_approved");
}

#[test]
fn approve_shows_edits_models_and_caps() {
    let models = json!({"large": {"usd_per_million_tokens": {"input": 5}}});
    let spawn: Value = json!({
        "allow_edits": true,
        "budget": {"per_day_usd": 20, "per_month_usd": 200},
        "runners": {"local": {"models": models, "resume_args": ["--go-on"]}},
    });
    let shown = project("true", spawn).run_line("approve").success();
    assert_contains(&shown, "`access: edit` is allowed");
    assert_contains(&shown, "a day: $20.00; a month: $200.00");
    assert_contains(&shown, &format!("models: {models}"));
    assert_contains(&shown, "and resume: [\"--go-on\"]");
}

#[test]
fn approve_shows_a_preset_in_full_only_if_the_settings_change_it() {
    let spawn = json!({"runners": {"codex": {"timeout_seconds": 5}}});
    let shown = project("true", spawn).run_line("approve").success();
    assert_contains(&shown, "CODEX_API_KEY");
    assert_contains(&shown, "skillgate settings get skillgate.spawn.runners.gemini");
    assert_lacks(&shown, "GEMINI_API_KEY");
}

#[test]
fn damaged_approvals_admit_nothing_and_are_not_overwritten() {
    let sandbox = project("true", json!({}));
    sandbox.write("../state/approvals.json", "{\"v\":1,\"appr");
    assert_eq!(dry_run(&sandbox), "not_approved");
    sandbox.run_line("approve --yes").assert_exit(1, "approvals.json");
}

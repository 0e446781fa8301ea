//! `skillgate doctor`.

use std::time::Duration;

use serde_json::{Value, json};
use skillgate::platform::path::PathExt;
use skillgate::settings::layers::{CLAUDE_FILE, LOCAL_FILE};

use crate::support::{CLIENT_ID, KEY, Sandbox, assert_starts_with, stand_in};

fn project_without_findings() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", ".agent-settings*\n");
    sandbox
}

/// Checks that the one finding starts with `expected`, and that the exit code matches its severity.
#[track_caller]
fn assert_only_finding(sandbox: &Sandbox, expected: &str) {
    let output = sandbox.run_line("doctor");
    let lines: Vec<&str> = output.stdout.lines().collect();
    assert_eq!(lines.len(), 2, "{expected}: {output:#?}");
    assert_starts_with(lines[0], expected);
    assert_eq!(output.code, i32::from(expected.starts_with("error")));
}

#[test]
fn names_the_file_and_line_of_each_problem() {
    let client = |fields: &str| format!("mcp_client_registry:\n  {CLIENT_ID}:\n    {fields}\n");
    let entry = |fields: &str| format!("{{\"mcpServers\": {{\n\"skillgate\": {{{fields}}}}}}}");
    let codex = "\n[mcp_servers.skillgate]\ncommand = 'skillgate'\nargs = ['--client', 'tester']\n\
                 env_vars = ['CEO_SOTA_DISABLE', 'XDG_STATE_HOME']";
    let hook = r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command",
        "command": "sh \"$CLAUDE_PROJECT_DIR\"/gate.sh > $CLAUDE_PROJECT_DIR/log"}]}]}}"#;
    let team = "| Role | Primary skill |\n|---|---|\n| Clerk | `mail` |\n| Courier | `mial` |\n";
    for (file, text, severity, found) in [
        (LOCAL_FILE, "\na: [", "error", "2: not valid YAML"),
        (LOCAL_FILE, "mcp_server_enabled: false", "warning", "1: the server is off"),
        (LOCAL_FILE, &client("handlers: ['*']"), "error", "3: a wildcard"),
        (LOCAL_FILE, &client("handlers: []"), "warning", "2: this client may call nothing"),
        (LOCAL_FILE, &client("handlers: [get_skil]"), "warning", "3: there is no handler"),
        (LOCAL_FILE, "personas: {default: [qa]}", "warning", "1: no persona file has the id `qa`"),
        (".agent-settings", "a=1", "warning", " has the old flat format"),
        (".gitignore", "*.yml", "warning", " ignores .agent-project-settings.yml"),
        (".mcp.json", "{\n[", "error", "2: not valid JSON"),
        (".mcp.json", &entry(r#""command": "skillgate""#), "error", "2: the entry names no client"),
        (
            ".mcp.json",
            &entry(r#""command": "skillgate", "args": ["--client=x"]"#),
            "error",
            "2: there is no client `x`",
        ),
        (
            ".mcp.json",
            &entry(r#""command": "skillgate", "args": ["--port"]"#),
            "error",
            "2: the entry's `args` start no server",
        ),
        (
            ".mcp.json",
            &entry(r#""command": "/gone/wrapper""#),
            "warning",
            "2: `/gone/wrapper` is not",
        ),
        (
            "opencode.json",
            r#"{"mcp": {"skillgate": {"command": ["skillgate", "--client", "x"]}}}"#,
            "error",
            "1: there is no client `x`",
        ),
        (
            ".mcp.json",
            &entry(r#""command": "skillgate", "args": ["--client=tester"], "disabled": true"#),
            "warning",
            "2: the entry is switched off",
        ),
        (".codex/config.toml", codex, "warning", "2: Codex hides SKILLGATE_SPAWN_DEPTH"),
        (
            CLAUDE_FILE,
            "{\"hooks\": {\n\"PreToolUse\": 1}}",
            "error",
            "2: `hooks.PreToolUse` must be a list",
        ),
        (CLAUDE_FILE, hook, "warning", "1: the hook names gate.sh, which doesn't exist"),
        (".claude/team.md", team, "warning", "4: `Courier` names the skill `mial`"),
        (".claude/pitfalls-catalog.yaml", "a: 1\nb: [", "warning", "2: not valid YAML"),
        ("skills/x/SKILL.md", "---\nname: x\ndescription: a: b\n---\n", "warning", "3: "),
    ] {
        let sandbox = project_without_findings();
        sandbox.write(file, text);
        assert_only_finding(&sandbox, &format!("{severity}: {file}:{found}"));
    }
}

#[test]
fn reports_each_breach_of_the_skill_format() {
    let skill = |fields: &str| format!("---\n{fields}\n---\nBody\n");
    let long = format!("name: x\ndescription: {}", "é".repeat(1_400));
    let needs = format!("name: x\ndescription: d\ncompatibility: {}", "a".repeat(501));
    for (folder, text, found) in [
        ("Bad_Name", skill("name: Bad_Name\ndescription: d"), "2: the name `Bad_Name` isn't up to"),
        ("a--b", skill("description: d\nname: a--b"), "3: the name `a--b` isn't up to"),
        ("charts", skill("name: acme\ndescription: d"), "2: the name `acme` isn't that of its"),
        ("x", skill("description: d"), "1: has no `name`; write `name: x`"),
        ("x", skill("name: x\ndescription:"), "3: has no `description`"),
        ("x", skill(&long), "3: the `description` has 1400 characters"),
        ("x", skill(&needs), "4: the `compatibility` has 501 characters"),
        ("x", "# Mail\n\nSorts it.\n".to_owned(), "1: has no frontmatter"),
        ("x", String::new(), " is empty"),
        ("x", "\n".to_owned(), " is empty"),
    ] {
        for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
            let sandbox = project_without_findings();
            let file = format!("skills/{folder}/SKILL.md");
            sandbox.write(&file, text);
            assert_only_finding(&sandbox, &format!("warning: {file}:{found}"));
        }
    }
}

#[test]
fn a_skill_at_the_limits_of_the_format_has_no_finding() {
    let sandbox = project_without_findings();
    sandbox.skill(&format!("skills/{}", "a".repeat(64)), &"é".repeat(1_024));
    sandbox.run_line("doctor --strict").success();
}

#[test]
fn a_missing_key_is_a_finding_only_where_tokens_are_required() {
    let sandbox = project_without_findings();
    std::fs::remove_dir_all(sandbox.path("state")).unwrap();
    sandbox.run_line("doctor --strict").success();
    sandbox.configure(&json!({"mcp_client_registry": {CLIENT_ID: {"require_token": true}}}));
    assert_only_finding(&sandbox, "error: state/mcp_client_secrets/");
}

#[test]
fn a_bad_key_is_an_error_only_where_tokens_are_required() {
    let file = format!("state/mcp_client_secrets/{CLIENT_ID}.key");
    for (require_token, mode, days, severity, found) in [
        (true, 0o644, 0, "error", "isn't private"),
        (false, 0o644, 0, "warning", "isn't private"),
        (true, 0o600, 80, "warning", "is 80 days old"),
        (false, 0o600, 91, "note", "is 91 days old"),
        (true, 0o600, 91, "error", "is 91 days old"),
    ] {
        let sandbox = project_without_findings();
        sandbox.configure(
            &json!({"mcp_client_registry": {CLIENT_ID: {"require_token": require_token}}}),
        );
        let key = sandbox.write_with_mode(&file, KEY, mode);
        sandbox.set_age(key, Duration::from_secs(days * 86_400 + 60));
        assert_only_finding(&sandbox, &format!("{severity}: {file}: {found}"));
    }
}

#[test]
fn checks_what_a_spawn_would_run() {
    let sandbox = project_without_findings();
    let use_runner = |program: &str| {
        let spawn = json!({"runner": "own", "runners": {"own": {"command": [program]}}});
        sandbox.write(LOCAL_FILE, json!({"skillgate": {"spawn": spawn}}).to_string());
    };
    use_runner(stand_in().to_str().unwrap());
    assert_only_finding(
        &sandbox,
        &format!("warning: {LOCAL_FILE}:1: the hooks and runners are not approved"),
    );
    use_runner("no-such-agent");
    sandbox.run_line("approve --yes").success();
    assert_only_finding(&sandbox, &format!("error: {LOCAL_FILE}:1: "));

    use_runner(stand_in().to_str().unwrap());
    let hooks =
        json!({"hooks": {"PreToolUse": [{"matcher": "Agent", "hooks": [{"type": "prompt"}]}]}});
    sandbox.write(CLAUDE_FILE, hooks.to_string());
    sandbox.run_line("approve --yes").success();
    assert_only_finding(
        &sandbox,
        &format!("error: {CLAUDE_FILE}:1: only Claude Code can run this hook"),
    );
}

#[test]
fn an_edited_audit_log_is_an_error() {
    let sandbox = project_without_findings();
    sandbox.run_line("call list_skills").success();
    let log = sandbox.state().join("audit-log.jsonl");
    sandbox.write(&log, sandbox.read(&log).replace("list_skills", "list_agents"));
    assert_only_finding(&sandbox, &format!("error: {}:", log.text()));
}

#[test]
fn strict_fails_on_warnings_and_json_has_the_fix() {
    let sandbox = project_without_findings();
    sandbox.run_line("doctor --strict").success();
    sandbox.write(LOCAL_FILE, "mcp_server_enabled: false");
    let output = sandbox.run_line("doctor --strict --json");
    let finding = json!({
        "rule": "client/access",
        "severity": "warning",
        "file": LOCAL_FILE,
        "line": 1,
        "message": "the server is off",
        "fix": "set it to true",
    });
    let expected =
        json!({"errors": 0, "warnings": 1, "notes": 0, "accepted": 0, "findings": [finding]});
    assert_eq!(
        (output.code, serde_json::from_str::<Value>(&output.stdout).unwrap()),
        (1, expected)
    );
}

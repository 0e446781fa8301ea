//! The project's hooks decide as they do natively, and a hook that can't decide refuses.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use skillgate::platform::path::PathExt;

use super::{approve, check_no_process_is_left, project, set_hooks, shell, task, variable_names};
use crate::support::{CRASH, Output, SHORT_TIMEOUT, Sandbox, Server, binary, hook_doing};

/// Blocks each role in its own words, and in one of the three forms that hooks use.
const BLOCKING_HOOK: &str = r#"
if-input-has '"subagent_type":"Backend' 'cat backend; exit 0'
if-input-has '"subagent_type":"Frontend' 'cat frontend >&2; exit 2'
cat other; exit 1"#;

/// The files that [`BLOCKING_HOOK`] prints.
const BLOCKS: [(&str, &str); 3] = [
    ("backend", r#"{"decision":"block","reason":"No «schema» skill:\n\t\"add one\" "}"#),
    ("frontend", "  Keine Fähigkeit — $HOME `id`\n\n"),
    (
        "other",
        r#"{"hookSpecificOutput":{"permissionDecision":"deny","permissionDecisionReason":"VETO \u2028 sk-0123456789abcdefghij"}}"#,
    ),
];

/// A hook that prints `verdict`.
fn hook_printing(verdict: &Value) -> Value {
    hook_doing(&format!("echo '{verdict}'"))
}

fn hook_deciding(decision: &str, reason: &str) -> Value {
    hook_printing(
        &json!({"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": reason}}),
    )
}

/// Why a spawn is refused, or null if it is admitted.
fn refusal_reason(sandbox: &Sandbox, more: Value) -> Value {
    sandbox.serve().call("spawn_agent", &task(more))["error"]["data"]["reason"].take()
}

/// Why `skillgate hook` denies a call, or null if it allows it.
fn run_skillgate_hook(sandbox: &Sandbox, input: &Value) -> Value {
    let printed = Output::of(&mut sandbox.command(&["hook"]), input.to_string()).success();
    if printed.is_empty() {
        return Value::Null;
    }
    let mut verdict = serde_json::from_str::<Value>(&printed).unwrap()["hookSpecificOutput"].take();
    assert_eq!(verdict["permissionDecision"], "deny");
    verdict["permissionDecisionReason"].take()
}

#[test]
fn a_block_reason_arrives_byte_for_byte() {
    let sandbox = project("touch ran", json!({}));
    let program = sandbox.program("hook", BLOCKING_HOOK);
    for (file, text) in BLOCKS {
        sandbox.write(file, text);
    }
    let hook = json!({"type": "command", "command": "${CLAUDE_PROJECT_DIR}/hook", "args": []});
    set_hooks(&sandbox, "Agent", &[hook]);
    for role in ["Backend Engineer", "Frontend Engineer", "Security Engineer"] {
        let mut hook = Command::new(&program);
        hook.current_dir(sandbox.root())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let direct =
            Output::of(&mut hook, json!({"tool_input": {"subagent_type": role}}).to_string());
        let printed: Value = serde_json::from_str(&direct.stdout).unwrap_or_default();
        let native = printed["reason"]
            .as_str()
            .or(printed["hookSpecificOutput"]["permissionDecisionReason"].as_str());
        assert_eq!(
            refusal_reason(&sandbox, json!({"agent_name": role})),
            native.unwrap_or(&direct.stderr)
        );
        assert_eq!(sandbox.last_event()["reason"], "governance_block");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn verdicts_are_ranked_and_only_deciding_hooks_count() {
    let sandbox = project("true", json!({}));
    let with = |mut hook: Value, key: &str, value: Value| {
        hook[key] = value;
        hook
    };
    let deny = hook_deciding("deny", "denied");
    for (matcher, hooks, expected) in [
        (
            "Task",
            vec![
                hook_deciding("ask", "asked"),
                hook_deciding("defer", "deferred"),
                hook_deciding("allow", ""),
            ],
            json!("deferred"),
        ),
        (
            "*",
            vec![
                hook_deciding("defer", "deferred"),
                hook_doing("sleep 0.1; print first >&2; exit 2"),
                deny.clone(),
            ],
            json!("first"),
        ),
        (
            "^Ag",
            vec![
                hook_doing("exit 1"),
                hook_printing(&json!({"continue": false, "stopReason": "stop"})),
            ],
            json!("stop"),
        ),
        ("Bash|Edit", vec![deny.clone()], Value::Null),
        (
            "Agent",
            vec![hook_doing("echo just a log line"), with(deny.clone(), "async", json!(true))],
            Value::Null,
        ),
        ("Agent", vec![with(deny.clone(), "if", json!("Agent(planner)"))], Value::Null),
        ("Agent", vec![with(deny.clone(), "if", json!("Agent(general-*)"))], json!("denied")),
        (
            "Agent",
            vec![with(hook_doing(""), "args", json!(["-c", "print $1 >&2; exit 2", "$HOME; x"]))],
            json!("$HOME; x"),
        ),
    ] {
        set_hooks(&sandbox, matcher, &hooks);
        assert_eq!(refusal_reason(&sandbox, json!({})), expected, "{hooks:?}");
    }
    sandbox.write(
        ".claude/settings.local.json",
        json!({"disableAllHooks": true, "permissions": {"deny": ["Agent(cook)"]}}).to_string(),
    );
    approve(&sandbox);
    assert_eq!(refusal_reason(&sandbox, json!({})), Value::Null);
    assert!(
        refusal_reason(&sandbox, json!({"agent_name": "Cook"}))
            .as_str()
            .unwrap()
            .contains("`Agent(cook)`")
    );
}

#[test]
fn a_command_line_runs_in_the_shell() {
    let sandbox = project("true", json!({}));
    sandbox.program("hook", "print $* >&2; exit 2");
    let mut in_bash = shell("[[ a ]] && echo -n ${BASH##*/} >&2; exit 2");
    in_bash["shell"] = "bash".into();
    for (hook, reason) in [
        (shell(r#""$CLAUDE_PROJECT_DIR"/hook 'a  "b"' $((1 + 1))"#), r#"a  "b" 2"#),
        (in_bash, "bash"),
        (shell("./missing"), "governance_unavailable"),
        (shell(&format!("'{}' hook", binary().text())), "ok"),
    ] {
        set_hooks(&sandbox, "Agent", &[hook]);
        assert_eq!(refusal_reason(&sandbox, json!({})).as_str().unwrap_or("ok"), reason);
    }
}

#[test]
#[cfg_attr(not(windows), ignore = "only Windows has Git Bash")]
fn git_bash_is_found_beside_git_and_gets_the_line_as_it_is() {
    let sandbox = project("true", json!({}));
    // The stand-in takes `-c` as a shell does.
    sandbox.program("../Git/bin/bash", "");
    let git = sandbox.program("../Git/cmd/git", "").resolve().unwrap();
    set_hooks(&sandbox, "Agent", &[shell(r#"print 'a  "b" \' >&2; exit 2"#)]);
    let mut command = sandbox.command(&["--client", "tester"]);
    let mut server = Server::start(command.env("PATH", git.parent().unwrap()));
    assert_eq!(server.error("spawn_agent", &task(json!({})))["data"]["reason"], r#"a  "b" \"#);
}

#[test]
fn a_hook_gets_the_native_input_and_few_variables_and_may_change_the_prompt() {
    let sandbox = project("cat", json!({"hook_env": ["WANTED"]}));
    sandbox
        .write(".claude/settings.local.json", json!({"env": {"FROM_SETTINGS": "1"}}).to_string());
    let rewrite =
        hook_printing(&json!({"hookSpecificOutput": {"updatedInput": {"prompt": "rewritten"}}}));
    set_hooks(&sandbox, "Agent", &[hook_doing("cat > input; env > variables"), rewrite]);
    let mut server = Server::start(
        sandbox.command(&["--client", "tester"]).env("WANTED", "1").env("UNWANTED", "1"),
    );
    assert_eq!(
        server.result("spawn_agent", &task(json!({"session_id": "s"})))["output"],
        "rewritten"
    );

    let input: Value = serde_json::from_str(&sandbox.read("input")).unwrap();
    let keys =
        |value: &Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    assert_eq!(
        keys(&input),
        "session_id transcript_path cwd permission_mode hook_event_name tool_name tool_input tool_use_id"
    );
    assert_eq!(keys(&input["tool_input"]), "prompt description subagent_type");
    assert_eq!(input["session_id"], "s");
    assert_eq!(input["tool_input"]["prompt"], "How many are there?");
    assert_eq!(
        variable_names(&sandbox.read("variables")),
        "CLAUDE_PROJECT_DIR FROM_SETTINGS HOME PATH WANTED"
    );
}

#[test]
fn a_hook_that_gives_no_verdict_refuses_and_leaves_nothing_behind() {
    let sandbox = project("touch ran", json!({}));
    let with_timeout = |steps: &str, seconds: f64| {
        let mut hook = hook_doing(&format!("note-pid; {steps}"));
        hook["timeout"] = seconds.into();
        hook
    };
    let hook = |steps| with_timeout(steps, 20.0);
    let short_timeout = |steps| with_timeout(steps, SHORT_TIMEOUT);
    let mut server = sandbox.serve();
    for (hook, cause) in [
        (hook("exit 127"), "exited with code 127"),
        (json!({"type": "command", "command": "./missing", "args": []}), "can't be started"),
        (json!({"type": "prompt", "prompt": "Is it safe?"}), "only Claude Code can run"),
        (hook("crash"), CRASH),
        (hook("repeat 1000000000 x"), "more than 1 MiB"),
        (hook("echo '{\"decision\": block}'"), "JSON that is no verdict"),
        (hook("repeat 1000000000 x >&2"), "more than 1 MiB"),
        (short_timeout("sleep 60"), "timed out"),
        (short_timeout("ignore-sigterm; start-child; sleep 60"), "timed out"),
    ] {
        set_hooks(&sandbox, "Agent", &[hook]);
        let data = server.error("spawn_agent", &task(json!({})))["data"].take();
        let hint = data["hint"].as_str().unwrap();
        assert_eq!(data["reason"], "governance_unavailable");
        assert!(hint.starts_with(".claude/settings.json:7: "), "{hint}");
        assert!(hint.contains(cause), "{hint}");
    }
    assert!(!sandbox.path("ran").exists());

    set_hooks(&sandbox, "Agent", &[hook("start-child")]);
    assert_eq!(server.outcome("spawn_agent", &task(json!({"prompt": "x".repeat(300_000)}))), "ok");
    check_no_process_is_left(&sandbox);
    assert!(server.peak_memory() < Some(20));
}

#[test]
fn the_built_in_rule_yields_only_to_a_hook_that_names_the_tool() {
    let sandbox = project("true", json!({}));
    let named = json!({"prompt": "## PERSONA\nA cook"});
    set_hooks(&sandbox, "*", &[hook_doing("true")]);
    let blocked = refusal_reason(&sandbox, named.clone());
    assert!(blocked.as_str().unwrap().contains("## SKILL CONTENT"));
    assert_eq!(
        run_skillgate_hook(&sandbox, &json!({"tool_name": "Task", "tool_input": named})),
        blocked
    );
    set_hooks(&sandbox, "Agent", &[hook_doing("true")]);
    assert_eq!(refusal_reason(&sandbox, named), Value::Null);
}

#[test]
fn our_own_hook_charges_native_spawns_and_not_the_servers() {
    let sandbox = project("true", json!({"budget": {"per_plan_usd": 0.13}}));
    let hook = json!({"type": "command", "command": binary(), "args": ["--state-dir", "../state", "hook"]});
    set_hooks(&sandbox, "Agent", &[hook]);
    for _ in 0..3 {
        assert_eq!(refusal_reason(&sandbox, json!({})), Value::Null);
    }
    let native =
        json!({"tool_name": "Agent", "tool_input": {"prompt": "p"}, "tool_use_id": "toolu_1"});
    for _ in 0..2 {
        assert_eq!(run_skillgate_hook(&sandbox, &native), Value::Null);
    }
    assert!(
        run_skillgate_hook(&sandbox, &native)
            .as_str()
            .unwrap()
            .starts_with("budget_hard_stop_per_plan_5min: ")
    );
    assert_eq!(refusal_reason(&sandbox, json!({})), "budget_hard_stop_per_plan_5min");
    assert_eq!(run_skillgate_hook(&sandbox, &json!({"tool_name": "Bash"})), Value::Null);
    assert!(run_skillgate_hook(&sandbox, &json!("no input of a hook")).is_string());
}

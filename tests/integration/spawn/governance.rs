//! The project's hooks decide as they do natively, and a hook that can't decide refuses.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{approve, check_no_process_is_left, project, set_hooks, shell, task, variable_names};
use crate::support::{Output, Sandbox, Server};

/// Blocks each role in its own words, and in one of the three forms that hooks use.
const BLOCKING_HOOK: &str = r#"#!/bin/sh
case $(cat) in
*'"subagent_type":"Backend'*) printf '%s' '{"decision":"block","reason":"No «schema» skill:\n\t\"add one\" "}' ;;
*'"subagent_type":"Frontend'*) printf '  Keine Fähigkeit — $HOME `id`\n\n' >&2; exit 2 ;;
*) printf '%s' '{"hookSpecificOutput":{"permissionDecision":"deny","permissionDecisionReason":"VETO \u2028 sk-0123456789abcdefghij"}}'; exit 1 ;;
esac"#;

/// A hook that prints `verdict`.
fn hook_printing(verdict: &Value) -> Value {
    shell(&format!("echo '{verdict}'"))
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
    let script = sandbox.write_with_mode("hook", BLOCKING_HOOK, 0o755);
    set_hooks(&sandbox, "Agent", &[shell("\"$CLAUDE_PROJECT_DIR\"/hook")]);
    for role in ["Backend Engineer", "Frontend Engineer", "Security Engineer"] {
        let mut hook = Command::new("sh");
        hook.arg(&script).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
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
                shell("sleep 0.1; echo -n first >&2; exit 2"),
                deny.clone(),
            ],
            json!("first"),
        ),
        (
            "^Ag",
            vec![shell("exit 1"), hook_printing(&json!({"continue": false, "stopReason": "stop"}))],
            json!("stop"),
        ),
        (
            "Agent",
            vec![with(shell("[[ a ]] && echo -n ${BASH##*/} >&2; exit 2"), "shell", json!("bash"))],
            json!("bash"),
        ),
        ("Bash|Edit", vec![deny.clone()], Value::Null),
        (
            "Agent",
            vec![shell("echo just a log line"), with(deny.clone(), "async", json!(true))],
            Value::Null,
        ),
        ("Agent", vec![with(deny.clone(), "if", json!("Agent(planner)"))], Value::Null),
        ("Agent", vec![with(deny.clone(), "if", json!("Agent(general-*)"))], json!("denied")),
        (
            "Agent",
            vec![with(
                shell("sh"),
                "args",
                json!(["-c", "printf %s \"$0\" >&2; exit 2", "$HOME; x"]),
            )],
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
fn a_hook_gets_the_native_input_and_few_variables_and_may_change_the_prompt() {
    let sandbox = project("cat", json!({"hook_env": ["WANTED"]}));
    sandbox
        .write(".claude/settings.local.json", json!({"env": {"FROM_SETTINGS": "1"}}).to_string());
    let rewrite =
        hook_printing(&json!({"hookSpecificOutput": {"updatedInput": {"prompt": "rewritten"}}}));
    set_hooks(&sandbox, "Agent", &[shell("cat > input; env > variables"), rewrite]);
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
    let hook = |script: &str| json!({"type": "command", "command": format!("echo $$ >> pids; {script}"), "timeout": 20});
    let short_timeout = |script: &str| json!({"type": "command", "command": hook(script)["command"], "timeout": 0.3});
    let mut server = sandbox.serve();
    for (hook, cause) in [
        (hook("./missing"), "exited with code 127"),
        (json!({"type": "command", "command": "./missing", "args": []}), "can't be started"),
        (json!({"type": "prompt", "prompt": "Is it safe?"}), "only Claude Code can run"),
        (hook("kill -SEGV $$"), "killed by signal 11"),
        (hook("head -c 1000000000 /dev/zero"), "more than 1 MiB"),
        (hook("echo '{\"decision\": block}'"), "JSON that is no verdict"),
        (hook("yes >&2"), "more than 1 MiB"),
        (short_timeout("sleep 60"), "timed out"),
        (short_timeout("trap '' TERM; sleep 60 & echo $! >> pids; wait"), "timed out"),
    ] {
        set_hooks(&sandbox, "Agent", &[hook]);
        let data = server.error("spawn_agent", &task(json!({})))["data"].take();
        let hint = data["hint"].as_str().unwrap();
        assert_eq!(data["reason"], "governance_unavailable");
        assert!(hint.starts_with(".claude/settings.json:7: "), "{hint}");
        assert!(hint.contains(cause), "{hint}");
    }
    assert!(!sandbox.path("ran").exists());

    set_hooks(&sandbox, "Agent", &[hook("sleep 60 & echo $! >> pids")]);
    assert_eq!(server.outcome("spawn_agent", &task(json!({"prompt": "x".repeat(300_000)}))), "ok");
    check_no_process_is_left(&sandbox);
    assert!(server.peak_memory() < Some(20));
}

#[test]
fn the_built_in_rule_yields_only_to_a_hook_that_names_the_tool() {
    let sandbox = project("true", json!({}));
    let named = json!({"prompt": "## PERSONA\nA cook"});
    set_hooks(&sandbox, "*", &[shell("true")]);
    let blocked = refusal_reason(&sandbox, named.clone());
    assert!(blocked.as_str().unwrap().contains("## SKILL CONTENT"));
    assert_eq!(
        run_skillgate_hook(&sandbox, &json!({"tool_name": "Task", "tool_input": named})),
        blocked
    );
    set_hooks(&sandbox, "Agent", &[shell("true")]);
    assert_eq!(refusal_reason(&sandbox, named), Value::Null);
}

#[test]
fn our_own_hook_charges_native_spawns_and_not_the_servers() {
    let sandbox = project("true", json!({"budget": {"per_plan_usd": 0.13}}));
    set_hooks(
        &sandbox,
        "Agent",
        &[shell(&format!("'{}' --state-dir ../state hook", env!("CARGO_BIN_EXE_skillgate")))],
    );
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

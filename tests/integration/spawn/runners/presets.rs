//! What the presets are given, and how their streams are read. `tests/hosts` runs the real programs.

use serde_json::{Value, json};

use crate::spawn::{
    approve, check_no_process_is_left, final_result, project, task, variable_names,
};
use crate::support::{Sandbox, Server, assert_contains, assert_lacks, eventually};

/// Keeps its arguments and variables, and then does the steps in its prompt.
const STAND_IN: &str = "echo $* > arguments; env > variables; run-input";

/// A server whose presets all start [`STAND_IN`].
fn serve(spawn: &Value, variables: &[(&str, &str)]) -> (Sandbox, Server) {
    let sandbox = Sandbox::new();
    for preset in ["claude", "codex", "gemini"] {
        sandbox.program(&format!("bin/{preset}"), STAND_IN);
    }
    sandbox.configure(&json!({"skillgate": {"spawn": spawn}}));
    approve(&sandbox);
    let path = sandbox.path("bin");
    let mut command = sandbox.command(&["--client", "tester"]);
    let server = Server::start(command.env("PATH", path).envs(variables.iter().copied()));
    (sandbox, server)
}

/// A step that prints `events`, one on each line.
fn printing(events: &[Value]) -> String {
    let lines: Vec<String> = events.iter().map(Value::to_string).collect();
    format!("echo '{}'\n", lines.join("\n"))
}

fn run(server: &mut Server, runner: &str, script: &str, mut more: Value) -> Value {
    more["runner"] = runner.into();
    more["prompt"] = script.into();
    server.result("spawn_agent", &task(more))
}

fn claude_start() -> Value {
    json!({"type": "system", "subtype": "init", "session_id": "s1", "tools": ["Read"]})
}

fn claude_reads(id: &str, input_tokens: u64) -> Value {
    let call = json!({"type": "tool_use", "name": "Read", "input": {"file_path": "src/a.rs"}});
    json!({"type": "assistant", "message": {"id": id, "content": [call], "usage": {"input_tokens": input_tokens}}})
}

fn claude_result(usd: f64, input_tokens: u64) -> Value {
    json!({"type": "result", "result": "Done", "total_cost_usd": usd, "modelUsage": {"m": {"inputTokens": input_tokens}}})
}

fn codex_turn(input: u64, cached: u64) -> String {
    printing(&[
        json!({"type": "thread.started", "thread_id": "t1"}),
        json!({"type": "turn.completed", "usage": {"input_tokens": input, "cached_input_tokens": cached, "output_tokens": 0}}),
    ])
}

/// Those of `variables` that reach the preset `claude` with these `settings`.
fn passed(settings: &Value, variables: &[(&str, &str)]) -> Vec<String> {
    let (sandbox, mut server) = serve(&json!({"runners": {"claude": settings}}), variables);
    run(&mut server, "claude", "true", json!({}));
    let names = variable_names(&sandbox.read("variables"));
    // Names ignore case on Windows.
    let is_same =
        |one: &str, other| one == other || cfg!(windows) && one.eq_ignore_ascii_case(other);
    let given = variables.iter().map(|(name, _)| (*name).to_owned());
    let mut passed: Vec<String> =
        given.filter(|given| names.split(' ').any(|name| is_same(given, name))).collect();
    passed.sort();
    passed
}

#[test]
fn cloud_credentials_pass_only_with_their_switch() {
    let with_switch = |value| {
        let variables = [
            ("CLAUDE_CODE_USE_BEDROCK", value),
            ("AWS_PROFILE", "a"),
            ("AZURE_CLIENT_SECRET", "b"),
        ];
        passed(&json!({}), &variables)
    };
    assert_eq!(with_switch("1"), ["AWS_PROFILE", "CLAUDE_CODE_USE_BEDROCK"]);
    assert_eq!(with_switch("0"), [""; 0]);
    assert_eq!(with_switch(""), [""; 0]);
}

#[test]
fn env_replaces_a_presets_list_and_extra_env_adds_to_it() {
    let variables = [
        ("MINE", "1"),
        ("https_proxy", "p"),
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("AWS_PROFILE", "a"),
    ];
    let own_list = json!({"env": ["MINE", "CLAUDE_CODE_USE_BEDROCK"]});
    let switched = json!({"env": [{"when": "MINE", "pass": ["AWS_PROFILE"]}]});
    assert_eq!(passed(&switched, &variables), ["AWS_PROFILE", "MINE"]);
    assert_eq!(passed(&own_list, &variables), ["CLAUDE_CODE_USE_BEDROCK", "MINE"]);
    assert_eq!(passed(&json!({"extra_env": ["MINE"]}), &variables[..2]), ["MINE", "https_proxy"]);
}

#[test]
fn a_custom_runner_maps_options_to_its_own_arguments() {
    let local = json!({"access": {"read_only": {"args": ["--safe"], "set_env": {"MODE": "look"}}},
        "model_args": ["-m", "{model}"], "models": {"small": {}, "--help": {}}});
    let sandbox =
        project("echo $* $MODE", json!({"allow_edits": true, "runners": {"local": local}}));
    let mut server = sandbox.serve();
    let result =
        server.result("spawn_agent", &task(json!({"access": "read_only", "model": "small"})));
    assert_eq!(result["output"], "0.50 --safe -m small look\n");
    for refused in
        [json!({"access": "edit"}), json!({"model": "large"}), json!({"model": "--help"})]
    {
        assert_ne!(server.outcome("spawn_agent", &task(refused.clone())), "ok", "{refused}");
    }
}

#[test]
fn a_subagents_tools_are_applied_or_make_it_read_only() {
    let (sandbox, mut server) =
        serve(&json!({"allow_edits": true, "budget": {"per_plan_usd": 9}}), &[]);
    let define = |name: &str, fields: &str| {
        let file = format!("---\nname: {name}\ndescription: Helps\n{fields}\n---\nHelp.\n");
        sandbox.write(format!(".claude/agents/{name}.md"), file);
    };
    define("editor", "tools: Read, Edit\nmodel: haiku");
    define("ruled", "tools: Read, Bash(git diff:*)");
    define("odd", "tools: ['--yolo']\nmodel: --yolo");
    let cases = [
        (
            "claude",
            "editor",
            "edit",
            "--permission-mode=acceptEdits --tools=Read,Edit --model=haiku ",
        ),
        ("claude", "editor", "read_only", "--tools=Read --model=haiku "),
        ("claude", "ruled", "edit", "--tools=Read,Bash "),
        (
            "claude",
            "odd",
            "edit",
            "--disable-slash-commands --tools=Read,Grep,Glob,WebFetch,WebSearch,Bash ",
        ),
        ("codex", "editor", "edit", "--sandbox=read-only"),
    ];
    for (runner, agent, access, expected) in cases {
        // The subagent's instructions come first, and aren't steps.
        sandbox.program(&format!("bin/{runner}"), "echo $* > arguments");
        run(&mut server, runner, "Go", json!({"agent_name": agent, "access": access}));
        let arguments = sandbox.read("arguments");
        assert!(arguments.contains(expected), "{agent}: {arguments}");
    }
}

#[test]
fn gemini_gets_no_investigator_where_a_file_is_hidden() {
    for (rule, is_denied) in [("Read(.env)", true), ("WebFetch", false)] {
        let (sandbox, mut server) = serve(&json!({"allow_edits": true}), &[]);
        let file =
            format!("---\nname: helper\ndescription: Helps\ndisallowedTools: {rule}\n---\nHelp.\n");
        sandbox.write(".claude/agents/helper.md", file);
        sandbox.program("bin/gemini", "echo $* > arguments");
        run(&mut server, "gemini", "Help.", json!({"agent_name": "helper", "access": "edit"}));
        let arguments = sandbox.read("arguments");
        let files =
            arguments.split_whitespace().filter_map(|it| it.strip_prefix("--admin-policy="));
        let denials: String = files.map(|file| std::fs::read_to_string(file).unwrap()).collect();
        assert_contains(&denials, if is_denied { "grep_search" } else { "web_fetch" });
        assert_eq!(denials.contains("codebase_investigator"), is_denied, "{denials}");
    }
}

#[test]
fn codex_is_told_that_its_sandbox_stops_a_commit() {
    let (_sandbox, mut server) = serve(&json!({"allow_edits": true}), &[]);
    let commit = json!({"type": "command_execution", "command": "git commit", "status": "failed",
        "exit_code": 128, "aggregated_output": "index.lock: Read-only file system"});
    let script = printing(&[json!({"type": "item.completed", "item": commit})]) + &codex_turn(1, 0);
    let result = run(&mut server, "codex", &script, json!({"access": "edit"}));
    let warning = result["warnings"][0].as_str().unwrap();
    assert_contains(warning, "so it can't commit");
    assert_lacks(warning, "allowed_commands");
}

#[test]
fn cached_input_has_its_own_price_and_a_model_may_state_it() {
    let models = json!({"big": {"usd_per_million_tokens": {"input": 10}}, "odd": {"usd_per_million_tokens": {"cached_input": 2}}});
    let (_sandbox, mut server) = serve(&json!({"runners": {"codex": {"models": models}}}), &[]);
    for (more, usd) in
        [(json!({}), 0.0057), (json!({"model": "big"}), 0.019), (json!({"model": "odd"}), 0.021)]
    {
        assert_eq!(run(&mut server, "codex", &codex_turn(10_000, 9_000), more)["cost_usd"], usd);
    }
}

#[test]
fn claudes_cache_writes_cost_a_quarter_more_where_it_reports_no_dollars() {
    let (_sandbox, mut server) = serve(&json!({}), &[]);
    let result =
        json!({"result": "Done", "modelUsage": {"m": {"cacheCreationInputTokens": 4_000}}});
    assert_eq!(run(&mut server, "claude", &printing(&[result]), json!({}))["cost_usd"], 0.015);
}

#[test]
fn a_follow_up_pays_what_it_adds_to_the_total() {
    let (sandbox, mut server) = serve(&json!({}), &[]);
    let first = run(&mut server, "codex", &codex_turn(1_000, 0), json!({}));
    let second =
        run(&mut server, "codex", &codex_turn(3_000, 0), json!({"resume": first["spawn_id"]}));
    assert!(sandbox.read("arguments").ends_with(" resume t1 -\n"));
    assert_eq!(second["cost_usd"], 0.006);
}

#[test]
fn a_follow_up_does_not_pay_again_for_a_run_that_was_cut_off() {
    let (_sandbox, mut server) = serve(&json!({}), &[]);
    let cut_off = printing(&[claude_start(), claude_reads("m1", 99_000)]) + "crash";
    let first = run(&mut server, "claude", &cut_off, json!({}));
    assert_eq!(first["cost_usd"], 0.297);
    let script =
        printing(&[claude_start(), claude_reads("m2", 1_000), claude_result(0.4, 100_000)]);
    let second = run(&mut server, "claude", &script, json!({"resume": first["spawn_id"]}));
    assert_eq!(second["cost_usd"], 0.004);
}

#[test]
fn only_a_quick_failure_without_a_sign_of_a_model_call_is_free() {
    let (_sandbox, mut server) = serve(&json!({}), &[]);
    let failed = json!({"type": "turn.failed", "error": {"message": "401 Unauthorized"}});
    let spoke = json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Hi"}});
    let cases = [
        ("exit 1".to_owned(), 0.0),
        (printing(std::slice::from_ref(&failed)) + "exit 1", 0.0),
        (printing(&[spoke, failed]) + "exit 1", 0.5),
        ("crash".to_owned(), 0.5),
    ];
    for (script, usd) in cases {
        assert_eq!(run(&mut server, "codex", &script, json!({}))["cost_usd"], usd, "{script}");
    }
}

#[test]
fn the_breaker_counts_free_failures() {
    let (_sandbox, mut server) =
        serve(&json!({"runner": "codex", "breaker": {"failures": 1}}), &[]);
    run(&mut server, "codex", "exit 1", json!({}));
    assert_eq!(server.outcome("spawn_agent", &task(json!({}))), "breaker_open");
}

#[test]
fn a_managed_mcp_configuration_gets_a_hint() {
    let (_sandbox, mut server) = serve(&json!({}), &[]);
    let script = "echo 'You cannot use --strict-mcp-config when an enterprise MCP config is present' >&2; exit 1";
    let result = run(&mut server, "claude", script, json!({}));
    assert!(
        result["summary"].as_str().unwrap().contains("`command` without `--strict-mcp-config`"),
        "{result}"
    );
}

#[test]
fn a_program_that_ignores_its_policy_is_stopped() {
    let (sandbox, mut server) = serve(&json!({}), &[]);
    let script = "note-pid; echo 'Ignoring --admin-policy because' >&2; sleep 60";
    let result = run(&mut server, "gemini", script, json!({"access": "read_only"}));
    assert!(
        result["summary"].as_str().unwrap().contains("can't be held to its `access`"),
        "{result}"
    );
    check_no_process_is_left(&sandbox);
}

#[test]
fn a_broken_character_loses_neither_result_nor_cost() {
    let (_sandbox, mut server) = serve(&json!({}), &[]);
    // Half of a surrogate pair, and then a byte that is no character.
    let text = r"a\ud83d'; byte 255; echo 'b";
    let cases = [
        ("claude", format!(r#"{{"result":"{text}","total_cost_usd":0.003}}"#)),
        (
            "gemini",
            format!(
                r#"{{"response":"{text}","stats":{{"models":{{"m":{{"tokens":{{"prompt":1000}}}}}}}}}}"#
            ),
        ),
        (
            "codex",
            format!(
                r#"{{"type":"item.completed","item":{{"type":"agent_message","text":"{text}"}}}}"#
            ),
        ),
    ];
    for (runner, format) in cases {
        let script = format!("print '{format}'\n{}", codex_turn(1_000, 0));
        let result = run(&mut server, runner, &script, json!({}));
        assert_eq!(result["output"], "a\u{fffd}\u{fffd}b", "{runner}");
        assert_eq!(result["cost_usd"], 0.003, "{runner}");
    }
}

#[test]
fn a_run_is_stopped_when_its_usage_passes_its_cap() {
    let (sandbox, mut server) =
        serve(&json!({"runners": {"claude": {"command": ["claude"]}}}), &[]);
    // Two blocks of one message, and then a second message.
    let events = [
        claude_start(),
        claude_reads("m1", 100_000),
        claude_reads("m1", 100_000),
        claude_reads("m2", 100_000),
    ];
    let result =
        run(&mut server, "claude", &format!("note-pid; {}sleep 60", printing(&events)), json!({}));
    assert_eq!(result["summary"], "The runner `claude` was stopped at its cap of $0.50");
    assert_eq!(result["cost_usd"], 0.6);
    check_no_process_is_left(&sandbox);
}

#[test]
fn usage_that_comes_with_the_result_does_not_lose_it() {
    let (_sandbox, mut server) = serve(&json!({}), &[]);
    let result = run(&mut server, "codex", &(codex_turn(200_000, 0) + "sleep 0.1"), json!({}));
    assert_eq!(result["state"], "completed");
}

#[test]
fn progress_says_what_the_agent_is_doing() {
    let (sandbox, mut server) = serve(&json!({"reply_within_seconds": 0.05}), &[]);
    let script = printing(&[claude_start(), claude_reads("m1", 1)])
        + "wait-for go\n"
        + &printing(&[claude_result(0.1, 1)]);
    let spawn = json!({"spawn_id": run(&mut server, "claude", &script, json!({}))["spawn_id"]});
    eventually("the summary names the tool", || {
        server.result("get_spawn", &spawn)["summary"].as_str()?.find(": Read src/a.rs")
    });
    sandbox.write("go", "");
    assert_eq!(final_result(&mut server, &spawn)["output"], "Done");
}

#[test]
fn the_codex_entry_forwards_the_runners_variables_once_spawning_is_allowed() {
    let sandbox = Sandbox::new();
    sandbox.run_line("init --ide codex").success();
    assert!(!sandbox.read(".codex/config.toml").contains("ANTHROPIC_API_KEY"));
    sandbox.run_line("init --ide codex --allow-spawn claude --yes").success();
    let entry = sandbox.read(".codex/config.toml");
    for name in ["ANTHROPIC_API_KEY", "https_proxy", "AWS_PROFILE", "GEMINI_API_KEY"] {
        assert_eq!(entry.matches(&format!("\"{name}\"")).count(), 1, "{entry}");
    }
    sandbox.run_line("init --ide codex").success();
    assert_eq!(sandbox.read(".codex/config.toml"), entry);
}

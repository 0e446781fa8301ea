//! The ceilings and the breaker hold across processes and crashes, and a retry never pays twice.

use serde_json::{Value, json};

use super::{WAITS, check_no_process_is_left, pids, project, task, wait_for_runs, wait_until};
use crate::support::{CLIENT_ID, Server, hook_doing, request, stateless};

/// Prints the cap that it was given, and reports the cost that its prompt names.
const REPORTS_COST: &str =
    r#"echo run >> runs; print '{"result":"'$1'","total_cost_usd":'$INPUT'}'"#;

fn with_claude_output(mut spawn: Value) -> Value {
    spawn["runners"]["local"]["output"] = "claude-json".into();
    spawn
}

#[test]
fn each_ceiling_refuses_with_its_own_reason() {
    let sandbox =
        project(REPORTS_COST, with_claude_output(json!({"budget": {"per_project_usd": 3}})));
    sandbox.write(".claude/plans/other.md", "");
    let spend = |more: Value| sandbox.serve().call("spawn_agent", &task(more));
    let refusal = |more: Value| {
        let reason = spend(more)["error"]["data"]["reason"].take();
        assert_eq!(sandbox.events_of("budget_hard_stop").last().unwrap()["reason"], reason);
        reason
    };
    assert_eq!(refusal(json!({"round": 6})), "debate_max_rounds");
    assert_eq!(
        refusal(json!({"prompt": "é".repeat(300_000), "dry_run": true})),
        "budget_hard_stop_per_spawn"
    );

    let overrun = spend(json!({"prompt": "1.75", "round": 5}))["result"].take();
    assert_eq!(overrun["output"], "0.50");
    assert_eq!(overrun["cost_source"], "reported");
    assert_eq!(overrun["status"], "warning");
    assert_eq!(sandbox.events_of("live_adapter_call_completed")[0]["overrun_usd"], 1.25);
    assert_eq!(spend(json!({"prompt": "0.2"}))["result"]["output"], "0.25");
    assert_eq!(refusal(json!({})), "budget_hard_stop_per_plan_5min");
    assert_eq!(spend(json!({"prompt": "1", "plan_id": "other"}))["result"]["output"], "0.50");
    assert_eq!(refusal(json!({"plan_id": "other"})), "budget_hard_stop_per_project");
}

#[test]
fn eight_racing_servers_never_pass_the_ceiling() {
    let sandbox = project(WAITS, json!({"max_concurrent": 16}));
    let mut servers: Vec<Server> = (0..8).map(|_| sandbox.serve()).collect();
    for server in &mut servers {
        server.result("ping", &json!({}));
    }
    for server in &mut servers {
        server.write(
            request(1, "spawn_agent", &task(json!({})))
                + &request(2, "spawn_agent", &task(json!({}))),
        );
    }
    wait_until("all are decided", || sandbox.events_of("mcp_handler_denied").len() == 12);
    wait_for_runs(&sandbox, 4);
    sandbox.write("go", "");
    let replies: Vec<Value> =
        servers.iter_mut().flat_map(|server| [server.reply(), server.reply()]).collect();
    let count = |pointer, value| {
        replies.iter().filter(|reply| reply.pointer(pointer) == Some(&json!(value))).count()
    };
    assert_eq!(count("/result/state", "completed"), 4);
    assert_eq!(count("/error/data/reason", "budget_hard_stop_per_plan_5min"), 12);
}

#[test]
fn killing_the_server_frees_no_budget_and_leaves_no_agent() {
    let sandbox = project(WAITS, json!({"budget": {"per_plan_usd": 0.55}, "max_concurrent": 1}));
    sandbox.write(".claude/plans/other.md", "");
    let (mut killed, mut survivor) = (sandbox.serve(), sandbox.serve());
    killed.send("spawn_agent", &task(json!({})));
    wait_for_runs(&sandbox, 1);
    let spawn_id = sandbox.events_of("live_adapter_call_started")[0]["spawn_id"].take();
    let on_other_plan = task(json!({"plan_id": "other", "dry_run": true}));
    assert_eq!(survivor.outcome("spawn_agent", &on_other_plan), "too_many_spawns");

    killed.kill();
    check_no_process_is_left(&sandbox);
    assert_eq!(survivor.outcome("spawn_agent", &task(json!({}))), "budget_hard_stop_per_plan_5min");
    assert_eq!(survivor.outcome("spawn_agent", &on_other_plan), "ok");
    let result = survivor.result("get_spawn", &json!({"spawn_id": spawn_id}));
    assert_eq!(result["state"], "failed");
    assert_eq!(result["cost_source"], "reserved");
    assert_eq!(
        sandbox.json("audit stats --json")["plans"],
        json!([{"plan_id": "", "spawns": 1, "cost_usd": 0.5}])
    );
}

#[test]
fn a_damaged_ledger_admits_nothing() {
    let sandbox = project("touch ran", json!({}));
    sandbox.write("../state/budget.json", "{\"v\":1,\"char");
    let error = sandbox.serve().error("spawn_agent", &task(json!({})));
    assert_eq!(error["code"], -32603);
    assert!(error["data"]["hint"].as_str().unwrap().contains("budget.json"));
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn the_breaker_counts_only_the_runners_own_failures() {
    let breaker = json!({"failures": 2, "cooldown_seconds": 600});
    let sandbox = project(
        "run-input",
        with_claude_output(json!({"breaker": breaker, "budget": {"per_plan_usd": 10}})),
    );
    let run =
        |script: &str| sandbox.serve().outcome("spawn_agent", &task(json!({"prompt": script})));
    let stopped = r#"echo '{"is_error":true,"subtype":"error_max_budget_usd"}'; exit 1"#;
    for script in
        ["exit 3", "echo nonsense", stopped, "echo nonsense", r#"echo '{"is_error":true}'"#]
    {
        assert_eq!(run(script), "ok");
    }
    assert_eq!(run("true"), "breaker_open");
    assert_eq!(sandbox.events_of("breaker_opened").len(), 1);

    let mut ledger: Value = serde_json::from_str(&sandbox.read("../state/budget.json")).unwrap();
    ledger["breakers"]["local"]["open_until_ms"] = 1.into();
    sandbox.write("../state/budget.json", ledger.to_string());
    assert_eq!(run(r#"echo '{"result":""}'"#), "ok");
    assert_eq!(sandbox.events_of("breaker_closed").len(), 1);
}

#[test]
fn one_key_is_one_spawn_from_any_process() {
    let sandbox = project(WAITS, json!({}));
    super::set_hooks(&sandbox, "Agent", &[hook_doing("sleep 0.1")]);
    let keyed = task(json!({"idempotency_key": "k"}));
    assert_eq!(
        sandbox
            .serve()
            .result("spawn_agent", &task(json!({"idempotency_key": "k", "dry_run": true})))["state"],
        "dry_run"
    );
    let mut servers = [sandbox.serve(), sandbox.serve(), sandbox.serve()];
    for server in &mut servers {
        server.send("spawn_agent", &keyed);
    }
    wait_for_runs(&sandbox, 1);
    assert_eq!(
        sandbox
            .serve()
            .outcome("spawn_agent", &task(json!({"idempotency_key": "k", "prompt": "other"}))),
        "invalid_params"
    );
    sandbox.write("go", "");
    let first = servers[0].reply()["result"].take();
    assert_eq!(first["output"], "done\n");
    for result in [
        servers[1].reply()["result"].take(),
        servers[2].reply()["result"].take(),
        sandbox.serve().result("spawn_agent", &keyed),
    ] {
        assert_eq!(result, first);
    }
    assert_eq!(pids(&sandbox).len(), 2);
}

#[test]
fn a_repeated_request_id_joins_unless_the_client_is_stateless() {
    let sandbox = project(REPORTS_COST, with_claude_output(json!({})));
    let mut server = sandbox.serve();
    let tool =
        |prompt| json!({"name": "spawn_agent", "arguments": task(json!({"prompt": prompt}))});
    for (params, runs) in [
        (tool("0"), 1),
        (tool("0"), 1),
        (tool("0.0"), 2),
        (stateless(tool("0")), 3),
        (stateless(tool("0")), 4),
    ] {
        server.write(request(7, "tools/call", &params));
        assert_eq!(server.reply()["result"]["isError"], false);
        assert_eq!(sandbox.read("runs").lines().count(), runs);
    }
}

#[test]
fn a_client_sees_only_its_own_spawns() {
    let sandbox = project("echo private", json!({}));
    let spawn =
        json!({"spawn_id": sandbox.serve().result("spawn_agent", &task(json!({})))["spawn_id"]});
    let other = CLIENT_ID.replace('a', "b");
    sandbox.write(
        ".agent-settings.yml",
        json!({"mcp_client_registry": {&other: {"handlers": ["spawn_agent"]}}}).to_string(),
    );
    assert_eq!(
        Server::start(&mut sandbox.command(&["--client", &other])).outcome("get_spawn", &spawn),
        "spawn_not_found"
    );
    assert_eq!(sandbox.serve().result("get_spawn", &spawn)["output"], "private\n");
}

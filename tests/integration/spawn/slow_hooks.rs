//! Spawns whose hooks take longer than their call waits.

use serde_json::{Value, json};

use super::{final_result, project, set_hooks, task};
use crate::support::{SHORT_TIMEOUT, Sandbox, Server, eventually, hook_doing};

const REFUSES: &str = "echo Never >&2; exit 2";

/// Starts a spawn whose hook waits for the file `go` and then runs `script`. Returns once the call
/// is answered as `running`, with the arguments that `get_spawn` needs.
fn start_slow_spawn(script: &str, reply_within: f64, more: Value) -> (Sandbox, Server, Value) {
    let sandbox = project("echo done", json!({"reply_within_seconds": reply_within}));
    let hook = hook_doing(&format!("wait-for go; {script}"));
    set_hooks(&sandbox, "Agent", &[hook]);
    let mut server = sandbox.serve();
    let running = server.result("spawn_agent", &task(more));
    assert_eq!(running["state"], "running");
    (sandbox, server, json!({"spawn_id": running["spawn_id"]}))
}

#[test]
fn a_late_refusal_can_be_fetched() {
    let (sandbox, mut server, spawn) = start_slow_spawn(REFUSES, 0.05, json!({}));
    sandbox.write("go", "");
    eventually("it is refused", || sandbox.events_of("mcp_handler_denied").pop());
    let result = server.result("get_spawn", &spawn);
    assert_eq!(result["state"], "failed");
    assert_eq!(result["output"], "Never\n");
}

#[test]
fn a_get_spawn_that_is_already_waiting_gets_a_late_refusal_as_failed() {
    let (sandbox, mut server, spawn) = start_slow_spawn(REFUSES, 1.0, json!({}));
    server.send("get_spawn", &spawn);
    // With its input closed, the server lets the call wait for as long as it takes.
    server.close_input();
    sandbox.write("go", "");
    let reply = server.reply();
    assert_eq!(reply["result"]["state"], "failed", "{reply}");
    assert_eq!(reply["result"]["output"], "Never\n");
    assert_eq!(sandbox.events_of("mcp_handler_denied").len(), 1);
}

#[test]
fn other_processes_know_a_spawn_whose_hooks_still_run() {
    let (sandbox, _server, spawn) = start_slow_spawn("true", 0.05, json!({}));
    let mut other = sandbox.serve();
    assert_eq!(other.result("get_spawn", &spawn)["state"], "running");
    sandbox.write("go", "");
    assert_eq!(final_result(&mut other, &spawn)["output"], "done\n");
}

#[test]
fn a_spawn_whose_server_died_during_its_hooks_has_failed_at_no_cost() {
    let (sandbox, mut server, spawn) = start_slow_spawn("true", 0.05, json!({}));
    server.kill();
    let result = final_result(&mut sandbox.serve(), &spawn);
    assert_eq!(result["state"], "failed");
    assert_eq!(result["cost_usd"], 0.0);
}

#[test]
fn a_slow_dry_run_leaves_no_output_file() {
    let (sandbox, mut server, spawn) = start_slow_spawn("true", 0.05, json!({"dry_run": true}));
    sandbox.write("go", "");
    let result = final_result(&mut server, &spawn);
    assert_eq!(result["state"], "dry_run");
    assert_eq!(result["artifacts"], json!([]));
}

#[test]
fn the_time_of_a_scan_is_not_taken_off_a_hooks_timeout() {
    let sandbox = project("true", json!({}));
    let body = "Do the work with care.\n".repeat(200);
    for number in 0..3_000 {
        let file = format!("---\nname: agent-{number}\ndescription: Works\n---\n{body}");
        sandbox.write(format!(".claude/agents/agent-{number}.md"), file);
    }
    // After a hook for `*`, the built-in rule reads all those agents. Four spawns run their hooks
    // at once, so the fifth's starts just after that scan.
    let mut hook = hook_doing("sleep 0.2");
    hook["timeout"] = SHORT_TIMEOUT.into();
    set_hooks(&sandbox, "*", &[hook]);
    let mut server = sandbox.serve();
    for _ in 0..5 {
        server.send("spawn_agent", &task(json!({"dry_run": true})));
    }
    for _ in 0..5 {
        let reply = server.reply();
        assert_eq!(reply["result"]["state"], "dry_run", "{reply}");
    }
}

#[test]
fn a_retry_joins_a_spawn_whose_hooks_still_run() {
    let keyed = json!({"idempotency_key": "k"});
    let (sandbox, mut server, spawn) = start_slow_spawn("echo x >> hooks", 0.05, keyed.clone());
    assert_eq!(server.result("spawn_agent", &task(keyed))["spawn_id"], spawn["spawn_id"]);
    sandbox.write("go", "");
    assert_eq!(final_result(&mut server, &spawn)["state"], "completed");
    assert_eq!(sandbox.read("hooks"), "x\n");
}

#[test]
fn a_retry_that_has_joined_gets_a_refusal_as_an_error() {
    let keyed = json!({"idempotency_key": "k"});
    let (sandbox, mut server, _) = start_slow_spawn(REFUSES, 1.0, keyed.clone());
    server.send("spawn_agent", &task(keyed));
    server.result("ping", &json!({}));
    server.close_input();
    sandbox.write("go", "");
    assert_eq!(server.reply()["error"]["data"]["kind"], "governance_block");
}

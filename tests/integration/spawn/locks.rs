//! While another process holds the ledger's or the log's lock, other calls are served and no cost
//! is lost.

use std::fs::File;

use serde_json::{Value, json};

use super::{WAITS, check_no_process_is_left, project, set_hooks, task, wait_for_runs};
use crate::support::{Sandbox, Server, eventually, hook_doing};

const LEDGER_LOCK: &str = "budget.lock";
const LOG_LOCK: &str = "audit.lock";
/// Enough for one reservation of $0.50, and for a second only once the first is settled.
const PLAN_CEILING: f64 = 0.55;

/// Takes a lock in the state folder, and holds it until the file is dropped.
fn hold_lock(sandbox: &Sandbox, name: &str) -> File {
    let file = File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(sandbox.state().join(name))
        .unwrap();
    file.lock().unwrap();
    file
}

/// A server whose agent runs until the file `go` exists, and whose call waits for it.
fn server_with_running_agent() -> (Sandbox, Server) {
    let sandbox = project(WAITS, json!({"budget": {"per_plan_usd": PLAN_CEILING}}));
    let mut server = sandbox.serve();
    server.send("spawn_agent", &task(json!({})));
    wait_for_runs(&sandbox, 1);
    (sandbox, server)
}

/// Checks that the plan is no longer charged the whole reservation of its one spawn.
#[track_caller]
fn check_reservation_is_settled(sandbox: &Sandbox) {
    assert_eq!(sandbox.serve().outcome("spawn_agent", &task(json!({"dry_run": true}))), "ok");
}

#[test]
fn other_calls_are_served_while_spawns_wait_for_the_ledger() {
    let sandbox = project("touch ran", json!({}));
    let _lock = hold_lock(&sandbox, LEDGER_LOCK);
    let mut server = sandbox.serve();
    for _ in 0..4 {
        server.send("spawn_agent", &task(json!({})));
    }
    // The second ping is sent once the spawns have surely been read. Each must be answered first.
    server.result("ping", &json!({}));
    server.result("ping", &json!({}));
    for _ in 0..4 {
        assert_eq!(server.reply()["error"]["data"]["retry"], "after_wait");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn waiting_spawns_go_on_with_their_sessions_plan_once_the_ledger_is_free() {
    let sandbox = project("true", json!({}));
    sandbox.write(".claude/plans/launch.md", "");
    let lock = hold_lock(&sandbox, LEDGER_LOCK);
    let mut server = sandbox.serve();
    server.send("spawn_agent", &task(json!({"session_id": "s", "plan_id": "launch"})));
    server.send("spawn_agent", &task(json!({"session_id": "s"})));
    server.result("ping", &json!({}));
    drop(lock);
    for _ in 0..2 {
        assert_eq!(server.reply()["result"]["plan_id"], "launch");
    }
}

#[test]
fn a_cost_counts_even_if_the_ledger_stays_locked() {
    let (sandbox, mut server) = server_with_running_agent();
    let lock = hold_lock(&sandbox, LEDGER_LOCK);
    sandbox.write("go", "");
    check_no_process_is_left(&sandbox);
    server.result("ping", &json!({}));
    let result = server.reply()["result"].take();
    assert_eq!(result["state"], "completed");
    drop(lock);
    check_reservation_is_settled(&sandbox);

    sandbox.serve().result("spawn_agent", &task(json!({})));
    let ledger: Value = serde_json::from_str(&sandbox.read("../state/budget.json")).unwrap();
    let charged_usd = ledger["charges"][0]["micro_usd"].as_f64().unwrap() / 1e6;
    assert_eq!(result["cost_usd"], charged_usd);
}

#[test]
fn a_cost_counts_even_if_the_server_is_killed_while_it_waits_for_the_ledger() {
    let (sandbox, mut server) = server_with_running_agent();
    let lock = hold_lock(&sandbox, LEDGER_LOCK);
    sandbox.write("go", "");
    let spawn_id = sandbox.events_of("live_adapter_call_started")[0]["spawn_id"].take();
    let result = sandbox.serve().result("get_spawn", &json!({"spawn_id": spawn_id}));
    assert_eq!(result["state"], "completed");
    server.kill();
    drop(lock);
    check_reservation_is_settled(&sandbox);
}

#[test]
fn a_cost_is_logged_late_if_the_log_stays_locked() {
    let (sandbox, mut server) = server_with_running_agent();
    let lock = hold_lock(&sandbox, LOG_LOCK);
    sandbox.write("go", "");
    check_no_process_is_left(&sandbox);
    server.result("ping", &json!({}));
    let result = server.reply()["result"].take();
    assert_eq!(result["state"], "completed");
    assert!(result["warnings"][0].as_str().unwrap().contains("audit log"), "{result}");
    drop(lock);
    let event =
        eventually("the cost is logged", || sandbox.events_of("live_adapter_call_completed").pop());
    assert_eq!(event["cost_usd"], result["cost_usd"]);
}

#[test]
fn a_spawn_that_cannot_be_logged_starts_nothing_and_costs_nothing() {
    let sandbox = project("touch ran", json!({"budget": {"per_plan_usd": PLAN_CEILING}}));
    let mut server = sandbox.serve();
    server.result("list_skills", &json!({}));
    let lock = hold_lock(&sandbox, LOG_LOCK);
    assert_eq!(server.error("spawn_agent", &task(json!({})))["data"]["retry"], "after_wait");
    assert!(!sandbox.path("ran").exists());
    drop(lock);
    check_reservation_is_settled(&sandbox);
}

#[test]
fn a_call_that_cannot_be_logged_during_its_hooks_ends_its_spawn() {
    let sandbox = project("true", json!({"reply_within_seconds": 0.05}));
    set_hooks(&sandbox, "Agent", &[hook_doing("note-pid; sleep 60")]);
    let mut server = sandbox.serve();
    server.result("list_skills", &json!({}));
    let _lock = hold_lock(&sandbox, LOG_LOCK);
    assert_eq!(server.error("spawn_agent", &task(json!({})))["data"]["retry"], "after_wait");
    check_no_process_is_left(&sandbox);
}

#[test]
fn a_signal_while_the_log_is_locked_still_leaves_a_reply_and_a_record() {
    let sandbox = project(&format!("ignore-sigterm; {WAITS}"), json!({}));
    let mut server = sandbox.serve_stoppably();
    server.send("spawn_agent", &task(json!({})));
    wait_for_runs(&sandbox, 1);
    let lock = hold_lock(&sandbox, LOG_LOCK);
    server.ask_to_stop();
    let result = server.reply()["result"].take();
    assert_eq!(result["state"], "cancelled");
    server.wait();
    drop(lock);
    let spawn = json!({"spawn_id": result["spawn_id"]});
    assert_eq!(sandbox.serve().result("get_spawn", &spawn)["state"], "cancelled");
}

//! Long runs: progress, `running`, and every way that a run is ended.

use std::io::Write;

use rustix::process::Signal;
use serde_json::json;

use super::{WAITS, check_no_process_is_left, project, set_hooks, shell, task, wait_for_runs};
use crate::support::{Sandbox, eventually, request};

fn final_state(sandbox: &Sandbox) -> serde_json::Value {
    eventually("the run is recorded", || sandbox.events_of("live_adapter_call_completed").pop())["state"].take()
}

#[test]
fn reads_and_progress_go_on_while_an_agent_runs() {
    let sandbox = project(WAITS, json!({}));
    let mut server = sandbox.serve();
    let id = server.send("tools/call", &json!({"name": "spawn_agent", "arguments": task(json!({})), "_meta": {"progressToken": "p"}}));
    let progress = server.read();
    assert_eq!(
        [&progress["method"], &progress["params"]["progressToken"]],
        ["notifications/progress", "p"]
    );
    assert_eq!(server.result("list_skills", &json!({}))["total"], 1);
    server.close_input();
    sandbox.write("go", "");
    let reply = server.reply();
    assert!(
        reply["id"] == id
            && reply["result"]["content"][0]["text"].as_str().unwrap().starts_with("done\n")
    );
    assert_eq!(server.wait(), (Some(0), Vec::new()));
    check_no_process_is_left(&sandbox);
}

#[test]
fn a_slow_run_is_answered_as_running_and_fetched_later() {
    let sandbox = project(WAITS, json!({"reply_within_seconds": 0.05}));
    let mut server = sandbox.serve();
    let running = server.result("spawn_agent", &task(json!({})));
    assert!(
        running["state"] == "running"
            && running["next_actions"][0].as_str().unwrap().contains("get_spawn")
    );
    let spawn = json!({"spawn_id": running["spawn_id"]});
    assert_eq!(server.result("get_spawn", &spawn)["state"], "running");
    sandbox.write("go", "");
    let done = eventually("it ends", || {
        Some(server.result("get_spawn", &spawn)).filter(|result| result["state"] != "running")
    });
    assert_eq!([&done["state"], &done["output"]], ["completed", "done\n"]);

    std::fs::remove_file(done["artifacts"][0].as_str().unwrap()).unwrap();
    assert!(server.result("get_spawn", &spawn)["warnings"].to_string().contains("output is lost"));
}

#[test]
fn a_refusal_that_comes_late_can_be_fetched_too() {
    let sandbox = project("true", json!({"reply_within_seconds": 0.05}));
    set_hooks(
        &sandbox,
        "Agent",
        &[shell("until [ -e go ]; do sleep 0.02; done; echo Never >&2; exit 2")],
    );
    let mut server = sandbox.serve();
    let spawn = json!({"spawn_id": server.result("spawn_agent", &task(json!({})))["spawn_id"]});
    sandbox.write("go", "");
    eventually("it is refused", || sandbox.events_of("mcp_handler_denied").pop());
    let result = server.result("get_spawn", &spawn);
    assert_eq!([&result["state"], &result["output"]], ["failed", "Never\n"]);
}

#[test]
fn a_cancelled_call_ends_its_agent_or_hook_and_gets_no_reply() {
    for hooks in [vec![], vec![shell(WAITS)]] {
        let sandbox = project(WAITS, json!({}));
        set_hooks(&sandbox, "Agent", &hooks);
        let mut server = sandbox.serve();
        let id = server.send("spawn_agent", &task(json!({})));
        wait_for_runs(&sandbox, 1);
        server.notify("notifications/cancelled", &json!({"requestId": id}));
        check_no_process_is_left(&sandbox);
        server.close_input();
        assert_eq!(server.wait(), (Some(0), Vec::new()));
        assert_eq!(sandbox.events_of("live_adapter_call_completed").len(), 1 - hooks.len());
    }
}

#[test]
fn a_signal_ends_even_an_agent_that_ignores_it() {
    let sandbox = project(&format!("trap '' TERM; {WAITS}"), json!({}));
    let mut server = sandbox.serve();
    server.send("spawn_agent", &task(json!({})));
    wait_for_runs(&sandbox, 1);
    server.signal(Signal::TERM);
    assert_eq!(server.wait().0, Some(0));
    check_no_process_is_left(&sandbox);
}

#[test]
fn the_end_of_input_cancels_what_nobody_waits_for() {
    let sandbox = project(WAITS, json!({"reply_within_seconds": 0.05}));
    let mut server = sandbox.serve();
    assert_eq!(server.result("spawn_agent", &task(json!({})))["state"], "running");
    wait_for_runs(&sandbox, 1);
    server.close_input();
    assert_eq!((server.wait().0, final_state(&sandbox)), (Some(0), json!("cancelled")));
    check_no_process_is_left(&sandbox);
}

#[test]
fn an_ide_that_only_closes_the_pipes_leaves_no_process() {
    let sandbox = project(WAITS, json!({}));
    let mut child = sandbox.command(&["--client", "tester"]).spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(request(1, "spawn_agent", &task(json!({}))).as_bytes())
        .unwrap();
    wait_for_runs(&sandbox, 1);
    drop(child.stdout.take());
    assert_eq!(
        (child.wait().unwrap().code(), final_state(&sandbox)),
        (Some(0), json!("cancelled"))
    );
    check_no_process_is_left(&sandbox);
}

#[test]
fn many_spawns_queue_for_the_hooks_and_all_are_answered() {
    let sandbox = project("true", json!({}));
    set_hooks(&sandbox, "Agent", &[shell("true")]);
    let mut server = sandbox.serve();
    server.write(
        (0..30)
            .map(|id| request(id, "spawn_agent", &task(json!({"dry_run": true}))))
            .collect::<String>(),
    );
    assert!((0..30).all(|_| server.reply()["result"]["state"] == "dry_run"));
}

//! Restarting the child, ignoring its stray output, and shutting down.

use std::process::Command;
use std::time::Duration;

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;

use super::http::{Request, Response, TIMEOUT};
use super::support::{Bridge, InProcessFront, list_skills};
use crate::spawn::{WAITS, check_no_process_is_left, project, task, wait_for_runs};
use crate::support::{STOP_REQUEST, Sandbox, binary, stand_in};

#[cfg(unix)]
fn child_of(bridge: &Bridge) -> Pid {
    Pid::from_raw(bridge.wait_for_log("the server runs as process ").parse().unwrap()).unwrap()
}

/// A spawn of [`WAITS`] that is running, and whose response hasn't begun.
fn running_spawn(sandbox: &Sandbox, port: u16) -> std::net::TcpStream {
    let stream = Request::rpc("spawn_agent", &task(json!({}))).signed().begin(port);
    wait_for_runs(sandbox, 1);
    stream
}

#[test]
#[cfg(unix)] // It kills a process that it knows only by its id.
fn a_child_killed_mid_request_fails_that_request_and_is_replaced() {
    let sandbox = project(WAITS, json!({}));
    let bridge = Bridge::start(&sandbox);
    let spawn = running_spawn(&sandbox, bridge.port);
    // Once the child answers again, it has finished starting the agent.
    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
    kill_process(child_of(&bridge), Signal::KILL).unwrap();

    let mut response = Response::read(spawn);
    let reply = response.json();
    assert_eq!(response.status, 503);
    assert_eq!(reply["id"], 1);
    assert_eq!(reply["error"]["data"]["kind"], "server_ended");
    assert_eq!(list_skills().signed().send(bridge.port).json()["result"]["total"], 1);
    check_no_process_is_left(&sandbox);
    assert_eq!(sandbox.events_of("live_adapter_call_started").len(), 1);
}

#[cfg(unix)]
#[track_caller]
fn wait_for_health(bridge: &Bridge, status: u16) {
    crate::spawn::wait_until("the health changes", || {
        Request::new("GET /healthz", "").send(bridge.port).status == status
    });
}

#[test]
#[cfg(unix)] // Only Unix has a signal that suspends a process.
fn a_suspended_child_makes_the_bridge_unhealthy_until_it_answers() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::start(&sandbox);
    let child = child_of(&bridge);
    kill_process(child, Signal::STOP).unwrap();
    wait_for_health(&bridge, 503);
    kill_process(child, Signal::CONT).unwrap();
    wait_for_health(&bridge, 200);
    assert_eq!(list_skills().signed().send(bridge.port).status, 200);
    assert_eq!(sandbox.events_of("mcp_server_started").len(), 1);
}

#[test]
#[cfg(unix)] // Only Unix has a signal that suspends a process.
fn a_child_that_stays_suspended_is_replaced() {
    let sandbox = Sandbox::new();
    let bridge = Bridge::with_timeout(&sandbox, 3);
    let child = child_of(&bridge);
    kill_process(child, Signal::STOP).unwrap();
    let reply = list_skills().signed().send(bridge.port).json();
    assert_eq!(reply["error"]["data"]["kind"], "server_ended");
    assert!(test_kill_process(child).is_err());
    assert_eq!(list_skills().signed().send(bridge.port).json()["result"]["total"], 1);
    wait_for_health(&bridge, 200);
}

#[test]
fn a_request_to_stop_lets_requests_finish_and_ends_both() {
    let sandbox = project(WAITS, json!({}));
    let mut bridge = Bridge::start(&sandbox);
    #[cfg(unix)]
    let child = child_of(&bridge);
    let spawn = running_spawn(&sandbox, bridge.port);
    bridge.terminate();
    bridge.wait_for_log(&format!("stopping on {STOP_REQUEST}"));
    sandbox.write("go", "");
    assert_eq!(Response::read(spawn).json()["result"]["state"], "completed");
    assert_eq!(bridge.wait(), Some(0));
    #[cfg(unix)]
    assert!(test_kill_process(child).is_err());
}

#[test]
fn a_request_that_outlasts_the_drain_is_ended() {
    let sandbox = project(WAITS, json!({}));
    let child = sandbox.command(&["serve", "--remote"]);
    let front = InProcessFront::start(&sandbox, child, Duration::from_millis(500));
    let spawn = running_spawn(&sandbox, front.port);
    front.stop();
    assert_eq!(Response::read(spawn).error(), (503, -32603));
    check_no_process_is_left(&sandbox);
}

#[test]
fn unreadable_lines_from_the_child_are_dropped() {
    let sandbox = Sandbox::new();
    let steps = r#"echo noise; byte 255; echo; echo '{"id":1}'; run $1 serve --remote"#;
    let mut child = Command::new(stand_in());
    child.args(["-c", steps]).arg(binary()).current_dir(sandbox.root());
    let usual = sandbox.command(&[]);
    child.env_clear().envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let front = InProcessFront::start(&sandbox, child, TIMEOUT);
    assert_eq!(list_skills().signed().send(front.port).json()["result"]["total"], 1);
    front.stop();
}

#[test]
fn a_child_that_cannot_start_makes_the_bridge_unhealthy() {
    let sandbox = Sandbox::new();
    let front = InProcessFront::start(&sandbox, Command::new(sandbox.path("absent")), TIMEOUT);
    assert_eq!(list_skills().signed().send(front.port).error(), (503, -32603));
    assert_eq!(Request::new("GET /healthz", "").send(front.port).status, 503);
    front.stop();
}

//! `spawn_agent` and `get_spawn`, with the stand-in as the agent and the hooks.

use serde_json::{Value, json};

use super::project::isolated_command;
use super::recorder::{Dialect, Recorder, snapshot, snapshot_each_dialect};
use crate::support::{Output, eventually, hook_doing};

/// Does what its prompt says: fail, wait for the file `go`, or else repeat the prompt.
const AGENT: &str = "
if-input-has fail 'echo Working; echo Broken >&2; exit 3'
if-input-has wait 'touch started; wait-for go; rm go; rm started; echo Done; exit 0'
echo $INPUT";

/// Makes `spawn` the settings under `skillgate.spawn`, with [`AGENT`] as the runner.
fn configure(recorder: &Recorder, mut spawn: Value) {
    recorder.sandbox.program("agent", AGENT);
    spawn["runner"] = "local".into();
    spawn["runners"]["local"]["command"] = json!(["./agent"]);
    recorder.sandbox.configure(&json!({"skillgate": {"spawn": spawn}}));
    approve(recorder);
}

fn approve(recorder: &Recorder) {
    Output::of(&mut isolated_command(&recorder.sandbox, &["approve", "--yes"]), "").success();
}

fn set_hook(recorder: &Recorder, steps: &str) {
    let hook = json!({"matcher": "Agent", "hooks": [hook_doing(steps)]});
    let settings = json!({"hooks": {"PreToolUse": [hook]}});
    recorder.sandbox.write(".claude/settings.json", settings.to_string());
    approve(recorder);
}

fn task(prompt: &str) -> Value {
    json!({"description": "A task", "prompt": prompt})
}

fn task_with(name: &str, value: impl Into<Value>) -> Value {
    let mut arguments = task("Hello");
    arguments[name] = value.into();
    arguments
}

fn wait_for_agent(recorder: &Recorder) {
    eventually("the agent starts", || recorder.sandbox.path("started").metadata().ok());
}

fn wait_for_event(recorder: &Recorder, action: &str) {
    eventually(action, || recorder.sandbox.events_of(action).pop());
}

#[test]
fn results() {
    snapshot_each_dialect("spawn_results", |recorder| {
        configure(recorder, json!({}));
        recorder.handler("spawn_agent", task_with("dry_run", true));
        let completed = recorder.handler("spawn_agent", task_with("plan_id", "P-1"));
        recorder.handler("get_spawn", json!({"spawn_id": completed["spawn_id"]}));
        recorder.handler("spawn_agent", task("fail"));

        recorder.heading("With a progress token");
        recorder.send_to_handler("spawn_agent", task("wait"), json!({"progressToken": "p"}));
        wait_for_agent(recorder);
        recorder.message_with("has been running");
        recorder.sandbox.write("go", "");
        recorder.reply();
    });
}

#[test]
fn a_run_that_is_answered_as_running_and_then_cancelled() {
    snapshot_each_dialect("spawn_running", |recorder| {
        configure(recorder, json!({"reply_within_seconds": 0.5}));
        let running = recorder.handler("spawn_agent", task("wait"));
        let spawn = json!({"spawn_id": running["spawn_id"]});
        wait_for_agent(recorder);
        recorder.server.close_input();
        recorder.note("the input ends");
        assert_eq!(recorder.server.wait(), (Some(0), Vec::new()));
        recorder.audit_events();
        recorder.restart(&["--client", "tester"], &[]);
        recorder.handler("get_spawn", spawn);
    });
}

#[test]
fn context_retries_and_cancellation() {
    snapshot("spawn_arguments", Dialect::Direct, |recorder| {
        configure(recorder, json!({}));
        set_hook(recorder, "true");
        let mut injected = task_with("inject_context", true);
        recorder.handler("spawn_agent", injected.clone());
        for name in ["Nobody", "Mail Clerk"] {
            injected["agent_name"] = name.into();
            recorder.handler("spawn_agent", injected.clone());
        }
        let mut keyed = task_with("idempotency_key", "once");
        recorder.handler("spawn_agent", keyed.clone());
        recorder.handler("spawn_agent", keyed.clone());
        keyed["prompt"] = "Another".into();
        recorder.handler("spawn_agent", keyed);
    });
    snapshot("spawn_cancelled", Dialect::Handshake("2025-11-25"), |recorder| {
        configure(recorder, json!({}));
        let id = recorder.send_to_handler("spawn_agent", task("wait"), json!({}));
        wait_for_agent(recorder);
        recorder.server.notify("notifications/cancelled", &json!({"requestId": id}));
        recorder.note("notifications/cancelled names this request, and then the input ends");
        wait_for_event(recorder, "live_adapter_call_completed");
        recorder.server.close_input();
        assert_eq!(recorder.server.wait(), (Some(0), Vec::new()));
        recorder.audit_events();
    });
}

#[test]
fn refusals() {
    snapshot_each_dialect("spawn_refusals", |recorder| {
        recorder.handler("spawn_agent", task("Hello"));
        approve(recorder);
        recorder.handler("spawn_agent", task("Hello"));
        configure(recorder, json!({}));
        recorder.handler("spawn_agent", task_with("runner", "none"));
        recorder.handler("spawn_agent", task_with("plan_id", "P-2"));
        recorder.handler("spawn_agent", task_with("round", 6));
        recorder.heading("The built-in rule");
        recorder.handler("spawn_agent", task_with("agent_name", "Mail Clerk"));

        for ceiling in ["per_spawn_usd", "per_plan_usd", "per_project_usd"] {
            recorder.heading(&format!("{ceiling} is 0.01"));
            configure(recorder, json!({"budget": {ceiling: 0.01}}));
            recorder.handler("spawn_agent", task("Hello"));
        }

        configure(recorder, json!({}));
        recorder.heading("A hook blocks");
        set_hook(recorder, "echo Not today >&2; exit 2");
        recorder.handler("spawn_agent", task("Hello"));
        recorder.heading("A hook fails");
        set_hook(recorder, "echo Broken >&2; exit 1");
        recorder.handler("spawn_agent", task("Hello"));
        recorder.heading("A rule denies");
        let settings = json!({"permissions": {"deny": ["Agent"]}});
        recorder.sandbox.write(".claude/settings.json", settings.to_string());
        approve(recorder);
        recorder.handler("spawn_agent", task("Hello"));

        recorder.heading("The budget ledger is broken");
        set_hook(recorder, "true");
        recorder.sandbox.write("../state/budget.json", "{");
        recorder.handler("spawn_agent", task("Hello"));

        recorder.heading("The server was started by a spawned agent");
        recorder.restart(&["--client", "tester"], &[("SKILLGATE_SPAWN_DEPTH", "1")]);
        recorder.handler("spawn_agent", task("Hello"));
    });
}

#[test]
fn refusals_that_pass_with_time() {
    snapshot_each_dialect("spawn_waits", |recorder| {
        configure(recorder, json!({"max_concurrent": 1, "breaker": {"failures": 1}}));
        recorder.heading("One agent may run at a time");
        recorder.send_to_handler("spawn_agent", task("wait"), json!({}));
        wait_for_agent(recorder);
        wait_for_event(recorder, "live_adapter_call_started");
        recorder.audit_events();
        recorder.handler("spawn_agent", task("Hello"));
        recorder.sandbox.write("go", "");
        recorder.reply();

        recorder.heading("One failure opens the breaker");
        recorder.handler("spawn_agent", task("fail"));
        recorder.handler("spawn_agent", task("Hello"));

        recorder.heading("The failed run has used up the plan's budget");
        std::fs::remove_file(recorder.sandbox.state().join("budget.json")).unwrap();
        configure(recorder, json!({"budget": {"per_plan_usd": 0.5}}));
        recorder.handler("spawn_agent", task("fail"));
        recorder.handler("spawn_agent", task("Hello"));
    });
}

#[test]
fn the_breaker_closes_after_a_success() {
    snapshot("spawn_breaker", Dialect::Direct, |recorder| {
        configure(recorder, json!({"breaker": {"failures": 1, "cooldown_seconds": 0.01}}));
        recorder.handler("spawn_agent", task("fail"));
        std::thread::sleep(std::time::Duration::from_millis(50));
        recorder.handler("spawn_agent", task("Hello"));
    });
}

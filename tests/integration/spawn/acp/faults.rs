//! Agents that hang, flood, print garbage or are killed, and servers that are.

use serde_json::json;

use super::{Agent, PROMPT, chunk, heard, spawn, summary, tool_call, update};
use crate::spawn::{check_no_process_is_left, task, wait_for_runs};
use crate::support::{CRASH, SHORT_TIMEOUT, assert_contains, eventually};

/// Prints 5 MB with no line break.
const LONG_TEXT: &str = "repeat 5000000 x";

/// An agent that prints a line of `start`, a long text and `end`.
fn with_long_line(start: &str, end: &str) -> Agent {
    Agent::prompted().run(&format!("print '{start}'; {LONG_TEXT}")).print(end)
}

/// An agent in its turn, which has left its own process id and a child's.
fn busy() -> Agent {
    Agent::prompted().run("start-child")
}

#[test]
fn an_agent_that_misbehaves_gives_a_clear_result_and_leaves_nothing_behind() {
    let flood = |line: String| Agent::prompted().run(&format!("repeat 1000000000 '{line}\n'"));
    let opened = |result| Agent::initialized(json!({})).hear().reply(2, &result);
    let cases = [
        (Agent::new().run("echo Usage: agent"), "isn't ACP: Usage: agent", 0.0),
        (Agent::new().run("echo Broken >&2; exit 3"), "exited with code 3; it said: Broken", 0.0),
        (opened(json!({"sessionId": 7})), "isn't valid ACP", 0.0),
        (Agent::prompted().reply(PROMPT, &json!([])), "isn't valid ACP", 0.5),
        (Agent::prompted().say("So").fail(PROMPT, -32603, "Overloaded"), "Overloaded", 0.5),
        (Agent::prompted().say("So"), "ended while working on the prompt", 0.5),
        (busy().spend(0.1).run("crash"), CRASH, 0.5),
        (Agent::prompted().run("repeat 1000000000 x"), "more than 64 MiB", 0.5),
        (flood(chunk(&"x".repeat(9_000)).to_string()), "answer is longer than 4 MiB", 0.5),
        (flood(json!({"id": 1, "method": "x"}).to_string()), "too many requests", 0.5),
        (with_long_line(r#"{"params":""#, r#"","method":"x","id":1}"#).hear(), "4 MiB", 0.5),
    ];
    for (agent, words, cost) in cases {
        let sandbox = agent.project(json!({}));
        let mut server = sandbox.serve();
        let result = server.result("spawn_agent", &task(json!({})));
        assert_eq!(result["state"], "failed", "{words}");
        assert_contains(summary(&result), words);
        assert_eq!(result["cost_usd"], cost, "{words}");
        check_no_process_is_left(&sandbox);
        assert!(server.peak_memory() < Some(36), "{words}");
    }
}

#[test]
fn garbage_between_messages_loses_neither_answer_nor_cost() {
    let (_, result) = Agent::prompted()
        .print("Loaded credentials.")
        .print(r#"{"level":"info"}"#)
        .print(r#"{"id":99,"result":{}}"#)
        .print("[{")
        .run("byte 255; byte 0; print '\n\r\n'")
        .print(chunk("Half of @").to_string().replace('@', r"\ud83d"))
        .run(&format!(
            "print '{}\r\n'",
            chunk(", and @").to_string().replace('@', "'; byte 255; print '")
        ))
        .spend(0.02)
        .done()
        .spawn(json!({}));
    assert_eq!(result["status"], "success");
    assert_eq!(result["output"].as_str().unwrap().replace('\u{fffd}', ""), "Half of , and ");
    assert_eq!(result["cost_usd"], 0.02);
}

#[test]
fn an_overlong_update_is_left_out_with_a_warning() {
    let agent = with_long_line(r#"{"method":"session/update","params":""#, r#""}"#);
    let (_, result) = agent.say("Four").done().spawn(json!({}));
    assert_eq!(result["output"], "Four");
    assert_contains(&result["warnings"].to_string(), "over 4 MiB");
}

#[test]
fn an_overlong_request_for_permission_is_refused() {
    let start = r#"{"id":1,"method":"session/request_permission","params":""#;
    let agent = with_long_line(start, r#""}"#).hear().done();
    let (sandbox, result) = agent.spawn(json!({"access": "edit"}));
    assert_eq!(heard(&sandbox)[3]["error"]["code"], -32602);
    assert_contains(&result["denied_tools"].to_string(), "over 4 MiB");
}

#[test]
fn the_words_and_the_cost_of_another_session_are_not_this_runs() {
    let cost = update("usage_update", json!({"cost": {"amount": 9, "currency": "USD"}}));
    let mut agent = Agent::prompted().say("Four").spend(0.02);
    for mut message in [chunk("Five"), cost] {
        message["params"]["sessionId"] = json!("other");
        agent = agent.print(message);
    }
    let (_, result) = agent.done().spawn(json!({}));
    assert_eq!(result["output"], "Four");
    assert_eq!(result["cost_usd"], 0.02);
}

#[test]
fn an_agent_that_hangs_before_the_prompt_costs_nothing() {
    let sandbox = Agent::new().run("sleep 60").project(json!({"timeout_seconds": SHORT_TIMEOUT}));
    let result = spawn(&sandbox, json!({}));
    assert_contains(summary(&result), "timed out");
    assert_eq!(result["cost_usd"], 0.0);
    check_no_process_is_left(&sandbox);
}

#[test]
fn a_turn_that_times_out_is_cancelled_before_its_agent_is_killed() {
    let agent = busy().run("ignore-sigterm").hear().run("sleep 60");
    let sandbox = agent.project(json!({"timeout_seconds": SHORT_TIMEOUT + 2.0}));
    let result = spawn(&sandbox, json!({}));
    assert_contains(summary(&result), "timed out");
    assert_eq!(
        heard(&sandbox)[3],
        json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": "s"}})
    );
    check_no_process_is_left(&sandbox);
}

#[test]
fn a_cancelled_turn_gets_no_more_permission_and_pays_what_it_reports() {
    let agent = busy().hear().ask(&tool_call("edit", &["a"])).spend(0.03).stop(PROMPT, "cancelled");
    let sandbox = agent.project(json!({}));
    let mut server = sandbox.serve();
    let id = server.send("spawn_agent", &task(json!({"access": "edit"})));
    wait_for_runs(&sandbox, 1);
    server.notify("notifications/cancelled", &json!({"requestId": id}));
    let end = eventually("the run ends", || sandbox.events_of("live_adapter_call_completed").pop());
    assert_eq!(end["state"], "cancelled");
    assert_eq!(end["cost_usd"], 0.03);
    let heard = heard(&sandbox);
    assert_eq!(heard[3]["method"], "session/cancel");
    assert_eq!(heard[4]["result"], json!({"outcome": {"outcome": "cancelled"}}));
    check_no_process_is_left(&sandbox);
}

#[test]
fn a_server_that_is_killed_leaves_no_agent() {
    let sandbox = busy().run("ignore-sigterm; sleep 60").project(json!({}));
    let mut server = sandbox.serve();
    server.send("spawn_agent", &task(json!({})));
    wait_for_runs(&sandbox, 1);
    server.kill();
    check_no_process_is_left(&sandbox);
}

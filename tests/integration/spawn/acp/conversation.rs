//! The requests of a run, its answer and its cost, and resuming it.

use serde_json::{Value, json};

use super::{Agent, PROMPT, heard, spawn, summary, tool_call};
use crate::spawn::{check_no_process_is_left, task};
use crate::support::{assert_contains, column, eventually};

#[test]
fn a_run_is_one_turn_and_its_answer_is_what_follows_the_last_tool_call() {
    let (sandbox, result) = Agent::prompted()
        .say("Let me look.")
        .update("tool_call", tool_call("read", &["a"]))
        .update("agent_thought_chunk", json!({"content": {"type": "text", "text": "Hm"}}))
        .say("There are ")
        .update("tool_call_update", json!({"toolCallId": "x", "status": "completed"}))
        .say("four.")
        .spend(0.02)
        .done()
        .spawn(json!({}));
    assert_eq!(result["state"], "completed");
    assert_eq!(result["output"], "There are four.");
    assert_eq!(result["cost_usd"], 0.02);
    assert_eq!(result["cost_source"], "reported");

    let heard = Value::from(heard(&sandbox));
    assert_eq!(column(&heard, "method"), ["initialize", "session/new", "session/prompt"]);
    assert_eq!(
        heard[0]["params"]["clientCapabilities"],
        json!({"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false})
    );
    assert_eq!(heard[1]["params"], json!({"cwd": sandbox.root(), "mcpServers": []}));
    assert_eq!(heard[2]["params"]["prompt"][0]["text"], "How many are there?");
}

#[test]
fn the_run_ends_with_the_turn_although_the_agent_stays() {
    let (sandbox, result) = Agent::prompted().say("Four").done().run("sleep 60").spawn(json!({}));
    assert_eq!(result["state"], "completed");
    check_no_process_is_left(&sandbox);
}

#[test]
fn a_prompt_is_never_taken_for_a_command_of_the_agent() {
    let (sandbox, _) = Agent::prompted().done().spawn(json!({"prompt": " /init now"}));
    assert_eq!(heard(&sandbox)[2]["params"]["prompt"][0]["text"], "Task:\n /init now");
}

#[test]
fn progress_names_the_tool_call() {
    let agent = Agent::prompted().update("tool_call", tool_call("search", &[])).hear();
    let sandbox = agent.project(json!({}));
    let mut server = sandbox.serve();
    let params =
        json!({"name": "spawn_agent", "arguments": task(json!({})), "_meta": {"progressToken": 1}});
    server.send("tools/call", &params);
    eventually("the call is named", || server.read().to_string().find("search: The call"));
}

#[test]
fn a_turn_that_stops_early_fails_and_keeps_its_answer() {
    let reasons = [
        ("max_tokens", "limit of tokens"),
        ("max_turn_requests", "limit of model calls"),
        ("refusal", "refused"),
        ("cancelled", "was cancelled"),
        ("tired", "unknown reason `tired`"),
        ("max_tokens", "limit of tokens"),
    ];
    // One project for all, since none of them may open the breaker.
    let sandbox = Agent::new().project(json!({}));
    for (reason, words) in reasons {
        Agent::prompted().say("Fo").spend(0.01).stop(PROMPT, reason).replace_in(&sandbox);
        let result = spawn(&sandbox, json!({}));
        assert_eq!(result["state"], "failed");
        assert_eq!(result["output"], "Fo");
        assert_contains(summary(&result), words);
    }
}

#[test]
fn a_missing_login_is_explained_and_costs_nothing() {
    let methods = json!([{"id": "a", "name": "Log in", "description": "Run `agent login`"}]);
    let initialized =
        || Agent::new().hear().reply(1, &json!({"protocolVersion": 1, "authMethods": methods}));
    let at_session = initialized().hear().fail(2, -32000, "Who are you?");
    let opened = initialized().hear().reply(2, &json!({"sessionId": "s"}));
    for agent in [at_session, opened.hear().fail(PROMPT, -32000, "Who are you?")] {
        let (_, result) = agent.spawn(json!({}));
        assert_contains(summary(&result), "needs a login");
        assert_contains(summary(&result), "Run `agent login`");
        assert_eq!(result["cost_usd"], 0.0);
    }
}

#[test]
fn another_version_of_the_protocol_is_named() {
    let (_, result) = Agent::new().hear().reply(1, &json!({"protocolVersion": 2})).spawn(json!({}));
    assert_contains(summary(&result), "version 2 of ACP");
}

#[test]
fn the_mode_and_the_model_are_chosen_in_the_way_that_the_agent_offers() {
    let options = json!([{"id": "brain", "category": "model"}, {"id": "mode"}]);
    let cases = [
        (
            json!({"sessionId": "s", "configOptions": options, "models": {}}),
            json!([
                ["session/set_config_option", {"configId": "mode", "value": "plan", "sessionId": "s"}],
                ["session/set_config_option", {"configId": "brain", "value": "small", "sessionId": "s"}],
            ]),
        ),
        (
            json!({"sessionId": "s", "modes": {}, "models": {}}),
            json!([
                ["session/set_mode", {"modeId": "plan", "sessionId": "s"}],
                ["session/set_model", {"modelId": "small", "sessionId": "s"}],
            ]),
        ),
    ];
    for (opened, expected) in cases {
        let agent = Agent::initialized(json!({})).hear().reply(2, &opened);
        let agent = agent.hear().reply(3, &json!({})).hear().reply(4, &json!({}));
        let settings = json!({"models": {"small": {}}, "access": {"read_only": {"mode": "plan"}}});
        let sandbox = agent.hear().stop(5, "end_turn").project(settings);
        let result = spawn(&sandbox, json!({"model": "small", "access": "read_only"}));
        assert_eq!(result["state"], "completed");
        let heard = heard(&sandbox);
        let chosen =
            heard[2..4].iter().map(|request| json!([request["method"], request["params"]]));
        assert_eq!(chosen.collect::<Value>(), expected);
    }
}

#[test]
fn a_model_that_cannot_be_chosen_fails_before_the_prompt() {
    let opened = |result| Agent::initialized(json!({})).hear().reply(2, &result);
    let rejects = opened(json!({"sessionId": "s", "models": {}})).hear().fail(3, -32602, "No");
    let cases = [
        (opened(json!({"sessionId": "s"})), "no way to choose the model `small`"),
        (rejects, "didn't accept the model `small`: No"),
    ];
    for (agent, words) in cases {
        let sandbox = agent.project(json!({"models": {"small": {}}}));
        let result = spawn(&sandbox, json!({"model": "small"}));
        assert_contains(summary(&result), words);
        assert_eq!(result["cost_usd"], 0.0);
    }
}

#[test]
fn tokens_cost_the_same_however_an_agent_groups_them() {
    // Each is 1,000 tokens of new input, 10,000 from the cache, and 200 of output.
    let groupings = [
        json!({"inputTokens": 1_000, "outputTokens": 200}),
        json!({"inputTokens": 11_000, "outputTokens": 200}),
        json!({"inputTokens": 1_000, "outputTokens": 150, "thoughtTokens": 50}),
        json!({"inputTokens": 11_000, "outputTokens": 150, "thoughtTokens": 50}),
        json!({"inputTokens": 1_000, "outputTokens": 200, "thoughtTokens": 50}),
        json!({"inputTokens": 11_000, "outputTokens": 200, "thoughtTokens": 50}),
    ];
    for mut usage in groupings {
        usage["cachedReadTokens"] = json!(10_000);
        usage["totalTokens"] = json!(11_200);
        let (_, result) = Agent::prompted()
            .update("usage_update", json!({"used": 11_200, "size": 100_000}))
            .reply(PROMPT, &json!({"stopReason": "end_turn", "usage": usage}))
            .spawn(json!({}));
        assert_eq!(result["cost_usd"], 0.009, "{usage}");
    }
}

#[test]
fn counts_that_leave_out_model_calls_are_not_taken_for_the_cost() {
    let usage = json!({"inputTokens": 10, "outputTokens": 1, "totalTokens": 11});
    let (_, result) = Agent::new()
        .hear()
        .reply(1, &json!({"protocolVersion": 1, "agentInfo": {"name": "OpenCode"}}))
        .hear()
        .reply(2, &json!({"sessionId": "s"}))
        .hear()
        .update("tool_call", tool_call("read", &[]))
        .reply(PROMPT, &json!({"stopReason": "end_turn", "usage": usage}))
        .spawn(json!({}));
    assert_eq!(result["cost_source"], "reserved");
    assert_contains(&result["warnings"].to_string(), "limit.context");
}

#[test]
fn a_turn_is_cancelled_at_its_cap() {
    let by_context = Agent::prompted()
        .update("usage_update", json!({"used": 1_000, "size": 900_000}))
        .update("usage_update", json!({"used": 200_000, "size": 900_000}));
    let cases = [
        (Agent::prompted().spend(0.4).spend(0.6).hear().spend(0.7).stop(PROMPT, "cancelled"), 0.7),
        (Agent::prompted().say("So").spend(0.6).hear().run("sleep 60"), 0.6),
        (by_context.hear().stop(PROMPT, "cancelled"), 0.597_6),
    ];
    for (agent, cost) in cases {
        let (sandbox, result) = agent.spawn(json!({}));
        assert_contains(summary(&result), "stopped at its cap");
        assert_eq!(result["cost_usd"], cost);
        assert_eq!(heard(&sandbox)[3]["method"], "session/cancel");
    }
}

#[test]
fn a_follow_up_pays_for_its_own_turn_and_ignores_the_replayed_history() {
    let cases = [
        (json!({"loadSession": true, "sessionCapabilities": {"resume": {}}}), "session/resume"),
        (json!({"loadSession": true}), "session/load"),
    ];
    for (capabilities, method) in cases {
        let (sandbox, first) = Agent::prompted().say("Four").spend(0.4).done().spawn(json!({}));
        let replays = Agent::initialized(capabilities).hear().say("Four").spend(0.4);
        replays.reply(2, &Value::Null).hear().say("Five").spend(0.7).done().replace_in(&sandbox);
        let second = spawn(&sandbox, json!({"resume": first["spawn_id"]}));
        assert_eq!(second["state"], "completed");
        assert_eq!(second["output"], "Five");
        assert_eq!(second["cost_usd"], 0.3);
        let request = &heard(&sandbox)[1];
        assert_eq!(request["method"], method);
        assert_eq!(request["params"]["sessionId"], "s");
    }
}

#[test]
fn an_agent_that_cannot_resume_says_so_and_costs_nothing() {
    let forgot = Agent::initialized(json!({"loadSession": true})).hear().fail(2, -32002, "Gone");
    let cases = [
        (Agent::initialized(json!({})), "can't resume a conversation"),
        (forgot, "couldn't resume the conversation: Gone"),
    ];
    for (agent, words) in cases {
        let (sandbox, first) = Agent::prompted().done().spawn(json!({}));
        agent.replace_in(&sandbox);
        let second = spawn(&sandbox, json!({"resume": first["spawn_id"]}));
        assert_contains(summary(&second), words);
        assert_eq!(second["cost_usd"], 0.0);
    }
}

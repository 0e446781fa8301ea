//! The preset `opencode`. `tests/hosts` runs it with the real program.

use serde_json::{Value, json};
use skillgate::platform::program::default_path;

use super::{Agent, heard, spawn, summary};
use crate::spawn::approve;
use crate::support::{Sandbox, assert_contains};

/// A project whose runner `opencode` has `command`, and nothing else of its own.
fn project(agent: &Agent, command: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    agent.replace_in(&sandbox);
    let runners = json!({"opencode": {"command": command}});
    let spawn = json!({"runner": "opencode", "allow_edits": true, "runners": runners});
    sandbox.configure(&json!({"skillgate": {"spawn": spawn}}));
    approve(&sandbox);
    sandbox
}

#[test]
fn it_is_read_only_unless_the_call_asks_for_edits() {
    let agent = Agent::initialized(json!({}))
        .run("print $OPENCODE_CONFIG_CONTENT > config")
        .hear()
        .reply(2, &json!({"sessionId": "s", "configOptions": [{"id": "mode"}]}))
        .hear()
        .reply(3, &json!({}))
        .hear()
        .stop(4, "end_turn");
    let sandbox = project(&agent, &["./agent", "acp"]);
    for (arguments, may_edit) in [(json!({}), false), (json!({"access": "edit"}), true)] {
        assert_eq!(spawn(&sandbox, arguments)["state"], "completed");
        let config: Value = serde_json::from_str(&sandbox.read("config")).unwrap();
        let mode = heard(&sandbox)[2]["params"]["value"].take();
        let rule = &config["agent"][mode.as_str().unwrap()]["permission"]["edit"];
        assert_eq!(rule != "ask", may_edit);
    }
}

#[test]
fn it_gets_no_prompt_unless_it_has_loaded_its_configuration() {
    let agent = Agent::initialized(json!({}))
        .hear()
        .reply(2, &json!({"sessionId": "s", "configOptions": [{"id": "mode"}]}))
        .hear()
        .fail(3, -32602, "No such mode")
        .hear();
    let sandbox = project(&agent, &["./agent", "acp"]);
    let result = spawn(&sandbox, json!({}));
    assert_contains(summary(&result), "didn't accept the mode `skillgate`");
    assert_eq!(heard(&sandbox).len(), 3);
}

#[test]
fn a_runner_of_that_name_from_before_the_preset_works_as_it_did() {
    let agent = Agent::new().run("cat; echo ' '$PATH$OPENCODE_CONFIG_CONTENT");
    let result = spawn(&project(&agent, &["./agent", "run"]), json!({}));
    assert_eq!(result["output"], format!("How many are there? {}\n", default_path().display()));
}

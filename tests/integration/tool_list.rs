//! What a model is told before its first call.

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, assert_contains, assert_lacks, column};

const PITFALLS: &str = ".claude/pitfalls-catalog.yaml";

fn tools(server: &mut Server) -> Vec<Value> {
    server.result("tools/list", &json!({}))["tools"].as_array().unwrap().clone()
}

fn description(server: &mut Server, name: &str) -> String {
    tools(server).iter().find(|tool| tool["name"] == name).unwrap()["description"].to_string()
}

#[test]
fn only_the_skill_tools_are_always_loaded() {
    let mut tools = tools(&mut Sandbox::new().serve());
    tools.retain(|tool| tool["_meta"]["anthropic/alwaysLoad"] == true);
    assert_eq!(column(&tools.into(), "name"), ["list_skills", "get_skill"]);
}

#[test]
fn no_model_is_sent_to_a_tool_that_has_nothing_to_list() {
    let sandbox = Sandbox::new();
    sandbox.write(PITFALLS, "pitfalls: []\n");
    sandbox.write(".claude/agents/README.md", "Agents go here.");
    let mut server = sandbox.serve();
    let instructions = server.initialize("2025-11-25")["instructions"].to_string();
    for tool in ["list_pitfalls", "list_agents"] {
        assert_lacks(&instructions, tool);
        assert_contains(&description(&mut server, tool), "no need to call");
        assert_eq!(server.tool(tool, &json!({}))["structuredContent"]["total"], 0);
    }
}

#[test]
fn a_model_is_sent_to_pitfalls_and_agents_where_there_are_some() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/skills/domains/tax/pitfalls.yaml", "- {id: P, rule: Round once}\n");
    sandbox.write(".github/agents/clerk.agent.md", "Files papers.");
    let mut server = sandbox.serve();
    let instructions = server.initialize("2025-11-25")["instructions"].to_string();
    for tool in ["list_pitfalls", "list_agents"] {
        assert_contains(&instructions, tool);
        assert_lacks(&description(&mut server, tool), "no need to call");
    }
}

#[test]
fn the_first_pitfall_changes_the_tool_list() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    server.initialize("2025-11-25");
    tools(&mut server);
    sandbox.write(PITFALLS, "- {id: P, rule: Round once}\n");
    assert_eq!(server.read()["method"], "notifications/tools/list_changed");
}

#[test]
fn agents_of_the_last_of_many_plugins_are_not_denied() {
    for count in [1, 60] {
        let sandbox = Sandbox::new();
        for number in 10..10 + count {
            let manifest = json!({"name": format!("p{number}")}).to_string();
            sandbox.write(format!("plugins/p{number}/.claude-plugin/plugin.json"), manifest);
        }
        sandbox.write(format!("plugins/p{}/agents/clerk.md", 9 + count), "---\nname: clerk\n---\n");
        assert_lacks(&description(&mut sandbox.serve(), "list_agents"), "no need to call");
    }
}

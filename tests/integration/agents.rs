//! Subagents from other hosts' folders, plugins and the settings, and the id that each gets.

use serde_json::{Value, json};

use crate::prompts::write_marketplace;
use crate::support::{Sandbox, assert_contains, column};

const AUDITOR: &str = "name = \"auditor\"\ndescription = \"Audits code\"\n\
    developer_instructions = \"\"\"\nRead, then report.\n\"\"\"\n";

fn agent(name: &str, text: &str) -> String {
    format!("---\nname: {name}\ndescription: Helps\n---\n{text}\n")
}

fn list(sandbox: &Sandbox) -> Value {
    sandbox.serve().result("list_agents", &json!({}))
}

#[test]
fn a_codex_agent_is_listed_searched_and_a_prompt() {
    let sandbox = Sandbox::new();
    sandbox.write(".codex/agents/audit.toml", format!("\u{feff}{}", AUDITOR.replace('\n', "\r\n")));
    let mut server = sandbox.serve();

    assert_eq!(
        server.result("list_agents", &json!({"query": "report"}))["archetypes"],
        json!([{
            "id": "auditor", "tier": "subagent", "domain": "", "name": "auditor",
            "description": "Audits code", "skill_primary": "", "skill_secondary": "",
            "source": ".codex/agents/audit.toml", "match": "weak",
        }])
    );
    let prompt = server.result("prompts/get", &json!({"name": "auditor"}));
    assert_eq!(
        prompt["messages"][0]["content"]["text"].as_str().unwrap().trim(),
        "Read, then report."
    );
}

#[test]
fn a_bad_codex_agent_is_named_and_hides_no_other() {
    let sandbox = Sandbox::new();
    sandbox.write(".codex/agents/audit.toml", AUDITOR);
    sandbox.write(".codex/agents/broken.toml", "name = \"b\"\ndescription = no quotes\n");
    sandbox.write(".codex/agents/mistyped.toml", format!("{AUDITOR}sandbox_mode = true\n"));
    sandbox.write(".codex/agents/nothing.toml", "");
    let listed = list(&sandbox);

    assert_eq!(column(&listed["archetypes"], "id"), ["auditor"]);
    for warning in [
        "broken.toml:2: not valid TOML",
        "mistyped.toml:6: `sandbox_mode` isn't text",
        "nothing.toml: has no `developer_instructions`",
    ] {
        assert_contains(&listed["warnings"].to_string(), warning);
    }
}

#[test]
fn agents_are_found_in_each_hosts_folder_and_by_the_settings() {
    let sandbox = Sandbox::new();
    let folders = [
        ".agents/agents",
        ".opencode/agents",
        ".opencode/agent",
        ".kiro/agents",
        ".factory/droids",
        ".qwen/agents",
        ".augment/agents",
        "kits/one/agents",
    ];
    for (number, folder) in folders.iter().enumerate() {
        sandbox.write(format!("{folder}/a.md"), agent(&format!("a{number}"), "Text."));
    }
    sandbox.configure(&json!({"skillgate": {"agents": {"paths": ["kits/*/agents", "mistyped"]}}}));
    let listed = list(&sandbox);

    assert_eq!(column(&listed["archetypes"], "source"), folders.map(|it| format!("{it}/a.md")));
    assert_contains(&listed["warnings"].to_string(), "mistyped");
}

/// A project in which many agents are called `code-reviewer`, in one spelling or another.
fn project_with_namesakes() -> Sandbox {
    let sandbox = Sandbox::new();
    write_marketplace(&sandbox, &["api", "code", "web"]);
    for (file, name, text) in [
        (".claude/agents/a.md", "code-reviewer", "Own."),
        (".qwen/agents/copy.md", "code-reviewer", "Own."),
        (".opencode/agents/a.md", "code_reviewer", "OpenCode's."),
        ("plugins/api/agents/a.md", "code-reviewer", "Shared."),
        ("plugins/web/agents/a.md", "code-reviewer", "Shared."),
        ("plugins/web/agents/b.md", "designer", "Designs."),
        ("plugins/code/agents/a.md", "reviewer", "Code's."),
    ] {
        sandbox.write(file, agent(name, text));
    }
    sandbox
}

#[test]
fn every_agent_has_an_id_of_its_own_and_a_copy_is_left_out() {
    assert_eq!(
        column(&list(&project_with_namesakes())["archetypes"], "id"),
        [
            "code-reviewer",
            "opencode/code_reviewer",
            "api/code-reviewer",
            "code-2/reviewer",
            "web/code-reviewer",
            "web/designer",
        ]
    );
}

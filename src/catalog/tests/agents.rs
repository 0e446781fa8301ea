//! Finding an agent by name, and reading its definition.

use super::fixture::Fixture;
use crate::catalog::agents::Definition;

fn definition(file: &str, text: &str) -> Definition {
    let fixture = Fixture::new();
    fixture.write(file, text);
    let agents = fixture.catalog().view().agents();
    agents.definition(&agents.agents[0]).unwrap()
}

fn with_fields(fields: &str) -> Definition {
    definition(".claude/agents/a.md", &format!("---\nname: a\n{fields}\n---\nText."))
}

#[test]
fn a_name_means_the_primary_agent_in_every_spelling_and_an_id_means_its_own() {
    let fixture = Fixture::new();
    let plugins = ["code", "web"]
        .map(|name| serde_json::json!({"name": name, "source": format!("./{name}")}));
    let marketplace = serde_json::json!({"name": "shop", "plugins": plugins});
    fixture.write(".claude-plugin/marketplace.json", &marketplace.to_string());
    for (file, name) in [
        (".claude/agents/a.md", "code-reviewer"),
        (".github/agents/a.md", "code-reviewer"),
        (".opencode/agents/a.md", "code_reviewer"),
        ("code/agents/a.md", "reviewer"),
        ("web/agents/a.md", "code-reviewer"),
        ("web/agents/b.md", "designer"),
    ] {
        fixture.write(file, &format!("---\nname: {name}\ndescription: {file}\n---\nText."));
    }
    let agents = fixture.catalog().view().agents();
    let file_of = |name: &str| agents.find(name).unwrap().description.as_str();

    for name in ["code-reviewer", "code_reviewer", "Code Reviewer", "code/reviewer"] {
        assert_eq!(file_of(name), ".claude/agents/a.md", "{name}");
    }
    assert_eq!(file_of("web:code-reviewer"), "web/agents/a.md");
    assert_eq!(file_of("designer"), "web/agents/b.md");
    assert_eq!(agents.agents.len(), 6);
    for agent in &agents.agents {
        assert_eq!(file_of(&agent.id), agent.description);
    }
}

#[test]
fn tools_are_read_as_people_write_them() {
    for (fields, expected) in [
        ("model: haiku", None),
        ("tools: '*'", None),
        ("tools: []", Some(&[][..])),
        ("tools: Read Grep", Some(&["Read", "Grep"])),
        ("tools: Read, Agent(a, b)", Some(&["Read", "Agent(a, b)"])),
        ("tools:\n  - Read\n  - Bash(git log)", Some(&["Read", "Bash(git log)"])),
        ("description: Not: YAML\ntools: [Read, 'Grep'", Some(&["Read", "Grep"])),
    ] {
        let tools = with_fields(fields).limits.tools;
        let tools =
            tools.as_ref().map(|tools| tools.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(tools.as_deref(), expected, "{fields}");
    }
}

#[test]
fn an_inherited_model_is_none() {
    assert_eq!(with_fields("model: haiku").model.unwrap(), "haiku");
    assert_eq!(with_fields("model: inherit").model, None);
}

#[test]
fn a_codex_agent_has_its_model_and_sandbox_mode() {
    let text = "model = 'small'\nsandbox_mode = 'read-only'\ndeveloper_instructions = '---Look.'";
    let Definition { instructions, model, limits } = definition(".codex/agents/a.toml", text);
    assert_eq!((instructions.as_str(), model.as_deref()), ("---Look.", Some("small")));
    assert_eq!(limits.read_only_because.unwrap(), "it has `sandbox_mode: read-only`");
}

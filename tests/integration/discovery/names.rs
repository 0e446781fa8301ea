//! A name keeps its meaning when more skills are found.

use serde_json::json;

use super::{ids, resolve, set_skill_paths, write_marketplace};
use crate::support::{Sandbox, assert_contains, column};

/// A project with the plugins `p` and `q`, in folders of those names.
fn with_plugins() -> Sandbox {
    let sandbox = Sandbox::new();
    let plugins = json!([{"name": "p", "source": "./p"}, {"name": "q", "source": "./q"}]);
    write_marketplace(&sandbox, &plugins);
    sandbox.write("p/README.md", "P");
    sandbox.write("q/README.md", "Q");
    sandbox
}

#[test]
fn a_slug_stays_with_the_usual_folders() {
    let sandbox = with_plugins();
    for folder in ["skills/core/pdf", ".windsurf/skills/pdf", "p/skills/pdf", "kits/web/skills/pdf"]
    {
        sandbox.skill(folder, folder);
    }
    set_skill_paths(&sandbox, &["kits/*/skills"]);
    let mut server = sandbox.serve();
    assert_eq!(ids(&mut server), "core/pdf mail p/pdf web/pdf windsurf/pdf");
    assert_eq!(resolve(&mut server, "pdf"), "core/pdf");
    assert_eq!(resolve(&mut server, "p/pdf"), "p/pdf");
    server.initialize("2025-06-18");
    let prompt = server.result("prompts/get", &json!({"name": "pdf"}));
    assert_eq!(prompt["description"], "skills/core/pdf");
}

#[test]
fn an_id_and_an_address_stay_with_the_usual_folders() {
    let sandbox = with_plugins();
    for folder in ["skills/p/pdf", "p/skills/pdf", "skills/Big_Data", ".roo/skills/big-data"] {
        sandbox.skill(folder, folder);
    }
    let mut server = sandbox.serve();
    assert_eq!(ids(&mut server), "Big_Data big-data mail p/pdf plugin/p/pdf");
    assert_eq!(
        server.result("get_skill", &json!({"slug": "p/pdf"}))["description"],
        "skills/p/pdf"
    );
    server.initialize("2025-06-18");
    let read = server.result("resources/read", &json!({"uri": "skill://big-data/SKILL.md"}));
    assert_contains(read["contents"][0]["text"].as_str().unwrap(), "skills/Big_Data");
}

#[test]
fn a_skill_under_skills_keeps_its_id_and_answers_to_its_plugins_too() {
    let sandbox = Sandbox::new();
    sandbox.skill("skills/pdf", "Reads PDFs");
    let plugin =
        json!({"name": "docs", "source": "./", "strict": false, "skills": ["./skills/pdf"]});
    write_marketplace(&sandbox, &json!([plugin]));
    let mut server = sandbox.serve();
    assert_eq!(ids(&mut server), "mail pdf");
    assert_eq!(resolve(&mut server, "docs/pdf"), "pdf");
}

#[test]
fn identical_copies_are_one_skill_that_answers_to_each_plugin() {
    let sandbox = with_plugins();
    for folder in
        ["skills/pdf", ".windsurf/skills/pdf", "p/skills/pdf", "p/skills/zip", "q/skills/zip"]
    {
        sandbox.skill(folder, "The same");
    }
    let mut server = sandbox.serve();
    assert_eq!(ids(&mut server), "mail p/zip pdf");
    assert_eq!(resolve(&mut server, "p/pdf"), "pdf");
    assert_eq!(resolve(&mut server, "q/zip"), "p/zip");
}

#[test]
fn a_slug_that_two_plugins_have_needs_the_plugins_name() {
    let sandbox = with_plugins();
    sandbox.skill("p/skills/lint", "One way");
    sandbox.skill("q/skills/lint", "Another way");
    let error = sandbox.serve().error("get_skill", &json!({"slug": "lint"}));
    assert_contains(error["message"].as_str().unwrap(), "p/lint, q/lint");
}

#[test]
fn the_slug_of_a_hidden_skill_does_not_pass_to_a_plugin() {
    let sandbox = with_plugins();
    sandbox.write("skills/deploy/SKILL.md", "---\ndisable-model-invocation: true\n---\nOurs.");
    sandbox.skill("p/skills/deploy", "Theirs");
    let mut server = sandbox.serve();
    server.initialize("2025-06-18");
    assert_eq!(server.tool("get_skill", &json!({"slug": "deploy"}))["isError"], true);
}

#[test]
fn an_agent_keeps_the_skill_that_it_had() {
    let sandbox = with_plugins();
    sandbox.skill(".claude/skills/domains/tax/skills/audit", "Of the domain");
    sandbox.skill("p/skills/audit", "Of the plugin");
    sandbox.write(
        ".claude/agents/clerk.md",
        "---\nname: clerk\ndescription: C\nskills: [audit]\n---\n",
    );
    let result = sandbox.serve().result("list_agents", &json!({"skill": "tax/audit"}));
    assert_eq!(column(&result["archetypes"], "name"), ["clerk"]);
}

#[test]
fn a_skill_is_found_by_the_name_in_its_frontmatter_unless_that_is_a_slug() {
    let sandbox = with_plugins();
    let text = |name| format!("---\nname: {name}\ndescription: Draws\n---\n");
    sandbox.write("skills/charts/SKILL.md", text("acme-charts"));
    sandbox.write("skills/post/SKILL.md", text("mail"));
    sandbox.write("p/skills/maps/SKILL.md", text("acme-maps"));
    sandbox.write(
        ".claude/agents/artist.md",
        "---\nname: artist\ndescription: A\nskills: [acme-charts]\n---\n",
    );
    let mut server = sandbox.serve();
    assert_eq!(resolve(&mut server, "acme-charts"), "charts");
    assert_eq!(resolve(&mut server, "p/acme-maps"), "p/maps");
    assert_eq!(resolve(&mut server, "mail"), "mail");
    let agents = server.result("list_agents", &json!({"skill": "charts"}));
    assert_eq!(column(&agents["archetypes"], "name"), ["artist"]);
}

//! How changes to a project's files reach a running server.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, assert_contains, column, eventually};

fn listed(server: &mut Server, arguments: &Value, field: &str) -> String {
    column(&server.result("list_skills", arguments)["skills"], field).join(" ")
}

fn await_list(server: &mut Server, field: &str, expected: &str) {
    eventually("the list follows", || {
        if listed(server, &json!({}), field) == expected { Some(()) } else { None }
    });
}

#[test]
fn an_edit_through_a_hard_link_reaches_the_list() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    assert_eq!(listed(&mut server, &json!({}), "id"), "mail");
    fs::hard_link(sandbox.path(".claude/skills/mail/SKILL.md"), sandbox.path("other.md")).unwrap();
    sandbox.write("other.md", "---\ndescription: Edited\n---\n");
    await_list(&mut server, "description", "Edited");
}

#[test]
fn a_skills_folder_may_go_and_come_back() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    await_list(&mut server, "id", "mail");
    fs::remove_dir_all(sandbox.path(".claude/skills")).unwrap();
    await_list(&mut server, "id", "");
    sandbox.skill(".claude/skills/mail", "Back");
    await_list(&mut server, "id", "mail");
    // Only a folder that is watched shows a change on the very next request.
    if cfg!(target_os = "linux") {
        for round in 0..10 {
            let description = format!("Round {round}");
            sandbox.skill(".claude/skills/mail", &description);
            assert_eq!(listed(&mut server, &json!({}), "description"), description);
        }
    }
}

#[test]
fn a_copy_becomes_a_skill_when_a_supporting_file_differs() {
    let sandbox = Sandbox::new();
    for folder in [".claude/skills/mail", ".cursor/skills/mail"] {
        sandbox.skill(folder, "Sorts mail");
        sandbox.write(format!("{folder}/notes/a.txt"), "same");
    }
    let mut server = sandbox.serve();
    await_list(&mut server, "id", "mail");
    sandbox.write(".cursor/skills/mail/notes/a.txt", "else");
    await_list(&mut server, "id", "cursor/mail mail");
    sandbox.write(".claude/skills/mail/notes/a.txt", "else");
    await_list(&mut server, "id", "mail");
}

#[test]
fn a_search_forgets_what_a_skill_no_longer_says() {
    let sandbox = Sandbox::new();
    sandbox.skill("skills/zoo", "About zebras");
    let mut server = sandbox.serve();
    assert_eq!(listed(&mut server, &json!({"query": "zebra"}), "id"), "zoo");
    sandbox.skill("skills/zoo", "About lions");
    eventually("the index follows", || {
        if listed(&mut server, &json!({"query": "lion"}), "id") == "zoo" { Some(()) } else { None }
    });
    assert_eq!(listed(&mut server, &json!({"query": "zebra"}), "id"), "");
}

#[test]
fn agents_and_pitfalls_change_with_the_next_request() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve();
    assert_eq!(server.result("list_agents", &json!({}))["total"], 0);
    assert_eq!(server.result("list_pitfalls", &json!({}))["total"], 0);
    for round in 0..10 {
        let text = format!("Round {round}");
        sandbox.write(".claude/agents/scout.md", format!("---\ndescription: {text}\n---\n"));
        sandbox.write(".claude/pitfalls-catalog.yaml", format!("- rule: {text}\n"));
        assert_eq!(server.result("list_agents", &json!({}))["archetypes"][0]["description"], text);
        assert_eq!(server.result("list_pitfalls", &json!({}))["pitfalls"][0]["rule"], text);
    }
}

#[test]
fn a_skill_with_too_many_folders_says_that_it_is_cut() {
    let sandbox = Sandbox::new();
    for number in 0..1_100 {
        fs::create_dir_all(sandbox.path(format!(".claude/skills/mail/data/{number:04}"))).unwrap();
    }
    sandbox.write(".claude/skills/mail/data/last/a.txt", "a");
    let skill = sandbox.serve().result("get_skill", &json!({"slug": "mail"}));
    assert_contains(skill["warnings"][0].as_str().unwrap(), "mail/data: holds too many entries");
}

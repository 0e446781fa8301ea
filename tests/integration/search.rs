//! What a search says: strong and weak matches, the size of a page, and long queries.

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, assert_contains, assert_lacks, assert_starts_with, column};

const NOTHING_FITS: &str = "Nothing clearly fits the query, so go on without a skill";
const DINNER: &str = "book a table for dinner";
const MIGRATION: &str = "rename a column in the database";

/// Besides `mail`: `migrations`, and 24 skills that mention a table and a column in passing.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.skill("skills/migrations", "Change a database schema, such as renaming a column");
    for number in 0..24 {
        let body = "See the last column of the table below for each option and its default.";
        let text = format!("---\ndescription: Tunes part{number}\n---\n{body}\n");
        sandbox.write(format!("skills/tuning{number}/SKILL.md"), text);
    }
    sandbox
}

/// The text and the structured content of a model's call.
fn call(server: &mut Server, tool: &str, arguments: &Value) -> (String, Value) {
    let mut result = server.tool(tool, arguments);
    (result["content"][0]["text"].as_str().unwrap().to_owned(), result["structuredContent"].take())
}

#[test]
fn a_task_has_a_strong_match_above_the_weak_ones() {
    let sandbox = project();
    let arguments = json!({"query": MIGRATION, "limit": 3});
    let (text, page) = call(&mut sandbox.serve(), "list_skills", &arguments);
    assert_eq!(column(&page["skills"], "match"), ["strong", "weak", "weak"]);
    let lines: Vec<&str> = text.lines().collect();
    assert_starts_with(lines[0], "25 skills for the query, best first; 1 strong, 24 weak");
    assert_starts_with(lines[1], "- migrations");
    assert_eq!(lines[2], "Weak matches:");
    assert_contains(&text, "read a skill with get_skill");
}

#[test]
fn when_nothing_fits_the_rows_stay_and_the_model_is_told_to_go_on() {
    let sandbox = project();
    let mut server = sandbox.serve();
    let (text, page) = call(&mut server, "list_skills", &json!({"query": DINNER}));
    assert_eq!(column(&page["skills"], "match"), ["weak"; 3]);
    assert_starts_with(page["summary"].as_str().unwrap(), NOTHING_FITS);
    assert_starts_with(&text, NOTHING_FITS);
    assert_lacks(&text, "get_skill");

    let (text, page) = call(&mut server, "list_skills", &json!({"query": "Spalte umbenennen"}));
    assert_eq!(page["summary"], NOTHING_FITS);
    assert_contains(&text, "another language");
}

#[test]
fn a_list_without_a_query_has_no_match_and_is_not_cut_to_ten() {
    let sandbox = project();
    let (_, page) = call(&mut sandbox.serve(), "list_skills", &json!({}));
    assert_eq!(page["skills"].as_array().unwrap().len(), 26);
    assert_eq!(page["skills"][0].get("match"), None);
}

#[test]
fn a_model_gets_the_strong_rows_and_then_pages_of_ten_and_a_program_gets_all() {
    let sandbox = project();
    let mut server = sandbox.serve();
    let mut arguments = json!({"query": MIGRATION});
    let whole = server.result("list_skills", &arguments)["skills"].take();
    let mut pages = Vec::new();
    while arguments["cursor"] != "" {
        let (_, mut page) = call(&mut server, "list_skills", &arguments);
        arguments["cursor"] = page["next_cursor"].take();
        pages.push(page["skills"].as_array().unwrap().clone());
    }
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [1, 10, 10, 4]);
    assert_eq!(json!(pages.concat()), whole);
}

#[test]
fn a_model_is_urged_to_the_next_page_only_for_strong_matches() {
    let sandbox = project();
    let (text, _) = call(&mut sandbox.serve(), "list_skills", &json!({"query": "tunes"}));
    assert_starts_with(&text, "More follows");
}

#[test]
fn an_exact_name_is_a_strong_match() {
    let sandbox = project();
    sandbox.skill("skills/how-to", "Writes guides");
    let found = sandbox.serve().result("list_skills", &json!({"query": "how-to"}));
    assert_eq!(column(&found["skills"], "match"), ["strong"]);
}

#[test]
fn a_skill_that_the_model_may_not_start_does_not_count_as_a_fit() {
    let sandbox = project();
    let text = "---\ndescription: Books a table for dinner\ndisable-model-invocation: true\n---\n";
    sandbox.write("skills/dinner/SKILL.md", text);
    let mut server = sandbox.serve();
    let arguments = json!({"query": DINNER});
    assert_eq!(server.result("list_skills", &arguments)["skills"][0]["match"], "strong");
    assert_starts_with(&call(&mut server, "list_skills", &arguments).0, NOTHING_FITS);
}

#[test]
fn tags_count_as_the_description_does() {
    let sandbox = project();
    sandbox.write("skills/pots/SKILL.md", "\u{feff}---\r\nname: pots\r\nTags: [kiln]\r\n---\r\n");
    let found = sandbox.serve().result("list_skills", &json!({"query": "kiln"}));
    assert_eq!(column(&found["skills"], "match"), ["strong"]);
}

#[test]
fn the_body_of_a_linked_skill_is_searched() {
    let sandbox = Sandbox::new();
    sandbox.write("shelf/pots/SKILL.md", "Makes pots.\n\nFire the kiln.\n");
    sandbox.write("shelf/tiles.md", "Makes tiles.\n\nFire the kiln.\n");
    std::fs::create_dir_all(sandbox.path("skills/tiles")).unwrap();
    for (target, link) in
        [("shelf/pots", "skills/pots"), ("shelf/tiles.md", "skills/tiles/SKILL.md")]
    {
        crate::support::symlink(sandbox.path(target), sandbox.path(link)).unwrap();
    }
    let found = sandbox.serve().result("list_skills", &json!({"query": "kiln"}));
    assert_eq!(column(&found["skills"], "id"), ["pots", "tiles"]);
}

#[test]
fn agents_and_pitfalls_are_marked_too() {
    let sandbox = project();
    let agent = "---\ndescription: Renames a column of a database\n---\nLock no table for long.\n";
    sandbox.write(".claude/agents/dba.md", agent);
    let pitfall = "- id: DB-1\n  rule: Never rename a column of a database in one step.\n";
    sandbox.write(".claude/pitfalls-catalog.yaml", pitfall);
    let mut server = sandbox.serve();
    for (tool, key, advice) in [
        ("list_agents", "archetypes", "go on without an agent"),
        ("list_pitfalls", "pitfalls", "go on with the task"),
    ] {
        let (_, page) = call(&mut server, tool, &json!({"query": MIGRATION}));
        assert_eq!(column(&page[key], "match"), ["strong"], "{tool}");
        let (text, page) = call(&mut server, tool, &json!({"query": DINNER}));
        assert_eq!(column(&page[key], "match"), ["weak"], "{tool}");
        assert_contains(&text, advice);
    }
}

#[test]
fn a_query_of_32_kb_is_read_to_its_end_and_is_not_repeated() {
    let sandbox = project();
    let mut server = sandbox.serve();
    let log: Vec<String> = (0..5_000).map(|number| format!("line{number}")).collect();
    let query = format!("{} {MIGRATION}", &log.join("\n")[..32_767 - MIGRATION.len()]);
    let (text, page) = call(&mut server, "list_skills", &json!({"query": query}));
    assert_eq!(page["skills"][0]["id"], "migrations");
    assert_contains(&text, "repeat this call with `cursor` set to \"3\"");
    for tool in ["list_skills", "list_agents", "list_pitfalls"] {
        assert_eq!(server.outcome(tool, &json!({"query": query})), "ok", "{tool}");
        let too_long = json!({"query": format!("{query}.")});
        assert_eq!(server.outcome(tool, &too_long), "invalid_params", "{tool}");
    }
}

//! Which skills a prompt calls for, and the commands that show skills at the terminal.

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, Server, assert_contains, assert_lacks, column};

const MIGRATION: &str = "I need to rename a column in the orders table without downtime";
const SKILLS: [(&str, &str); 5] = [
    ("db-migrations", "Change a database schema without downtime: add, drop or rename a column."),
    ("page-speed", "Find out why a page is slow to load, and make it fast."),
    ("release-notes", "Write the release notes and the changelog for a new version."),
    ("invoice-pdf", "Render invoices as PDF, with VAT and currency rounding."),
    ("kafka-consumers", "Write and tune Kafka consumers: offsets, rebalancing and lag."),
];
const SMALL_TALK: [&str; 18] = [
    "commit this",
    "why did that fail?",
    "yes, go ahead",
    "thanks!",
    "run the tests again",
    "can you make it a bit shorter",
    "add a comment there",
    "write it to a new file",
    "what is the capital of Peru?",
    "hello",
    "rename this variable",
    "drop that",
    "release the lock before returning",
    "load the config from disk",
    "ja, bitte mach weiter",
    "好的，继续",
    "?",
    "",
];

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    for (slug, description) in SKILLS {
        sandbox.skill(&format!("skills/{slug}"), &format!("\"{description}\""));
    }
    sandbox
}

fn suggested(server: &mut Server, prompt: &str) -> Vec<String> {
    let result = server.result("list_skills", &json!({"prompt": prompt}));
    column(&result["skills"], "id").into_iter().map(str::to_owned).collect()
}

#[test]
fn a_task_brings_its_skill_and_small_talk_brings_none() {
    let sandbox = project();
    let mut server = sandbox.serve();
    for (prompt, skill) in [
        (MIGRATION, "db-migrations"),
        ("our landing page takes ten seconds to load", "page-speed"),
        ("draft the release notes for 2.4", "release-notes"),
        ("the VAT on these invoices is off by a cent", "invoice-pdf"),
        ("use the kafka-consumers skill", "kafka-consumers"),
    ] {
        assert_eq!(suggested(&mut server, prompt), [skill], "{prompt}");
    }
    for prompt in SMALL_TALK {
        assert_eq!(suggested(&mut server, prompt), [""; 0], "{prompt}");
        let for_model = server.tool("list_skills", &json!({"prompt": prompt}));
        assert_eq!(for_model["structuredContent"]["skills"], json!([]), "{prompt}");
    }
}

#[test]
fn a_catalog_of_one_skill_works() {
    let sandbox = Sandbox::new();
    std::fs::remove_dir_all(sandbox.path(".claude/skills/mail")).unwrap();
    sandbox.skill("skills/db-migrations", &format!("\"{}\"", SKILLS[0].1));
    let mut server = sandbox.serve();
    assert_eq!(server.result("list_skills", &json!({}))["total"], 1);
    assert_eq!(suggested(&mut server, MIGRATION), ["db-migrations"]);
    for prompt in SMALL_TALK {
        assert_eq!(suggested(&mut server, prompt), [""; 0], "{prompt}");
    }
}

#[test]
fn at_most_three_are_suggested() {
    let sandbox = project();
    for database in ["mysql", "oracle", "postgres", "sqlite"] {
        let description = format!("Rename a column of a {database} table without downtime.");
        sandbox.skill(&format!("skills/{database}-rename-column"), &description);
    }
    assert_eq!(suggested(&mut sandbox.serve(), MIGRATION).len(), 3);
}

#[test]
fn a_pasted_log_is_cut_and_the_request_around_it_counts() {
    let sandbox = project();
    let mut server = sandbox.serve();
    let line =
        |number| format!("12:04:{:02} worker{number} lost \0 socket s{number}\n", number % 60);
    let log: String = (0..15_000).map(line).collect();
    for prompt in [format!("{MIGRATION}\n{log}"), format!("{log}\n{MIGRATION}")] {
        assert_eq!(suggested(&mut server, &prompt), ["db-migrations"]);
    }
    assert_eq!(suggested(&mut server, &log), [""; 0]);
    assert_eq!(suggested(&mut server, &"é".repeat(100_001)), [""; 0]);
}

#[test]
fn a_slash_command_gets_nothing_but_a_path_is_no_command() {
    let sandbox = project();
    let mut server = sandbox.serve();
    for start in ["/review", "\u{feff}  /plugin:fix", "/db-migrations"] {
        assert_eq!(suggested(&mut server, &format!("{start} {MIGRATION}")), [""; 0], "{start}");
    }
    assert_eq!(suggested(&mut server, &format!("/db/orders.sql: {MIGRATION}")), ["db-migrations"]);
}

#[test]
fn an_excluded_skill_and_one_for_users_only_are_never_suggested() {
    let sandbox = project();
    sandbox.configure(&json!({"skillgate": {"skills": {"exclude": ["db-migrations"]}}}));
    let text = format!("---\ndescription: {MIGRATION}\ndisable-model-invocation: true\n---\n");
    sandbox.write("skills/rename-column/SKILL.md", text);
    assert_eq!(suggested(&mut sandbox.serve(), MIGRATION), [""; 0]);
    let explained = sandbox.run(&["suggest", "--explain", MIGRATION]).success();
    assert_lacks(&explained, "db-migrations");
    assert_lacks(&explained, "rename-column");
}

#[test]
fn what_a_skill_is_not_for_does_not_bring_it() {
    let sandbox = Sandbox::new();
    sandbox.skill(
        "skills/backups",
        "Restore a backup. Do not use it to rename a column without downtime.",
    );
    assert_eq!(suggested(&mut sandbox.serve(), MIGRATION), [""; 0]);
}

#[test]
fn a_prompt_is_no_query_and_is_not_logged() {
    let sandbox = project();
    let mut server = sandbox.serve();
    let both = json!({"prompt": MIGRATION, "query": "column"});
    assert_eq!(server.outcome("list_skills", &both), "invalid_params");
    suggested(&mut server, MIGRATION);
    assert_lacks(&json!(sandbox.events()).to_string(), "orders");
}

#[test]
fn the_commands_are_the_client_that_the_ide_is() {
    let sandbox = project();
    sandbox.run(&["client", "add", "editor"]).success();
    sandbox.run(&["client", "add", "other"]).success();
    let id = sandbox.json("client list --json");
    let editor = id.as_array().unwrap().iter().find(|it| it["name"] == "editor").unwrap();
    let rules = json!({"skills": {"deny": ["page-speed"]}});
    sandbox.configure(&json!({"mcp_client_registry": {editor["id"].as_str().unwrap(): rules}}));
    let entry = json!({"command": "skillgate", "args": ["--client", "editor"]});
    sandbox.write(".mcp.json", json!({"mcpServers": {"skillgate": entry}}).to_string());

    let listed = sandbox.run_line("list").success();
    assert_contains(&listed, "release-notes    Write the release notes");
    assert_lacks(&listed, "page-speed");
    assert_contains(&sandbox.run_line("list --client other").success(), "page-speed");
    sandbox.run_line("show page-speed").assert_exit(1, "skill_not_found");

    sandbox.write(".claude/settings.json", r#"{"skillOverrides": {"release-notes": "off"}}"#);
    assert_lacks(&sandbox.run_line("list").success(), "release-notes");
}

#[test]
fn list_has_every_page() {
    let sandbox = Sandbox::new();
    for number in 0..1_000 {
        sandbox.write(format!("skills/s{number}/SKILL.md"), "---\ndescription: One\n---\n");
    }
    let listed = sandbox.json("list --json");
    assert_eq!(
        (listed["skills"].as_array().unwrap().len(), &listed["total"]),
        (1_001, &json!(1_001))
    );
}

#[test]
fn search_show_and_suggest_print_text_or_json() {
    let sandbox = project();
    assert_contains(&sandbox.run_line("search kafka lag").success(), "- kafka-consumers");
    assert_eq!(column(&sandbox.json("search kafka lag --json")["skills"], "match"), ["strong"]);
    assert_contains(&sandbox.run_line("show page-speed").success(), SKILLS[1].1);
    assert_eq!(sandbox.json("show page-speed --json")["id"], "page-speed");
    assert_eq!(sandbox.run_line("suggest thanks").success(), "The prompt calls for no skill\n");
    let piped = Output::of(&mut sandbox.command(&["suggest", "-", "--json"]), MIGRATION).success();
    let piped: Value = serde_json::from_str(&piped).unwrap();
    assert_eq!(column(&piped["skills"], "id"), ["db-migrations"]);
}

#[test]
fn explain_shows_the_words_that_counted_and_the_runners_up() {
    let sandbox = project();
    let prompt = format!("{MIGRATION} before the release");
    let text = sandbox.run(&["suggest", "--explain", &prompt]).success();
    assert_contains(&text, "  in its description: downtime, rename, column");
    assert_contains(&text, "\n  in its name: release\n  it lacks: downtime");
    let json = sandbox.run(&["suggest", "--explain", "--json", &prompt]).success();
    let explanation = &serde_json::from_str::<Value>(&json).unwrap()["explanation"];
    assert_eq!(column(explanation, "id")[..2], ["db-migrations", "release-notes"]);
    assert_eq!([&explanation[0]["suggested"], &explanation[1]["suggested"]], [true, false]);
    assert!(explanation[0]["lacking"].as_array().unwrap().contains(&json!("orders")));
}

//! Skills that only a user may start, and those that only a model may.

use serde_json::{Value, json};

use crate::spawn::{project, task};
use crate::support::{Sandbox, Server, assert_contains, assert_lacks, column, eventually, symlink};

const CODEX_FILE: &str = "skills/deploy/agents/openai.yaml";

fn write_deploy_skill(sandbox: &Sandbox, field: &str) {
    let text = format!("---\ndescription: Ships a release\n{field}\n---\nPush the red button.\n");
    sandbox.write("skills/deploy/SKILL.md", text);
    sandbox.write("skills/deploy/checklist.md", "Check twice.");
}

fn codex_policy(is_allowed: bool) -> String {
    format!("policy:\n  allow_implicit_invocation: {is_allowed}\n")
}

fn ids_for_model(server: &mut Server, arguments: &Value) -> String {
    column(&server.tool("list_skills", arguments)["structuredContent"]["skills"], "id").join(" ")
}

#[test]
fn rows_say_who_may_invoke_a_skill() {
    for (field, expected) in [
        ("", [true, true]),
        ("disable-model-invocation: true", [false, true]),
        ("disable-model-invocation: \"True\"", [false, true]),
        ("disable-model-invocation: yes # on purpose\nhint: [a] [b]", [false, true]),
        ("disable-model-invocation: false", [true, true]),
        ("user-invocable: false", [true, false]),
    ] {
        let sandbox = Sandbox::new();
        write_deploy_skill(&sandbox, field);
        let row = &sandbox.serve().result("list_skills", &json!({}))["skills"][0];
        assert_eq!([&row["model_invocable"], &row["user_invocable"]], expected, "{field}");
    }
}

#[test]
fn a_value_that_says_neither_gets_a_warning() {
    let sandbox = Sandbox::new();
    write_deploy_skill(&sandbox, "disable-model-invocation: ture");
    sandbox.write(CODEX_FILE, "policy:\n  allow_implicit_invocation: never\n");
    let warnings = sandbox.serve().result("list_skills", &json!({}))["warnings"].to_string();
    assert_contains(&warnings, "`disable-model-invocation` is ignored");
    assert_contains(&warnings, "openai.yaml:2: `allow_implicit_invocation` is ignored");
}

#[test]
fn a_misspelled_or_misplaced_key_gets_a_warning() {
    let sandbox = Sandbox::new();
    write_deploy_skill(&sandbox, "disable_model_invocation: true");
    sandbox.write(CODEX_FILE, "policy:\nallow_implicit_invocation: false\n");
    let warnings = sandbox.serve().result("list_skills", &json!({}))["warnings"].to_string();
    assert_contains(&warnings, "write `disable-model-invocation`");
    assert_contains(&warnings, "indent it under `policy`");
}

#[test]
fn a_broken_file_does_not_hand_a_skill_to_the_model() {
    let skill = "skills/deploy/SKILL.md";
    let cases: [(&str, &[u8], &str); 8] = [
        (CODEX_FILE, b"policy:\n\tallow_implicit_invocation: false\n", "mail"),
        (CODEX_FILE, b"a: b: c\npolicy: {allow_implicit_invocation: \"no\"}\n", "mail"),
        (CODEX_FILE, b"# caf\xe9\npolicy:\n  allow_implicit_invocation: false\n", "mail"),
        (CODEX_FILE, b"a: b: c\n# allow_implicit_invocation: false\n", "deploy mail"),
        (skill, b"---\ndisable-model-invocation: true\n\nNever closed.\n", "mail"),
        (skill, b"---\ndescription: d\n\tdisable-model-invocation: true\n---\n", "mail"),
        (skill, b"---\ndisable-model-invocation: no\ndisable-model-invocation: yes\n---\n", "mail"),
        (skill, b"---\ndescription: a: b\n---\ndisable-model-invocation: true\n", "deploy mail"),
    ];
    for (file, bytes, expected) in cases {
        let sandbox = Sandbox::new();
        write_deploy_skill(&sandbox, "");
        sandbox.write(file, bytes);
        let ids = ids_for_model(&mut sandbox.serve(), &json!({}));
        assert_eq!(ids, expected, "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_model_neither_lists_nor_finds_a_skill_that_is_for_the_user() {
    let sandbox = Sandbox::new();
    write_deploy_skill(&sandbox, "disable-model-invocation: true");
    sandbox.skill("skills/notes", "Writes release notes");
    let mut server = sandbox.serve();
    assert_eq!(ids_for_model(&mut server, &json!({})), "mail notes");
    assert_eq!(ids_for_model(&mut server, &json!({"query": "release"})), "notes");
    assert_eq!(server.tool("list_skills", &json!({}))["structuredContent"]["total"], 2);
    assert_lacks(&server.tool("get_skill", &json!({"slug": "deplo"})).to_string(), "deploy");
    assert_eq!(server.result("list_skills", &json!({}))["total"], 3);
}

#[test]
fn a_model_gets_only_the_supporting_files_of_such_a_skill() {
    let sandbox = Sandbox::new();
    write_deploy_skill(&sandbox, "disable-model-invocation: true");
    let mut server = sandbox.serve();
    let direct = server.result("get_skill", &json!({"slug": "deploy"}));
    assert_contains(direct["content"].as_str().unwrap(), "red button");
    symlink("SKILL.md", sandbox.path("skills/deploy/README.md")).unwrap();
    for file in ["", "SKILL.md", "./SKILL.md", "README.md"] {
        let result = server.tool("get_skill", &json!({"slug": "deploy", "file": file}));
        assert_contains(&result.to_string(), "Only the user may start");
    }
    let result = server.tool("get_skill", &json!({"slug": "deploy", "file": "checklist.md"}));
    assert_eq!(result["structuredContent"]["content"], "Check twice.");

    sandbox.write("skills/mail/inner/SKILL.md", "---\ndisable-model-invocation: true\n---\n");
    sandbox.skill("skills/mail", "Holds another skill");
    let outer = eventually("the outer skill is listed", || {
        let rows = server.result("list_skills", &json!({"query": "Holds another"}));
        rows["skills"][0]["id"].as_str().map(str::to_owned)
    });
    let result = server.tool("get_skill", &json!({"slug": outer, "file": "inner/SKILL.md"}));
    assert_contains(&result.to_string(), "Only the user may start");
}

#[test]
fn codex_policy_is_followed_as_it_changes() {
    let sandbox = Sandbox::new();
    write_deploy_skill(&sandbox, "");
    let mut server = sandbox.serve();
    let mut expect = |ids: &str| {
        eventually(ids, || (ids_for_model(&mut server, &json!({})) == ids).then_some(()));
        let result = server.tool("get_skill", &json!({"slug": "deploy"}));
        assert_eq!(result["isError"], ids == "mail");
    };
    expect("deploy mail");
    sandbox.write(CODEX_FILE, codex_policy(false));
    expect("mail");
    sandbox.write(CODEX_FILE, codex_policy(true));
    expect("deploy mail");
    let saved =
        sandbox.write("new.yaml", format!("\u{feff}{}", codex_policy(false).replace('\n', "\r\n")));
    std::fs::rename(saved, sandbox.path(CODEX_FILE)).unwrap();
    expect("mail");
    std::fs::remove_file(sandbox.path(CODEX_FILE)).unwrap();
    expect("deploy mail");
}

#[test]
fn injected_context_leaves_such_a_skill_out_and_says_so() {
    let sandbox = project("cat", json!({}));
    write_deploy_skill(&sandbox, "disable-model-invocation: true");
    sandbox.skill(".claude/skills/mail", &"Sorts mail. ".repeat(30));
    sandbox.write(".claude/agents/ops.md", "---\nname: ops\nskills: [deploy, mail]\n---\nHelp.\n");
    let arguments = task(json!({"agent_name": "ops", "inject_context": true}));
    let result = sandbox.serve().result("spawn_agent", &arguments);
    assert_contains(result["output"].as_str().unwrap(), "SKILL: mail");
    assert_lacks(result["output"].as_str().unwrap(), "red button");
    assert_contains(&result["warnings"].to_string(), "`deploy`, which is only for the user");
}

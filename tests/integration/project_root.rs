//! Which folder is taken for the project.

use serde_json::{Value, json};
use skillgate::settings::layers::{CLAUDE_FILE, LOCAL_FILE, TEAM_FILE};

use crate::support::{Output, Sandbox, assert_contains};

const PACKAGE: &str = "packages/web";

/// A repository that is set up with the skill `mail`, and has a package with the skill `pages`.
fn repository() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.skill(&format!("{PACKAGE}/.claude/skills/pages"), "Builds pages");
    sandbox
}

fn clients() -> String {
    let client = json!({"name": "tester", "handlers": ["list_skills"]});
    json!({"mcp_client_registry": {"00000000000000b2": client}}).to_string()
}

/// Lists the skills as Claude Code has it done when a person starts it in the package.
fn list_from_package(sandbox: &Sandbox, more: &[&str]) -> Output {
    let mut command = sandbox.command(&["call", "list_skills", "--client", "tester", "--json"]);
    Output::of(command.args(more).env("CLAUDE_PROJECT_DIR", sandbox.path(PACKAGE)), "")
}

#[track_caller]
fn first_slug(output: Output) -> Value {
    serde_json::from_str::<Value>(&output.success()).unwrap()["skills"][0]["slug"].clone()
}

#[test]
fn a_host_started_in_a_package_gets_the_repository() {
    let sandbox = repository();
    assert_eq!(first_slug(list_from_package(&sandbox, &[])), "mail");
    sandbox.write(format!("{PACKAGE}/{CLAUDE_FILE}"), r#"{"permissions": {}}"#);
    assert_eq!(first_slug(list_from_package(&sandbox, &[])), "mail");
    let mut in_package = sandbox.command(&["call", "list_skills", "--json"]);
    assert_eq!(first_slug(Output::of(in_package.current_dir(sandbox.path(PACKAGE)), "")), "mail");
}

#[test]
fn a_package_with_clients_of_its_own_stays_the_project() {
    for file in [TEAM_FILE, CLAUDE_FILE, LOCAL_FILE] {
        let sandbox = repository();
        sandbox.write(format!("{PACKAGE}/{file}"), clients());
        assert_eq!(first_slug(list_from_package(&sandbox, &[])), "pages", "{file}");
    }
}

#[test]
fn a_package_that_the_operators_clients_are_served_from_stays_the_project() {
    let sandbox = repository();
    sandbox.write("../operator.json", clients());
    assert_eq!(first_slug(list_from_package(&sandbox, &["--config", "../operator.json"])), "pages");
}

#[test]
fn the_search_passes_neither_a_repository_nor_broken_settings() {
    for (file, text, reason) in
        [(".git/HEAD", "", "auth_hmac_invalid"), (CLAUDE_FILE, "{", "settings_invalid")]
    {
        let sandbox = repository();
        sandbox.write(format!("{PACKAGE}/{file}"), text);
        assert_contains(&list_from_package(&sandbox, &[]).stdout, reason);
    }
}

#[test]
fn a_root_with_an_unexpanded_variable_is_passed_over_with_a_warning() {
    let sandbox = Sandbox::new();
    for root in ["${workspaceFolder}", "${workspaceFolder:web}/", "$PWD"] {
        let mut by_flag = sandbox.command(&["--client", "tester", "--root", root]);
        let mut by_variable = sandbox.command(&["--client", "tester"]);
        for command in [&mut by_flag, by_variable.env("CLAUDE_PROJECT_DIR", root)] {
            let output = Output::of(command, r#"{"jsonrpc":"2.0","id":1,"method":"list_skills"}"#);
            output.assert_exit(0, &format!("warning: {root}: has a variable"));
            assert_contains(&output.stdout, "Sorts mail");
        }
    }
}

#[test]
fn a_folder_that_is_named_like_a_variable_is_a_root() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("${{web}}/{TEAM_FILE}"), clients());
    assert_eq!(sandbox.json("call list_skills --root ${web} --json")["total"], 0);
}

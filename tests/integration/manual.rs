//! The manual's examples run, and it covers every command and settings key.

use serde_json::Value;

use crate::support::Sandbox;

const COMMANDS: &str = include_str!("../../docs/commands.md");
const CONFIGURATION: &str = include_str!("../../docs/configuration.md");

fn scripts(markdown: &str) -> Vec<&str> {
    markdown.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

fn project() -> Sandbox {
    let sandbox = Sandbox::with(&[("../api/.git/HEAD", "")]);
    sandbox.skill("skills/code-review", "Reviews a change");
    sandbox
}

#[test]
fn every_example_runs() {
    for page in [COMMANDS.split_once("\n## In CI").unwrap().0, CONFIGURATION] {
        assert!(!project().shell(&scripts(page).concat()).success().is_empty());
    }
}

#[test]
fn the_ci_recipe_works_in_a_fresh_clone() {
    let [once, job] = scripts(COMMANDS.split_once("\n## In CI").unwrap().1)[..] else {
        panic!("the recipe has two parts");
    };
    let sandbox = project();
    sandbox
        .shell(&format!("skillgate init\n{once}\nrm -r state \"$SKILLGATE_STATE_DIR\""))
        .success();
    sandbox.shell(job).success();
    let listed: Value = serde_json::from_str(&sandbox.read("skills.json")).unwrap();
    assert_eq!(listed["skills"][0]["slug"], "code-review");
}

#[test]
fn every_key_of_the_schema_is_documented() {
    fn check(schema: &Value) {
        for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
            assert!(CONFIGURATION.contains(key), "{key}");
            check(inner);
            check(&inner["additionalProperties"]);
        }
    }
    check(&serde_json::from_str(include_str!("../../schemas/settings.schema.json")).unwrap());
}

#[test]
fn every_command_is_documented_and_has_shell_completion() {
    let sandbox = Sandbox::empty();
    let (help, script) =
        (sandbox.run_line("--help").success(), sandbox.run_line("completions fish").success());
    let listed =
        help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    for command in
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help")
    {
        assert!(COMMANDS.contains(&format!("\n### {command}\n")), "{command}");
        assert!(script.contains(&format!("\"{command}\"")), "{command}");
    }
}

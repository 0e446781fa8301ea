//! Where skills, agents and commands are found, and which keeps a name that several want.

mod names;
mod paths;
mod plugins;

use serde_json::{Value, json};

use crate::support::{Sandbox, Server, column};

const MARKETPLACE: &str = ".claude-plugin/marketplace.json";

fn ids(server: &mut Server) -> String {
    column(&server.result("list_skills", &json!({}))["skills"], "id").join(" ")
}

fn agent_names(server: &mut Server) -> String {
    let result = server.result("list_agents", &json!({}));
    let mut names = column(&result["archetypes"], "name");
    names.sort_unstable();
    names.join(" ")
}

/// The warnings of a list, one on each line.
fn warnings(server: &mut Server, handler: &str) -> String {
    let result = server.result(handler, &json!({}));
    let lines = result["warnings"].as_array().into_iter().flatten();
    lines.map(|line| line.as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

/// The id of the skill that `get_skill` gives for `name`.
#[track_caller]
fn resolve(server: &mut Server, name: &str) -> String {
    server.result("get_skill", &json!({"slug": name}))["id"].as_str().unwrap().to_owned()
}

fn write_marketplace(sandbox: &Sandbox, plugins: &Value) {
    sandbox.write(MARKETPLACE, format!("{:#}", json!({"name": "shop", "plugins": plugins})));
}

fn write_agent(sandbox: &Sandbox, file: &str) {
    let name = file.rsplit('/').next().unwrap().trim_end_matches(".md");
    sandbox.write(file, format!("---\nname: {name}\ndescription: Is {name}\n---\nWork.\n"));
}

fn set_skill_paths(sandbox: &Sandbox, paths: &[&str]) {
    sandbox.configure(&json!({"skillgate": {"skills": {"paths": paths}}}));
}

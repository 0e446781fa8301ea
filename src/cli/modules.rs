//! `skillgate modules`.

use clap::Args;

use super::console::table;
use super::context::Context;
use super::error::Outcome;
use crate::platform::path::PathExt;
use crate::settings::modules::{self, Module};

pub const EXAMPLES: &str = "\
Example:
  skillgate settings set modules '{enabled: true, root_paths: [app/Modules]}' --layer team
  skillgate modules";

#[derive(Args)]
pub struct ModulesArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &ModulesArgs, context: &Context) -> Outcome {
    let project = context.project()?;
    let (modules, diagnostics) = modules::list(&project, &context.settings(&project)?);
    for diagnostic in &diagnostics {
        context.console.warn(project.with_relative_path(diagnostic));
    }
    if arguments.json {
        return Ok(context.console.json(&modules)?);
    }
    if modules.is_empty() {
        let hint = "There are no modules. They need modules.enabled and modules.root_paths.";
        return Ok(context.console.say(hint)?);
    }
    let rows = modules.into_iter().map(|Module { name, path, namespace, agent_folder }| {
        [name, path.text().into_owned(), namespace, agent_folder.text().into_owned()]
    });
    Ok(context.console.say(table(["NAME", "PATH", "NAMESPACE", "AGENT FOLDER"], rows))?)
}

//! `skillgate link`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde::Serialize;

use super::changes;
use super::console::table;
use super::context::Context;
use super::error::{Error, Outcome};
use crate::platform::clock::Moment;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::settings::edit::{EditTransaction, links};
use crate::settings::linked::{self, Decision, Sibling};

pub const EXAMPLES: &str = "\
Examples:
  skillgate link                   Decide about each sibling that the IDE has attached
  skillgate link list --json
  skillgate link include ../api";

const CHOICES: &str =
    "[i]nclude, [d]ecline, [a]lways (include all that are left), [n]ever ask (decline them)?";

#[derive(Args)]
pub struct LinkArgs {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// List the siblings and what was decided about each
    #[command(after_help = EXAMPLES)]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Have agents check their changes against this repository
    #[command(after_help = EXAMPLES)]
    Include { path: PathBuf },
    /// Never raise this repository again
    #[command(after_help = EXAMPLES)]
    Decline { path: PathBuf },
}

/// A sibling, and whether it has more files than `linked_projects_max_files`.
#[derive(Serialize)]
struct SiblingRow {
    #[serde(flatten)]
    sibling: Sibling,
    large: bool,
}

pub fn run(arguments: &LinkArgs, context: &Context) -> Outcome {
    let project = context.project()?;
    match &arguments.command {
        None => ask_about_undecided(&project, context),
        Some(Command::List { json: true }) => {
            Ok(context.console.json(&find_siblings(&project, context)?)?)
        }
        Some(Command::List { json: false }) => list(&find_siblings(&project, context)?, context),
        Some(Command::Include { path }) => {
            record_decision(path, Decision::Included, &project, context)
        }
        Some(Command::Decline { path }) => {
            record_decision(path, Decision::Declined, &project, context)
        }
    }
}

fn find_siblings(project: &Project, context: &Context) -> Result<Vec<SiblingRow>, Error> {
    let settings = context.settings(project)?;
    let (siblings, diagnostics) = linked::siblings(project, &settings);
    for diagnostic in &diagnostics {
        context.console.warn(project.with_relative_path(diagnostic));
    }
    let limit = linked::file_limit(&settings)?;
    let mut rows = Vec::new();
    for sibling in siblings {
        rows.push(SiblingRow { large: sibling.has_more_files_than(limit), sibling });
    }
    Ok(rows)
}

fn list(siblings: &[SiblingRow], context: &Context) -> Outcome {
    if siblings.is_empty() {
        return Ok(context.console.say("No workspace file attaches a sibling repository.")?);
    }
    let rows = siblings.iter().map(|row| {
        let Sibling { decision, source, .. } = &row.sibling;
        [row.label(), decision.name().to_owned(), source.text().into_owned()]
    });
    Ok(context.console.say(table(["PATH", "DECISION", "NAMED IN"], rows))?)
}

fn ask_about_undecided(project: &Project, context: &Context) -> Outcome {
    let mut undecided = find_siblings(project, context)?;
    undecided.retain(|row| row.sibling.decision == Decision::Undecided);
    if undecided.is_empty() {
        return Ok(context.console.say("No sibling repository is undecided.")?);
    }
    let mut rest = undecided.as_slice();
    while let Some(next) = rest.first() {
        let Some(answer) = context.console.ask(format_args!("{}\n{CHOICES}", next.label()))? else {
            return Err(Error::failed("no answer; use `link include PATH` or `link decline PATH`"));
        };
        let (decision, count) = match answer.to_lowercase().as_str() {
            "i" | "include" => (Decision::Included, 1),
            "d" | "decline" => (Decision::Declined, 1),
            "a" | "always" => (Decision::Included, rest.len()),
            "n" | "never" | "never ask" => (Decision::Declined, rest.len()),
            _ => continue,
        };
        for row in &rest[..count] {
            record_decision(&row.sibling.path, decision, project, context)?;
        }
        rest = &rest[count..];
    }
    Ok(())
}

fn record_decision(
    path: &Path,
    decision: Decision,
    project: &Project,
    context: &Context,
) -> Outcome {
    let absolute = context.environment.working_directory().join(path);
    let sibling = linked::resolve_sibling(project.require_root()?, &absolute).ok_or_else(|| {
        Error::failed(format_args!("{} is no Git repository outside this project", path.text()))
    })?;
    let mut edit = EditTransaction::begin(project, Moment::now())?;
    links::record(&mut edit, &sibling, decision)?;
    changes::commit(&edit, context)?;
    Ok(context.console.say(format_args!("{} is {}.", sibling.text(), decision.name()))?)
}

impl SiblingRow {
    fn label(&self) -> String {
        format!("{}{}", self.sibling.path.text(), if self.large { " (large)" } else { "" })
    }
}

//! `skillgate link`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde::Serialize;

use super::table::table;
use super::{Context, Error, Outcome, changes};
use crate::document;
use crate::platform::clock::Moment;
use crate::settings::Project;
use crate::settings::edit::{Edit, links};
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

#[derive(Serialize)]
struct Measured {
    #[serde(flatten)]
    sibling: Sibling,
    large: bool,
}

pub fn run(arguments: &LinkArgs, context: &Context) -> Outcome {
    let project = context.project()?;
    match &arguments.command {
        None => ask(&project, context),
        Some(Command::List { json: true }) => {
            Ok(context.console.json(&find(&project, context)?)?)
        }
        Some(Command::List { json: false }) => list(&find(&project, context)?, context),
        Some(Command::Include { path }) => decide(path, Decision::Included, &project, context),
        Some(Command::Decline { path }) => decide(path, Decision::Declined, &project, context),
    }
}

fn find(project: &Project, context: &Context) -> Result<Vec<Measured>, Error> {
    let settings = context.settings(project)?;
    let (siblings, problems) = linked::siblings(project, &settings);
    for problem in &problems {
        context.console.warn(project.shorten(problem));
    }
    let limit =
        settings.get(linked::LIMIT_KEY).and_then(document::whole_number).ok_or_else(|| {
            let message = format!("`{}` is not a whole number", linked::LIMIT_KEY);
            settings.problem(&[linked::LIMIT_KEY], message, "correct the value")
        })?;
    let measure =
        |sibling: Sibling| Measured { large: sibling.has_more_files_than(limit), sibling };
    Ok(siblings.into_iter().map(measure).collect())
}

fn list(siblings: &[Measured], context: &Context) -> Outcome {
    if siblings.is_empty() {
        return Ok(context.console.say("No workspace file attaches a sibling repository.")?);
    }
    let rows = siblings.iter().map(|found| {
        let Sibling { decision, source, .. } = &found.sibling;
        [found.label(), decision.name().to_owned(), source.display().to_string()]
    });
    Ok(context.console.say(table(["PATH", "DECISION", "NAMED IN"], rows))?)
}

fn ask(project: &Project, context: &Context) -> Outcome {
    let mut undecided = find(project, context)?;
    undecided.retain(|found| found.sibling.decision == Decision::Undecided);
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
        for found in &rest[..count] {
            decide(&found.sibling.path, decision, project, context)?;
        }
        rest = &rest[count..];
    }
    Ok(())
}

fn decide(path: &Path, decision: Decision, project: &Project, context: &Context) -> Outcome {
    let absolute = context.environment.working_directory().join(path);
    let sibling = linked::as_sibling(project.require_root()?, &absolute).ok_or_else(|| {
        Error::failed(format_args!("{} is no Git repository outside this project", path.display()))
    })?;
    let mut edit = Edit::begin(project, Moment::now())?;
    links::record(&mut edit, &sibling, decision)?;
    changes::commit(&edit, context)?;
    Ok(context.console.say(format_args!("{} is {}.", sibling.display(), decision.name()))?)
}

impl Measured {
    fn label(&self) -> String {
        format!("{}{}", self.sibling.path.display(), if self.large { " (large)" } else { "" })
    }
}

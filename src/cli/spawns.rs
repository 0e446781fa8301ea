//! `skillgate spawns`.

use clap::{Args, Subcommand};
use serde::Serialize;

use super::console::table;
use super::context::Context;
use super::error::{Error, Outcome};
use crate::gates::Trust;
use crate::platform::clock::Moment;
use crate::platform::path::PathExt;
use crate::server::operator::{Operator, SpawnRow};
use crate::spawn::{self, SpawnState};
use crate::util::text;

const LIST_EXAMPLES: &str = "\
Examples:
  skillgate spawns list
  skillgate spawns list --limit 1000 --json";

const SHOW_EXAMPLES: &str = "\
Examples:
  skillgate spawns show b53ff8a9dcf93d16
  skillgate spawns show b53f --json";

const CANCEL_EXAMPLES: &str = "\
Examples:
  skillgate spawns cancel b53ff8a9dcf93d16

Exit codes: 0 the spawn no longer runs, 1 it still does or doesn't exist.";

const MAX_DESCRIPTION_BYTES: usize = 40;
const MAX_SUMMARY_BYTES: usize = 60;
const MAX_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Subcommand)]
pub enum Command {
    /// List the spawns of every process on this project, the running ones first
    #[command(after_help = LIST_EXAMPLES)]
    List {
        /// How many spawns to print
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the state, cost, branch and output of one spawn
    #[command(after_help = SHOW_EXAMPLES)]
    Show(SpawnIdArgs),
    /// End a running spawn, whichever process runs it
    #[command(after_help = CANCEL_EXAMPLES)]
    Cancel(SpawnIdArgs),
}

#[derive(Args)]
pub struct SpawnIdArgs {
    /// The spawn's id, or the start of it
    id: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct SpawnDetails {
    #[serde(flatten)]
    row: SpawnRow,
    output: String,
    truncated: bool,
    artifacts: Vec<String>,
}

#[derive(Serialize)]
struct CancelResult {
    stopped: bool,
    #[serde(flatten)]
    row: SpawnRow,
}

pub fn run(command: &Command, context: &Context) -> Outcome {
    let mut operator = Operator::new(context.project()?, context.setup(Trust::Launcher, "cli"));
    match command {
        Command::List { limit, json } => list(*limit, *json, &mut operator, context),
        Command::Show(arguments) => show(arguments, &mut operator, context),
        Command::Cancel(arguments) => cancel(arguments, &mut operator, context),
    }
}

fn list(limit: usize, json: bool, operator: &mut Operator, context: &Context) -> Outcome {
    operator.clean_up()?;
    let mut records = Vec::new();
    for id in operator.store().ids() {
        match operator.store().load_for_caller(&id, Moment::now()) {
            Some(record) => records.push(record),
            None => context.console.warn(format_args!("the record of spawn {id} can't be read")),
        }
    }
    records.sort_by_key(|record| record.state != SpawnState::Running);
    let total = records.len();
    records.truncate(limit);

    if json {
        let rows: Vec<_> = records.iter().map(|record| operator.row(record)).collect();
        context.console.json(&rows)?;
    } else if total == 0 {
        context.console.say("There are no spawns.")?;
    } else {
        let headings = [
            "ID",
            "STATE",
            "TIME",
            "CLIENT",
            "COST",
            "BRANCH",
            "WARNINGS",
            "DESCRIPTION",
            "SUMMARY",
        ];
        let rows = records.iter().map(|record| {
            let row = operator.row(record);
            [
                row.spawn_id,
                word(row.state),
                row.time,
                row.client,
                record.cost.amount.to_string(),
                row.branch,
                row.warnings.len().to_string(),
                text::clip(&row.description, MAX_DESCRIPTION_BYTES).into_owned(),
                text::clip(&row.summary, MAX_SUMMARY_BYTES).into_owned(),
            ]
        });
        context.console.say(table(headings, rows))?;
    }
    if records.len() < total {
        let shown = records.len();
        context.console.warn(format_args!("this is {shown} of {total}; --limit {total} shows all"));
    }
    Ok(())
}

fn show(arguments: &SpawnIdArgs, operator: &mut Operator, context: &Context) -> Outcome {
    operator.clean_up()?;
    let record = operator.find(&arguments.id)?;
    let output = operator.store().output(&record, MAX_OUTPUT_BYTES);
    let details = SpawnDetails {
        row: operator.row(&record),
        output: output.text,
        truncated: output.is_truncated,
        artifacts: output.file.iter().map(|file| file.text().into_owned()).collect(),
    };
    if arguments.json {
        return Ok(context.console.json(&details)?);
    }

    let SpawnDetails { row, output, truncated, artifacts } = details;
    let mut facts = vec![
        ("id", row.spawn_id),
        ("description", row.description),
        ("state", word(row.state)),
        ("summary", row.summary),
        ("client", row.client),
        ("time", row.time),
        ("duration", format!("{} ms", row.duration_ms)),
        ("plan", row.plan_id),
        ("cost", record.cost.amount.to_string()),
        ("cost source", word(row.cost_source)),
        ("tokens", format!("{} in, {} out", row.input_tokens, row.output_tokens)),
        ("denied tools", row.denied_tools.join(", ")),
        ("branch", row.branch),
    ];
    facts.extend(row.changed_files.into_iter().map(|file| ("changed", file)));
    facts.extend(row.warnings.into_iter().map(|warning| ("warning", warning)));
    facts.push(("output file", artifacts.concat()));
    for (label, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
        context.console.say(format_args!("{label:<14}{}", text::escape_controls(value)))?;
    }
    if !output.is_empty() {
        context.console.say(format_args!("\n{}", output.trim_end()))?;
    }
    if truncated {
        context.console.warn("the output is cut; all that was kept is in the output file");
    }
    Ok(())
}

fn cancel(arguments: &SpawnIdArgs, operator: &mut Operator, context: &Context) -> Outcome {
    let spawn_id = operator.find(&arguments.id)?.spawn_id;
    let record = operator.cancel(&spawn_id)?;
    let stopped = record.state != SpawnState::Running;
    if arguments.json {
        context.console.json(&CancelResult { stopped, row: operator.row(&record) })?;
    } else {
        context.console.say(spawn::describe_cancel(&record))?;
        for warning in &record.warnings {
            context.console.warn(warning);
        }
    }
    if stopped { Ok(()) } else { Err(Error::Reported) }
}

/// A state or a cost's source, as results spell it.
fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

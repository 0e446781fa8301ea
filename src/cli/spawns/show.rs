//! `skillgate spawns show`.

use clap::Args;
use serde::Serialize;

use super::session::{Session, SpawnRow, word};
use crate::cli::context::Context;
use crate::cli::error::Outcome;
use crate::platform::path::PathExt;
use crate::util::text;

pub const EXAMPLES: &str = "\
Examples:
  skillgate spawns show b53ff8a9dcf93d16
  skillgate spawns show b53f --json";

const MAX_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Args)]
pub struct SpawnsShowArgs {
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

pub fn run(arguments: &SpawnsShowArgs, session: &mut Session, context: &Context) -> Outcome {
    session.clean_up()?;
    let record = session.find(&arguments.id)?;
    let output = session.store().output(&record, MAX_OUTPUT_BYTES);
    let details = SpawnDetails {
        row: session.row(&record),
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

//! `skillgate spawns list`.

use clap::Args;

use super::session::{Session, word};
use crate::cli::context::Context;
use crate::cli::error::Outcome;
use crate::cli::table::table;
use crate::platform::clock::Moment;
use crate::spawn::SpawnState;
use crate::util::text;

pub const EXAMPLES: &str = "\
Examples:
  skillgate spawns list
  skillgate spawns list --limit 1000 --json";

const MAX_DESCRIPTION_BYTES: usize = 40;
const MAX_SUMMARY_BYTES: usize = 60;

#[derive(Args)]
pub struct SpawnsListArgs {
    /// How many spawns to print
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &SpawnsListArgs, session: &mut Session, context: &Context) -> Outcome {
    session.clean_up()?;
    let mut records = Vec::new();
    for id in session.store().ids() {
        match session.store().load_for_caller(&id, Moment::now()) {
            Some(record) => records.push(record),
            None => context.console.warn(format_args!("the record of spawn {id} can't be read")),
        }
    }
    records.sort_by_key(|record| record.state != SpawnState::Running);
    let total = records.len();
    records.truncate(arguments.limit);

    if arguments.json {
        let rows: Vec<_> = records.iter().map(|record| session.row(record)).collect();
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
            let row = session.row(record);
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

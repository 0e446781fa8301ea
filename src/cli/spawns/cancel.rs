//! `skillgate spawns cancel`.

use clap::Args;
use serde::Serialize;

use super::session::{Session, SpawnRow};
use crate::cli::context::Context;
use crate::cli::error::{Error, Outcome};
use crate::spawn::{self, SpawnState};

pub const EXAMPLES: &str = "\
Examples:
  skillgate spawns cancel b53ff8a9dcf93d16

Exit codes: 0 the spawn no longer runs, 1 it still does or doesn't exist.";

#[derive(Args)]
pub struct SpawnsCancelArgs {
    /// The spawn's id, or the start of it
    id: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct CancelResult {
    stopped: bool,
    #[serde(flatten)]
    row: SpawnRow,
}

pub fn run(arguments: &SpawnsCancelArgs, session: &mut Session, context: &Context) -> Outcome {
    let spawn_id = session.find(&arguments.id)?.spawn_id;
    let record = session.cancel(&spawn_id)?;
    let stopped = record.state != SpawnState::Running;
    if arguments.json {
        context.console.json(&CancelResult { stopped, row: session.row(&record) })?;
    } else {
        context.console.say(spawn::describe_cancel(&record))?;
        for warning in &record.warnings {
            context.console.warn(warning);
        }
    }
    if stopped { Ok(()) } else { Err(Error::Reported) }
}

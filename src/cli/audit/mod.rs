//! `skillgate audit`.

mod export;
pub mod names;
pub mod progress;
mod stats;
mod tail;
mod verify;

use clap::Subcommand;

use super::context::Context;
use super::error::Outcome;

#[derive(Subcommand)]
pub enum Command {
    /// Check that no line of the log was edited, removed or reordered
    #[command(after_help = verify::EXAMPLES)]
    Verify(verify::AuditVerifyArgs),
    /// Print the newest events
    #[command(after_help = tail::EXAMPLES)]
    Tail(tail::AuditTailArgs),
    /// Sum up calls and denials by client, the use of each skill, and spend by plan
    #[command(after_help = stats::EXAMPLES)]
    Stats(stats::AuditStatsArgs),
    /// Write every event as a line of JSON or OTLP, for a log service
    #[command(after_help = export::EXAMPLES)]
    Export(export::AuditExportArgs),
}

pub fn run(command: &Command, context: &Context) -> Outcome {
    match command {
        Command::Verify(arguments) => verify::run(arguments, context),
        Command::Tail(arguments) => tail::run(arguments, context),
        Command::Stats(arguments) => stats::run(arguments, context),
        Command::Export(arguments) => export::run(arguments, context),
    }
}

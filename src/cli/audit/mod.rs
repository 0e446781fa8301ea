//! `skillgate audit`.

mod verify;

use clap::Subcommand;

use super::{Context, Outcome};

#[derive(Subcommand)]
pub enum Command {
    /// Check that no line of the log was edited, removed or reordered
    Verify(verify::Arguments),
}

pub fn run(command: &Command, context: &Context) -> Outcome {
    match command {
        Command::Verify(arguments) => verify::run(arguments, context),
    }
}

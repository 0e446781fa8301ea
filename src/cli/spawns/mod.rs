//! `skillgate spawns`.

mod cancel;
mod list;
mod session;
mod show;

use clap::Subcommand;

use super::context::Context;
use super::error::Outcome;

#[derive(Subcommand)]
pub enum Command {
    /// List the spawns of every process on this project, the running ones first
    #[command(after_help = list::EXAMPLES)]
    List(list::SpawnsListArgs),
    /// Print the state, cost, branch and output of one spawn
    #[command(after_help = show::EXAMPLES)]
    Show(show::SpawnsShowArgs),
    /// End a running spawn, whichever process runs it
    #[command(after_help = cancel::EXAMPLES)]
    Cancel(cancel::SpawnsCancelArgs),
}

pub fn run(command: &Command, context: &Context) -> Outcome {
    let mut session = session::Session::open(context)?;
    match command {
        Command::List(arguments) => list::run(arguments, &mut session, context),
        Command::Show(arguments) => show::run(arguments, &mut session, context),
        Command::Cancel(arguments) => cancel::run(arguments, &mut session, context),
    }
}

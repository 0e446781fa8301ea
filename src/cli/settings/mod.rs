//! `skillgate settings`.

mod change;
mod show;

use clap::Subcommand;

use super::{Context, Outcome};

#[derive(Subcommand)]
pub enum Command {
    /// Print the merged settings, with secrets redacted
    #[command(after_help = show::SHOW_EXAMPLES)]
    Show(show::Show),
    /// Print one merged value as JSON
    #[command(after_help = show::GET_EXAMPLES)]
    Get(show::Get),
    /// Set one key in one layer, leaving every other line as it is
    #[command(after_help = change::SET_EXAMPLES)]
    Set(change::Set),
    /// Add the keys of a template that a layer's file lacks, with their comments
    #[command(after_help = change::SYNC_EXAMPLES)]
    Sync(change::Sync),
    /// Move settings from their older files to the current ones, after a backup
    #[command(after_help = change::MIGRATE_EXAMPLES)]
    Migrate(super::changes::Writing),
}

pub fn run(command: &Command, context: &Context) -> Outcome {
    match command {
        Command::Show(arguments) => show::show(arguments, context),
        Command::Get(arguments) => show::get(arguments, context),
        Command::Set(arguments) => change::set(arguments, context),
        Command::Sync(arguments) => change::sync(arguments, context),
        Command::Migrate(writing) => change::migrate(writing, context),
    }
}

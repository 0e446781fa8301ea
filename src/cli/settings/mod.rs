//! `skillgate settings`.

mod change;
mod show;

use clap::Subcommand;

use super::context::Context;
use super::error::Outcome;

#[derive(Subcommand)]
pub enum Command {
    /// Print the merged settings, with secrets redacted
    #[command(after_help = show::SHOW_EXAMPLES)]
    Show(show::SettingsShowArgs),
    /// Print one merged value as JSON
    #[command(after_help = show::GET_EXAMPLES)]
    Get(show::SettingsGetArgs),
    /// Set one key in one layer, leaving every other line as it is
    #[command(after_help = change::SET_EXAMPLES)]
    Set(change::SettingsSetArgs),
    /// Add the keys of a template that a layer's file lacks, with their comments
    #[command(after_help = change::SYNC_EXAMPLES)]
    Sync(change::SettingsSyncArgs),
    /// Move settings from their older files to the current ones, after a backup
    #[command(after_help = change::MIGRATE_EXAMPLES)]
    Migrate(super::changes::DryRunArgs),
}

pub fn run(command: &Command, context: &Context) -> Outcome {
    match command {
        Command::Show(arguments) => show::show(arguments, context),
        Command::Get(arguments) => show::get(arguments, context),
        Command::Set(arguments) => change::set(arguments, context),
        Command::Sync(arguments) => change::sync(arguments, context),
        Command::Migrate(write_mode) => change::migrate(write_mode, context),
    }
}

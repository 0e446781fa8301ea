//! The options that every command takes.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use crate::project::Options;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
#[allow(clippy::doc_markdown)] // The comments are the help text.
pub struct GlobalArgs {
    /// The operator's settings, in YAML or JSON [env: SKILLGATE_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The project [default: found from the working directory]
    #[arg(long, global = true, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The registered client to act as [env: SKILLGATE_CLIENT]
    #[arg(long, global = true, value_name = "NAME_OR_ID")]
    pub client: Option<String>,
    /// Where the audit log and the budget ledger are kept [env: SKILLGATE_STATE_DIR]
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// One more folder of skills; may be repeated
    #[arg(long, global = true, value_name = "DIR")]
    skills: Vec<PathBuf>,
    /// Also report the settings that are dropped silently
    #[arg(long, global = true)]
    pub verbose: bool,
}

impl GlobalArgs {
    pub fn into_options(self) -> Options {
        let Self { config, root, client, state_dir, .. } = self;
        Options { config, root, client, state_dir, skills: skills_folders() }
    }
}

/// Every `--skills` of a command line that is known to be valid. Of a flag that stands on both
/// sides of a command, clap keeps only the values on the last.
fn skills_folders() -> Vec<PathBuf> {
    let words: Vec<OsString> = std::env::args_os().take_while(|word| word != "--").collect();
    let mut folders = Vec::new();
    for pair in words.windows(2) {
        let (previous, word) = (&pair[0], &pair[1]);
        if previous == "--skills" {
            folders.push(PathBuf::from(word));
        } else if let Some(text) = word.to_str()
            && let Some(folder) = text.strip_prefix("--skills=")
        {
            folders.push(PathBuf::from(folder));
        }
    }
    folders
}

//! `skillgate completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::context::Context;
use super::error::Outcome;

pub const EXAMPLES: &str = "\
Examples:
  source <(skillgate completions bash)
  skillgate completions fish > ~/.config/fish/completions/skillgate.fish";

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell to write for
    shell: Shell,
}

pub fn run(arguments: &CompletionsArgs, context: &Context) -> Outcome {
    // Into a buffer, since the generator panics if its reader has gone.
    let mut script = Vec::new();
    let mut command = super::CommandLine::command();
    clap_complete::generate(arguments.shell, &mut command, "skillgate", &mut script);
    Ok(context.console.say(String::from_utf8_lossy(&script).trim_end())?)
}

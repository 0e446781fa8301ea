//! `skillgate init --hooks`.

use clap::ValueEnum;

use crate::cli::console::{Colour, Console};
use crate::cli::error::Outcome;
use crate::cli::host_hooks::HookFile;
use crate::cli::ide::Ide;
use crate::error::Diagnostic;
use crate::project::Project;
use crate::settings::Settings;
use crate::settings::edit::EditTransaction;
use crate::spawn::hooks::CommandsToApprove;

pub fn install(
    ides: &[Ide],
    edit: &mut EditTransaction<'_>,
    console: &Console,
) -> Result<(), Diagnostic> {
    for ide in ides {
        if let Some(file) = HookFile::of(*ide) {
            file.install(edit)?;
        } else if let Some(name) = ide.to_possible_value() {
            console.warn(format_args!(
                "--hooks installs nothing for {}, so its own subagents and skills aren't counted",
                name.get_name()
            ));
        }
    }
    Ok(())
}

/// Says what a person has to do before the hooks run, and before `spawn_agent` works again.
pub fn print_next_steps(
    ides: &[Ide],
    project: &Project,
    settings: &Settings,
    console: &Console,
) -> Outcome {
    if ides.contains(&Ide::Codex) {
        let step = "in Codex, run /hooks and trust skillgate's, or Codex skips them";
        console.label(Colour::Cyan, "next", step)?;
    }
    let has_runner = !settings.policy.skillgate.spawn.runner.is_empty();
    if has_runner
        && let Ok(commands) = CommandsToApprove::gather(project, settings)
        && !commands.is_approved(&project.state_dir)
    {
        let step = "run `skillgate approve`; spawn_agent is refused until the hooks are approved";
        console.label(Colour::Cyan, "next", step)?;
    }
    Ok(())
}

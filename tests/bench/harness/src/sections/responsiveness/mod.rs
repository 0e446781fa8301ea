//! Whether the server keeps answering during long work, and how much work a change causes.

mod budget_lock;
mod busy_log;
mod changed_skill;
mod checks;
mod first_search;
mod restored_folder;

use anyhow::{Context, Result};

use crate::project::Project;
use crate::report;
use crate::setup::Setup;

pub fn run(setup: &Setup) -> Result<()> {
    report::heading("Responsiveness");
    let large = Project::with_skills(10_000)?;
    let rows = [
        first_search::run(setup, &large).context("during the first search")?,
        changed_skill::run(setup, &large).context("after one skill changed")?,
        busy_log::with_large_skill(setup).context("with a large skill and a log")?,
        busy_log::with_change_streams(setup).context("with change streams and a log")?,
        restored_folder::run(setup).context("with a skills folder removed and restored")?,
        budget_lock::run(setup).context("with budget.lock held")?,
    ];
    report::targets(rows.into_iter().flatten());
    Ok(())
}

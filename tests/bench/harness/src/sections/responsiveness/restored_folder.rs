//! Whether watching goes on after a skills folder is removed and written again, as happens when
//! `git checkout` goes to a branch without it and back.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::checks::{list_until, wait_for_skill_count};
use crate::machine::CpuTimer;
use crate::project::Project;
use crate::report::{Figure, Row};
use crate::session::Session;
use crate::setup::Setup;
use crate::text_generator::description;

/// The skills in the folder that stays.
const SKILLS: usize = 1_900;
const REMOVED_FOLDER: &str = ".agents";
/// Its one skill is the only one of the tier `core`, so a list of that tier shows just that skill.
const RESTORED_SKILL_PARENT: &str = ".agents/skills/core";
const RESTORED_SKILL: &str = "restored";
/// The outcome can depend on where a checkout falls between the server's periodic checks.
const CHECKOUTS: usize = 3;
const EDITS: usize = 5;
const PAUSE: Duration = Duration::from_millis(300);
const IDLE_TIME: Duration = Duration::from_secs(5);
/// A server that scans periodically instead of watching is over both limits.
const IDLE_CPU_LIMIT_PERCENT: f64 = 1.0;
const EDIT_DELAY_LIMIT: Duration = Duration::from_millis(100);

pub fn run(setup: &Setup) -> Result<Vec<Row>> {
    let project = Project::with_skills(SKILLS)?;
    project.write_skill(RESTORED_SKILL_PARENT, RESTORED_SKILL, "original")?;
    let mut session = Session::with_handshake(setup.command(&project))?;
    wait_for_skill_count(&mut session, SKILLS + 1)?;
    for _ in 0..CHECKOUTS {
        sleep(PAUSE);
        fs::remove_dir_all(project.root().join(REMOVED_FOLDER))?;
        wait_for_skill_count(&mut session, SKILLS)?;
        sleep(PAUSE);
        project.write_skill(RESTORED_SKILL_PARENT, RESTORED_SKILL, "original")?;
        wait_for_skill_count(&mut session, SKILLS + 1)?;
    }

    sleep(PAUSE);
    let cpu_timer = CpuTimer::start(session.process_id())?;
    sleep(IDLE_TIME);
    let idle_cpu = Figure::percent(cpu_timer.percent()?);

    let mut longest_delay = Duration::ZERO;
    for number in 0..EDITS {
        let topic = format!("edit {number}");
        project.write_skill(RESTORED_SKILL_PARENT, RESTORED_SKILL, &topic)?;
        let delay = list_until(&mut session, &json!({"tier": "core"}), |list| {
            list["skills"][0]["description"] == description(&topic)
        })?;
        longest_delay = longest_delay.max(delay.total);
        sleep(PAUSE);
    }

    let scenario = "A skills folder removed and restored, 1,900 skills";
    Ok(vec![
        Row::under(
            &format!("{scenario}: idle CPU"),
            idle_cpu,
            Figure::percent(IDLE_CPU_LIMIT_PERCENT),
        ),
        Row::under(
            &format!("{scenario}: until a list shows an edit"),
            longest_delay.into(),
            EDIT_DELAY_LIMIT.into(),
        ),
    ])
}

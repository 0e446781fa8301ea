//! Whether other calls are served while spawns wait for `budget.lock`, which this process holds.

use std::fs::File;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::checks::{ANSWER_LIMIT, spawn_arguments};
use crate::project::{self, ECHO_RUNNER, Project, SAMPLE};
use crate::report::Row;
use crate::session::Session;
use crate::setup::Setup;

const SKILLS: usize = 100;
const SPAWNS: usize = 4;
const CALL_PAUSE: Duration = Duration::from_millis(20);

pub fn run(setup: &Setup) -> Result<Vec<Row>> {
    let project = Project::with_skills(SKILLS)?;
    setup.allow_spawns(&project)?;
    let mut session = Session::with_handshake(setup.command(&project))?;
    get_sample(&mut session)?;
    complete_spawn(&mut session, 0)?;

    let lock = File::open(project.state().join("budget.lock"))
        .context("the first spawn made no budget.lock")?;
    lock.lock()?;
    let spawns = (1..=SPAWNS)
        .map(|number| session.send_tool_call("spawn_agent", &spawn_arguments(ECHO_RUNNER, number)))
        .collect::<Result<Vec<_>>>()?;
    let mut slowest_call = get_sample(&mut session)?;
    let mut told_to_retry = 0;
    for spawn in spawns {
        while !session.has_reply(spawn)? {
            sleep(CALL_PAUSE);
            slowest_call = slowest_call.max(get_sample(&mut session)?);
        }
        let message = session.reply(spawn)?.message;
        let error = &message["result"]["_meta"]["skillgate/error"];
        ensure!(error.is_object(), "a spawn wasn't refused while the lock was held: {message}");
        if error["retry"] == "after_wait" {
            told_to_retry += 1;
        }
    }
    drop(lock);
    complete_spawn(&mut session, SPAWNS + 1)?;

    let scenario = "Four spawns while `budget.lock` is held";
    Ok(vec![
        Row::under(
            &format!("{scenario}: slowest `get_skill`"),
            slowest_call.into(),
            ANSWER_LIMIT.into(),
        ),
        Row::all(&format!("{scenario}: `retry` is `after_wait`"), told_to_retry, SPAWNS),
    ])
}

fn get_sample(session: &mut Session) -> Result<Duration> {
    let (time, skill) = session.call_tool("get_skill", &json!({"slug": SAMPLE}))?;
    ensure!(skill["content"] == project::sample_text(), "get_skill gave other text");
    Ok(time)
}

fn complete_spawn(session: &mut Session, number: usize) -> Result<()> {
    let arguments = spawn_arguments(ECHO_RUNNER, number);
    let (_, spawn) = session.call_tool("spawn_agent", &arguments)?;
    ensure!(spawn["state"] == "completed", "with the lock free, a spawn gave {spawn}");
    Ok(())
}

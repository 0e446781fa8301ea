//! The time of `skills/get` in a server that can't use inotify.
//!
//! The server runs in a user namespace of its own, whose limit on inotify instances is 0. The
//! machine's limit stays as it is.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::machine;
use crate::measure::{self, median_time};
use crate::project::{self, Project, SKILLS_FOLDER};
use crate::report::{Row, Target};
use crate::session::Session;
use crate::setup::Setup;

const LABEL: &str = "`skills/get` without inotify, 10,000 skills";
const ROUNDS: usize = 5;
const CALLS_PER_ROUND: usize = 8;
const SET_LIMIT_AND_RUN: &str = r#"echo 0 > /proc/sys/user/max_inotify_instances && exec "$@""#;

pub fn run(setup: &Setup) -> Result<Vec<Row>> {
    let probe = without_inotify(&Command::new("true")).output();
    if !probe.is_ok_and(|output| output.status.success()) {
        return Ok(vec![Row::not_measured(LABEL, "`unshare` can't make a user namespace here")]);
    }
    let (large, small) = (Project::with_skills(10_000)?, Project::with_skills(100)?);
    let start = |project| Session::start(without_inotify(&setup.command(project)));
    let mut servers = [(start(&large)?, &large), (start(&small)?, &small)];
    let slug = project::slug(1);
    let times = measure::in_rounds(&mut servers, ROUNDS, |(session, project)| {
        (0..CALLS_PER_ROUND).map(|_| get_and_check(session, project, &slug)).collect()
    })?;

    for (session, project) in &mut servers {
        ensure!(!machine::uses_inotify(session.process_id())?, "the server still has inotify");
        // An edit must show in the very next reply.
        project.write_skill(SKILLS_FOLDER, &slug, "edited")?;
        get_and_check(session, project, &slug)?;
    }
    let times: Vec<_> = times.into_iter().map(median_time).collect();
    Ok(vec![Row::new(LABEL, times[0], ("100 skills", times[1]), Target::Under(2.0))])
}

/// `command` in a new user namespace, with only the variables that `command` sets.
fn without_inotify(command: &Command) -> Command {
    let mut wrapped = Command::new("unshare");
    wrapped.args(["--user", "--map-root-user", "/bin/sh", "-c", SET_LIMIT_AND_RUN, "sh"]);
    wrapped.arg(command.get_program()).args(command.get_args()).env_clear();
    for (name, value) in command.get_envs() {
        if let Some(value) = value {
            wrapped.env(name, value);
        }
    }
    wrapped
}

/// The time of one `skills/get`, whose digest must be that of the file on disk.
fn get_and_check(session: &mut Session, project: &Project, slug: &str) -> Result<Duration> {
    let uri = format!("skill://{slug}/SKILL.md");
    let (time, result) = session.call("skills/get", &json!({"uri": uri}))?;
    let file = fs::read(project.root().join(project::skill_path(SKILLS_FOLDER, slug)))?;
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(file)));
    ensure!(
        result["skill"]["resources"][0]["digest"] == digest,
        "skills/get doesn't match the file: {result}"
    );
    Ok(time)
}

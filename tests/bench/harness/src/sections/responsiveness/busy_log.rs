//! What it costs when a program keeps writing to a hidden log in a skill's folder.

use std::fs::{self, File};
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::checks::{ANSWER_LIMIT, wait_for_skill_count};
use crate::bridge::Bridge;
use crate::machine::CpuTimer;
use crate::project::{self, Project, SAMPLE, SKILLS_FOLDER};
use crate::report::{Figure, Row};
use crate::session::Session;
use crate::setup::Setup;

const SKILLS_BESIDE_LARGE_SKILL: usize = 100;
const LARGE_SKILL_FOLDERS: usize = 1_200;
const FILES_PER_FOLDER: usize = 100;
const SKILLS_ON_BRIDGE: usize = 1_000;
const CHANGE_STREAMS: usize = 50;

const WRITE_INTERVAL: Duration = Duration::from_millis(200);
/// Shorter than a scan of 1,000 skills. A server that scans again for each stream whenever
/// something has changed is slow only if a write comes during each scan.
const FAST_WRITE_INTERVAL: Duration = Duration::from_millis(5);
/// Gives the server time to notice the log before the measurement starts.
const WARM_UP_TIME: Duration = Duration::from_secs(1);
const MEASURED_TIME: Duration = Duration::from_secs(5);
/// Not a divisor of the write interval, so that calls come at every point between two writes.
const CALL_PAUSE: Duration = Duration::from_millis(37);
const CPU_LIMIT_PERCENT: f64 = 5.0;
const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";

pub fn with_large_skill(setup: &Setup) -> Result<Vec<Row>> {
    let project = Project::with_skills(SKILLS_BESIDE_LARGE_SKILL)?;
    add_many_files(&project, &project::slug(2))?;
    let mut session = Session::with_handshake(setup.command(&project))?;
    wait_for_skill_count(&mut session, project.skills)?;

    let (times, cpu) = while_writing_log(&project, WRITE_INTERVAL, || {
        let cpu_timer = CpuTimer::start(session.process_id())?;
        let times = repeat_call(|| Ok(session.call("ping", &json!({}))?.0))?;
        Ok((times, Figure::percent(cpu_timer.percent()?)))
    })?;

    // A server that had stopped watching would be fast too.
    session.forget_notifications()?;
    project.write_skill(SKILLS_FOLDER, &project::slug(1), "edited")?;
    session.wait_for_notification(PROMPTS_CHANGED)?;

    let scenario = "120,000 files, 5 log writes a second";
    let cpu_limit = Figure::percent(CPU_LIMIT_PERCENT);
    let cpu = Row::under(&format!("{scenario}: CPU"), cpu, cpu_limit);
    Ok(vec![cpu, slowest(scenario, "ping", times)])
}

pub fn with_change_streams(setup: &Setup) -> Result<Vec<Row>> {
    let scenario = "1,000 skills, 50 change streams";
    let project = Project::with_skills(SKILLS_ON_BRIDGE)?;
    let Some(mut bridge) = Bridge::start(setup.bridge_command(&project))? else {
        return Ok(vec![Row::not_measured(scenario, "this binary has no bridge")]);
    };
    let mut streams =
        (0..CHANGE_STREAMS).map(|_| bridge.open_change_stream()).collect::<Result<Vec<_>>>()?;

    let sample_text = project::sample_text();
    let mut get_sample = || {
        let (time, result) = bridge.call_tool("get_skill", &json!({"slug": SAMPLE}))?;
        ensure!(result["structuredContent"]["content"] == sample_text, "get_skill gave other text");
        Ok(time)
    };
    // This call waits for the first scan of the catalog.
    get_sample()?;
    let times = while_writing_log(&project, WRITE_INTERVAL, || repeat_call(&mut get_sample))?;
    let fast_log_times =
        while_writing_log(&project, FAST_WRITE_INTERVAL, || repeat_call(&mut get_sample))?;

    project.write_skill(SKILLS_FOLDER, &project::slug(1), "edited")?;
    for stream in &mut streams {
        stream.wait_for_notification(PROMPTS_CHANGED)?;
    }
    let mut rows = Vec::new();
    for (rate, times) in [(5, times), (200, fast_log_times)] {
        rows.push(slowest(
            &format!("{scenario}, {rate} log writes a second"),
            "`get_skill`",
            times,
        ));
    }
    Ok(rows)
}

/// Fills a skill with files, as installing packages in it does.
fn add_many_files(project: &Project, slug: &str) -> Result<()> {
    let packages = project.root().join(SKILLS_FOLDER).join(slug).join("packages");
    for folder_number in 0..LARGE_SKILL_FOLDERS {
        let folder = packages.join(format!("package-{folder_number}"));
        fs::create_dir_all(&folder)?;
        for file_number in 0..FILES_PER_FOLDER {
            File::create(folder.join(format!("file-{file_number}.js")))?;
        }
    }
    Ok(())
}

/// Runs `measure` while another thread appends to a hidden log in the first skill's folder.
fn while_writing_log<T>(
    project: &Project,
    interval: Duration,
    measure: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let folder = project.root().join(SKILLS_FOLDER).join(project::slug(1));
    let mut log = File::create(folder.join(".debug.log"))?;
    let (stop, stopped) = mpsc::channel::<()>();
    let writer = std::thread::spawn(move || -> Result<()> {
        while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            log.write_all(b"still running\n")?;
        }
        Ok(())
    });
    sleep(WARM_UP_TIME);
    let measured = measure();
    drop(stop);
    writer.join().expect("writing doesn't panic")?;
    measured
}

fn repeat_call(mut call: impl FnMut() -> Result<Duration>) -> Result<Vec<Duration>> {
    let clock = Instant::now();
    let mut times = Vec::new();
    while clock.elapsed() < MEASURED_TIME {
        times.push(call()?);
        sleep(CALL_PAUSE);
    }
    Ok(times)
}

fn slowest(scenario: &str, call: &str, times: Vec<Duration>) -> Row {
    let slowest = times.into_iter().max().unwrap_or_default();
    Row::under(&format!("{scenario}: slowest {call}"), slowest.into(), ANSWER_LIMIT.into())
}

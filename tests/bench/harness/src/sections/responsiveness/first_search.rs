//! How late the server acts on a ping, SIGTERM and an agent's timeout during its first search.
//!
//! The sessions have no handshake, so that nothing scans the catalog before the search does.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::checks::{ANSWER_LIMIT, check_first_result, search_for, spawn_arguments};
use crate::machine;
use crate::project::{AGENT_PID_FILE, AGENT_TIMEOUT, Project, SAMPLE, SLEEPING_RUNNER};
use crate::report::Row;
use crate::session::Session;
use crate::setup::Setup;

/// When SIGTERM is sent, as shares of the time of a whole first search.
const SIGNAL_TIMES: [f64; 4] = [0.02, 0.3, 0.6, 0.85];
/// How long the search has run when the agent's time is up.
const SEARCH_TIME_AT_TIMEOUT: Duration = Duration::from_millis(50);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub fn run(setup: &Setup, project: &Project) -> Result<Vec<Row>> {
    setup.allow_spawns(project)?;
    let (search_time, ping) = search_with_pings(setup, project)?;
    let signal = worst_signal_lateness(setup, project, search_time)?;
    let label = |event: &str| format!("First search of 10,000 skills: {event}");
    let row = |event, time: Duration| Row::under(&label(event), time.into(), ANSWER_LIMIT.into());
    let timeout = "from an agent's timeout to its end and the spawn's reply";
    Ok(vec![
        row("slowest ping", ping),
        row("from SIGTERM to the exit", signal),
        match timeout_lateness(Session::start(setup.command(project))?, project)? {
            Some(lateness) => row(timeout, lateness),
            None => Row::not_measured(&label(timeout), "the search ended before the timeout"),
        },
    ])
}

/// The time of a first search, and of the slowest ping during it.
fn search_with_pings(setup: &Setup, project: &Project) -> Result<(Duration, Duration)> {
    let mut session = Session::start(setup.command(project))?;
    session.call("ping", &json!({}))?;
    let search = session.send_tool_call("list_skills", &search_for(SAMPLE))?;
    let mut slowest = session.call("ping", &json!({}))?.0;
    while !session.has_reply(search)? {
        sleep(POLL_INTERVAL);
        slowest = slowest.max(session.call("ping", &json!({}))?.0);
    }
    let reply = session.reply(search)?;
    let search_time = reply.arrived_at - search.sent_at;
    check_first_result(&reply.into_result()?["structuredContent"], SAMPLE)?;
    Ok((search_time, slowest))
}

fn worst_signal_lateness(
    setup: &Setup,
    project: &Project,
    search_time: Duration,
) -> Result<Duration> {
    let mut latenesses = Vec::new();
    for share in SIGNAL_TIMES {
        let mut session = Session::start(setup.command(project))?;
        session.call("ping", &json!({}))?;
        let search = session.send_tool_call("list_skills", &search_for(SAMPLE))?;
        sleep(search_time.mul_f64(share));
        // This search may be faster than the timed one, and then there is nothing to interrupt.
        if session.has_reply(search)? {
            continue;
        }
        let clock = Instant::now();
        let status = session.terminate()?;
        latenesses.push(clock.elapsed());
        ensure!(status.success(), "after SIGTERM the server ended with {status}");
    }
    latenesses.into_iter().max().context("every search ended before its signal")
}

/// `None` if no search was running when the time was up.
fn timeout_lateness(mut session: Session, project: &Project) -> Result<Option<Duration>> {
    let pid_file = project.write(AGENT_PID_FILE, "")?;
    let spawn = session.send_tool_call("spawn_agent", &spawn_arguments(SLEEPING_RUNNER, 0))?;
    let agent = loop {
        if let Some(agent) = read_process_id(&pid_file)? {
            break agent;
        }
        if session.has_reply(spawn)? {
            bail!("the agent didn't start: {}", session.reply(spawn)?.message);
        }
        sleep(POLL_INTERVAL);
    };
    let deadline = Instant::now() + AGENT_TIMEOUT;

    sleep(AGENT_TIMEOUT.saturating_sub(SEARCH_TIME_AT_TIMEOUT));
    let search = session.send_tool_call("list_skills", &search_for(SAMPLE))?;
    while machine::is_running(agent) {
        sleep(POLL_INTERVAL);
    }
    let agent_ended = Instant::now().saturating_duration_since(deadline);

    let spawn_reply = session.reply(spawn)?;
    let outcome = &spawn_reply.message["result"]["structuredContent"];
    ensure!(outcome["state"] == "failed", "the spawn didn't fail: {}", spawn_reply.message);
    let summary = outcome["summary"].as_str().unwrap_or_default();
    ensure!(summary.contains("timed out"), "the spawn didn't time out: {summary}");

    let search_reply = session.reply(search)?;
    let was_searching = search_reply.arrived_at > deadline;
    check_first_result(&search_reply.into_result()?["structuredContent"], SAMPLE)?;
    let reply_arrived = spawn_reply.arrived_at.saturating_duration_since(deadline);
    Ok(was_searching.then_some(agent_ended.max(reply_arrived)))
}

/// Returns `None` until the agent has written a whole line.
fn read_process_id(file: &Path) -> Result<Option<u32>> {
    match fs::read_to_string(file)?.strip_suffix('\n') {
        Some(digits) => Ok(Some(digits.parse()?)),
        None => Ok(None),
    }
}

//! How late the server acts on SIGTERM and on an agent's timeout during its first search.
//!
//! The sessions have no handshake, so that nothing scans the catalog before the search does.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::checks::{check_first_result, search_for, spawn_arguments, wait_for_skill_count};
use crate::machine;
use crate::project::{AGENT_PID_FILE, AGENT_TIMEOUT, Project, SAMPLE, SLEEPING_RUNNER};
use crate::report::Row;
use crate::session::Session;
use crate::setup::Setup;

const SKILLS: usize = 12_000;
const LATENESS_LIMIT: Duration = Duration::from_millis(100);
/// When SIGTERM is sent, as shares of the time of a whole first search.
const SIGNAL_TIMES: [f64; 4] = [0.02, 0.3, 0.6, 0.85];
/// How long the search has run when the agent's time is up.
const SEARCH_TIME_AT_TIMEOUT: Duration = Duration::from_millis(50);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// How long after the agent's timeout each thing happened.
struct TimeoutLateness {
    agent_ended: Duration,
    reply_arrived: Duration,
}

pub fn run(setup: &Setup) -> Result<Vec<Row>> {
    let project = Project::with_skills(SKILLS)?;
    setup.allow_spawns(&project)?;
    let signal = worst_signal_lateness(setup, &project)?;

    let while_scanning = timeout_lateness(Session::start(setup.command(&project))?, &project)?;
    let mut scanned = Session::start(setup.command(&project))?;
    wait_for_skill_count(&mut scanned, SKILLS)?;
    let while_indexing = timeout_lateness(scanned, &project)?;

    let row = |event: &str, lateness: Duration| {
        let label = format!("First search of 12,000 skills: {event}");
        Row::under(&label, lateness.into(), LATENESS_LIMIT.into())
    };
    Ok(vec![
        row("from SIGTERM to the exit", signal),
        row(
            "from an agent's timeout to its end",
            while_scanning.agent_ended.max(while_indexing.agent_ended),
        ),
        row(
            "from that timeout to the spawn's reply",
            while_scanning.reply_arrived.max(while_indexing.reply_arrived),
        ),
    ])
}

fn worst_signal_lateness(setup: &Setup, project: &Project) -> Result<Duration> {
    let (search_time, list) =
        Session::start(setup.command(project))?.call_tool("list_skills", &search_for(SAMPLE))?;
    check_first_result(&list, SAMPLE)?;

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

fn timeout_lateness(mut session: Session, project: &Project) -> Result<TimeoutLateness> {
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
    ensure!(search_reply.arrived_at > deadline, "the search ended before the agent's timeout");
    check_first_result(&search_reply.into_result()?["structuredContent"], SAMPLE)?;
    let reply_arrived = spawn_reply.arrived_at.saturating_duration_since(deadline);
    Ok(TimeoutLateness { agent_ended, reply_arrived })
}

/// Returns `None` until the agent has written a whole line.
fn read_process_id(file: &Path) -> Result<Option<u32>> {
    match fs::read_to_string(file)?.strip_suffix('\n') {
        Some(digits) => Ok(Some(digits.parse()?)),
        None => Ok(None),
    }
}

//! How costs grow with the audit log.

use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::measure::{self, median_time};
use crate::project::Project;
use crate::report::{self, Row, Target};
use crate::server::Server;
use crate::setup::Setup;

const LONG_LOG: usize = 1_000_000;
const SHORT_LOG: usize = 1_000;
const CALLS_PER_BATCH: usize = 1_000;
const ROUNDS: usize = 11;
const READS_PER_ROUND: usize = 20;
/// Each read must fit in one page of a tool result, which holds about 50 events.
const LAST_EVENTS: usize = 40;
const RECENT_CALLS: usize = 20;
/// Keeps the `since` time apart from the events before and after it.
const PAUSE: Duration = Duration::from_millis(20);

enum Log<'a> {
    Long(&'a Project),
    /// Made anew for each round, since reading a log adds to it.
    Short,
}

pub fn run(setup: &Setup) -> Result<()> {
    report::heading("Audit log");
    let long = project_with_events(setup, LONG_LOG)?;
    report::targets([
        measure::start_against_rmcp(setup, &long, "Start to handshake reply, 1,000,000 events")?,
        compare(setup, &long, "Last 40 of 1,000,000 events", read_last)?,
        compare(setup, &long, "`since` near the end of 1,000,000 events", read_since)?,
    ]);
    Ok(())
}

fn compare(
    setup: &Setup,
    long: &Project,
    label: &str,
    read: fn(&mut Server) -> Result<Vec<Duration>>,
) -> Result<Row> {
    let times = measure::in_rounds(&mut [Log::Long(long), Log::Short], ROUNDS, |log| match log {
        Log::Long(project) => read(&mut setup.serve(project)?),
        Log::Short => {
            let project = project_with_events(setup, SHORT_LOG)?;
            read(&mut setup.serve(&project)?)
        }
    })?;
    let times: Vec<_> = times.into_iter().map(median_time).collect();
    Ok(Row::new(label, times[0], ("1,000 events", times[1]), Target::Under(2.0)))
}

fn read_last(server: &mut Server) -> Result<Vec<Duration>> {
    read(server, &json!({"limit": LAST_EVENTS}), &(LAST_EVENTS..=LAST_EVENTS))
}

/// Each read finds the reads before it too, as many in one log as in the other. The limit is never
/// reached, so that it is `since` that ends the search.
fn read_since(server: &mut Server) -> Result<Vec<Duration>> {
    sleep(PAUSE);
    let since = format!("{:.3}", Timestamp::now());
    sleep(PAUSE);
    add_events(server, RECENT_CALLS)?;
    read(
        server,
        &json!({"since": since, "limit": 1000}),
        &(RECENT_CALLS..=RECENT_CALLS + READS_PER_ROUND),
    )
}

fn read(
    server: &mut Server,
    arguments: &Value,
    expected: &RangeInclusive<usize>,
) -> Result<Vec<Duration>> {
    let requests = server.prepare("get_audit_log", arguments, READS_PER_ROUND);
    let (times, results) = server.round_trips(&requests)?;
    for result in results {
        let count = result["structuredContent"]["events"].as_array().map_or(0, Vec::len);
        ensure!(
            expected.contains(&count),
            "get_audit_log {arguments} gave {count} events, not {expected:?}"
        );
    }
    Ok(times)
}

/// The server writes the log itself, so the chain and the rotated files are real.
fn project_with_events(setup: &Setup, events: usize) -> Result<Project> {
    let project = Project::with_skills(1)?;
    let mut server = setup.serve(&project)?;
    for _ in 0..events / CALLS_PER_BATCH {
        add_events(&mut server, CALLS_PER_BATCH)?;
    }
    let (_, result) = server.call("get_audit_log", &json!({"limit": 1}))?;
    let newest = &result["structuredContent"]["events"][0]["seq"];
    ensure!(
        newest.as_u64() >= Some(events.try_into()?),
        "{events} calls left a log that ends at event {newest}"
    );
    Ok(project)
}

fn add_events(server: &mut Server, count: usize) -> Result<()> {
    let requests = server.prepare("list_pitfalls", &json!({}), count);
    server.pipeline(&requests)?;
    Ok(())
}

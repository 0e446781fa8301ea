//! Calls that several scenarios make, with the checks that their replies are right.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::session::Session;

/// How long other work may keep the server from answering.
pub const ANSWER_LIMIT: Duration = Duration::from_millis(100);
/// The server promises that lists show an edit within 1 s.
const LIST_DELAY_LIMIT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// How long it took for a list to show an edit.
pub struct ListDelay {
    /// Until the first reply that showed it.
    pub total: Duration,
    /// The slowest of the calls in that time.
    pub slowest_call: Duration,
}

/// Waits until `list_skills` counts `expected` skills.
pub fn wait_for_skill_count(session: &mut Session, expected: usize) -> Result<()> {
    list_until(session, &json!({"limit": 1}), |list| list["total"] == expected)?;
    Ok(())
}

/// Calls `list_skills` until `is_current` accepts the list. It is an error if a call that was sent
/// well after the promised delay still gets an old list.
pub fn list_until(
    session: &mut Session,
    arguments: &Value,
    is_current: impl Fn(&Value) -> bool,
) -> Result<ListDelay> {
    let clock = Instant::now();
    let mut slowest_call = Duration::ZERO;
    loop {
        let may_be_old = clock.elapsed() < LIST_DELAY_LIMIT;
        let (time, list) = session.call_tool("list_skills", arguments)?;
        slowest_call = slowest_call.max(time);
        if is_current(&list) {
            return Ok(ListDelay { total: clock.elapsed(), slowest_call });
        }
        ensure!(may_be_old, "list_skills {arguments} doesn't match the files: {list}");
        sleep(RETRY_PAUSE);
    }
}

/// The arguments of a search for one skill, which must then be the first result.
pub fn search_for(query: &str) -> Value {
    json!({"query": query, "limit": 10})
}

pub fn check_first_result(list: &Value, slug: &str) -> Result<()> {
    let first = &list["skills"][0]["slug"];
    ensure!(first == slug, "a search found {first} first, not {slug}");
    Ok(())
}

/// The arguments of `spawn_agent`. Spawns with different numbers are never joined as retries.
pub fn spawn_arguments(runner: &str, number: usize) -> Value {
    json!({"description": "A benchmark", "prompt": format!("Task {number}"), "runner": runner})
}

//! The time of a search after one skill has changed, against the first search after launch.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::checks::{check_first_result, list_until, search_for};
use crate::measure::median_time;
use crate::project::{self, Project, SAMPLE};
use crate::report::{Row, Target};
use crate::session::Session;
use crate::setup::Setup;

/// One for each edit. No generated text has them.
const NEW_WORDS: [&str; 5] = ["walrus", "trombone", "glacier", "saffron", "zeppelin"];

pub fn run(setup: &Setup, project: &Project) -> Result<Vec<Row>> {
    let clock = Instant::now();
    let mut session = Session::with_handshake(setup.command(project))?;
    let (_, list) = session.call_tool("list_skills", &search_for(SAMPLE))?;
    let first_search = clock.elapsed();
    check_first_result(&list, SAMPLE)?;

    let slug = project::slug(project.skills / 2);
    let mut times = Vec::new();
    for word in NEW_WORDS {
        project.write_skill(project::SKILLS_FOLDER, &slug, word)?;
        let delay =
            list_until(&mut session, &search_for(word), |list| list["skills"][0]["slug"] == slug)?;
        times.push(delay.slowest_call);
    }
    let (_, list) = session.call_tool("list_skills", &search_for(NEW_WORDS[0]))?;
    ensure!(list["total"] == 0, "a search still finds a word that was removed: {list}");

    Ok(vec![Row::new(
        "A search after one of 10,000 skills changed",
        median_time(times),
        ("first search", first_search.into()),
        Target::Under(0.1),
    )])
}

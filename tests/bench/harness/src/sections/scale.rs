//! How costs grow with the catalog.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::machine;
use crate::measure::{self, median, median_time};
use crate::project::{Project, SAMPLE};
use crate::report::{self, Figure, Row, Target};
use crate::server::Server;
use crate::setup::Setup;
use crate::text_generator::TextGenerator;

const ROUNDS: usize = 5;
const LATER_SEARCHES: usize = 30;
const MEMORY_LIMIT_MIB: f64 = 64.0;

/// The measurements of one new process that lists the catalog and then searches it.
struct ProcessRun {
    first_list: Duration,
    first_search: Duration,
    later_searches: Vec<Duration>,
    listed_peak_mib: f64,
    searched_peak_mib: f64,
}

pub fn run(setup: &Setup) -> Result<()> {
    report::heading("Scale");
    let (small, medium, large) =
        (Project::with_skills(100)?, Project::with_skills(1_000)?, Project::with_skills(10_000)?);
    let mut rows = vec![measure::start_against_rmcp(
        setup,
        &large,
        "Start to handshake reply, 10,000 skills",
    )?];
    rows.extend(get_skill(setup, &large, &small)?);
    rows.extend(list_and_search(setup, &large, &medium)?);
    report::targets(rows);
    Ok(())
}

fn get_skill(setup: &Setup, large: &Project, small: &Project) -> Result<[Row; 2]> {
    let first = measure::in_rounds(&mut [large, small], ROUNDS, |project| {
        let (time, _) = setup.serve(project)?.call("get_skill", &json!({"slug": SAMPLE}))?;
        Ok(vec![time])
    })?;
    let first: Vec<_> = first.into_iter().map(median_time).collect();
    let later = measure::round_trip(&mut [
        (&mut setup.serve(large)?, &setup.with_payload_of(large)?.payload),
        (&mut setup.serve(small)?, &setup.with_payload_of(small)?.payload),
    ])?;
    Ok([
        Row::new(
            "`get_skill`, 10,000 skills",
            later[0],
            ("100 skills", later[1]),
            Target::Under(2.0),
        ),
        Row::new(
            "First `get_skill`, 10,000 skills",
            first[0],
            ("100 skills", first[1]),
            Target::None,
        ),
    ])
}

fn list_and_search(setup: &Setup, large: &Project, medium: &Project) -> Result<[Row; 6]> {
    let runs = measure::in_rounds(&mut [large, medium], ROUNDS, |project| {
        Ok(vec![measure_process(setup, project)?])
    })?;
    let growth = |label: &str, figure: fn(&[ProcessRun]) -> Figure| {
        let label = format!("{label}, 10,000 skills");
        Row::new(&label, figure(&runs[0]), ("1,000 skills", figure(&runs[1])), Target::AtMost(10.0))
    };
    let listed_peak =
        |runs: &[ProcessRun]| Figure::mebibytes(median(runs.iter().map(|run| run.listed_peak_mib)));
    let searched_peak = |runs: &[ProcessRun]| {
        Figure::mebibytes(median(runs.iter().map(|run| run.searched_peak_mib)))
    };
    let limit = ("limit", Figure::mebibytes(MEMORY_LIMIT_MIB));
    Ok([
        growth("First list", |runs| median_time(runs.iter().map(|run| run.first_list))),
        growth("First search", |runs| median_time(runs.iter().map(|run| run.first_search))),
        growth("Later searches", |runs| {
            median_time(runs.iter().flat_map(|run| &run.later_searches).copied())
        }),
        growth("Peak memory before search", listed_peak),
        Row::new(
            "Peak memory before search, 10,000 skills",
            listed_peak(&runs[0]),
            limit,
            Target::Under(1.0),
        ),
        growth("Peak memory after search", searched_peak),
    ])
}

fn measure_process(setup: &Setup, project: &Project) -> Result<ProcessRun> {
    let mut server = setup.serve(project)?;
    let (first_list, result) = server.call("list_skills", &json!({}))?;
    let total = &result["structuredContent"]["total"];
    ensure!(*total == project.skills, "list_skills found {total} of {} skills", project.skills);
    let listed_peak_mib = machine::memory(&server)?.peak_mib;

    let mut generator = TextGenerator::new(2);
    let first_search = search(&mut server, &generator.query())?;
    let later_searches = (0..LATER_SEARCHES)
        .map(|_| search(&mut server, &generator.query()))
        .collect::<Result<_>>()?;
    let searched_peak_mib = machine::memory(&server)?.peak_mib;
    Ok(ProcessRun { first_list, first_search, later_searches, listed_peak_mib, searched_peak_mib })
}

/// The limit keeps replies the same size in every catalog.
fn search(server: &mut Server, query: &str) -> Result<Duration> {
    let (time, result) = server.call("list_skills", &json!({"query": query, "limit": 10}))?;
    ensure!(
        result["structuredContent"]["skills"][0].is_object(),
        "a search for {query:?} found nothing"
    );
    Ok(time)
}

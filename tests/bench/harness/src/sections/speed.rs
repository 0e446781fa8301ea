//! skillgate, with every gate and the audit log on, against servers that have neither.

use anyhow::Result;

use crate::launcher::{Baseline, Identity, Launcher};
use crate::project::Project;
use crate::report::{self, Figure, Row, Target};
use crate::server::Server;
use crate::setup::Setup;
use crate::{machine, measure};

const SKILLS: usize = 100;

// Indexes in the list of servers.
const LAUNCH: usize = 0;
const TOKENS: usize = 1;
const RMCP: usize = 2;
const FLOOR: usize = 3;

/// A figure for each server.
struct Results {
    round_trip: Vec<Figure>,
    pipelined: Vec<Figure>,
    start: Vec<Figure>,
    /// Measured before the pipelined peak, which for an SDK is mostly queued replies.
    round_trip_peak: Vec<Figure>,
    pipelined_peak: Vec<Figure>,
}

pub fn run(setup: &Setup, more_baselines: &[Baseline]) -> Result<()> {
    report::heading("Speed");
    // A project each, or the two would contend for one audit log.
    let projects = [Project::with_skills(SKILLS)?, Project::with_skills(SKILLS)?];
    let mut launchers = vec![
        setup.skillgate(&projects[LAUNCH], Identity::Launch),
        setup.skillgate(&projects[TOKENS], Identity::Token),
        setup.baseline(Baseline::Rmcp),
        setup.baseline(Baseline::Floor),
    ];
    launchers.extend(more_baselines.iter().map(|&baseline| setup.baseline(baseline)));

    let results = measure_all(setup, &mut launchers)?;
    println!("\n`get_skill` with a result of {} bytes.", setup.payload.to_string().len());
    print_figures(&launchers, &results);
    print_targets(&results);
    Ok(())
}

fn measure_all(setup: &Setup, launchers: &mut [Launcher]) -> Result<Results> {
    let start = measure::start(launchers)?;
    let mut servers = launchers.iter().map(Server::start).collect::<Result<Vec<_>>>()?;
    let round_trip = measure::round_trip(&mut servers, &setup.payload)?;
    let round_trip_peak = peaks(&servers)?;
    let pipelined = measure::pipelined(&mut servers, &setup.payload)?;
    Ok(Results { round_trip, pipelined, start, round_trip_peak, pipelined_peak: peaks(&servers)? })
}

fn peaks(servers: &[Server]) -> Result<Vec<Figure>> {
    servers.iter().map(|server| Ok(Figure::mebibytes(machine::memory(server)?.peak_mib))).collect()
}

fn print_figures(launchers: &[Launcher], results: &Results) {
    let header = [
        "Server",
        "Round trip",
        "Pipelined",
        "Start",
        "Peak after round trips",
        "Peak after pipelining",
    ];
    let rows = launchers.iter().enumerate().map(|(index, launcher)| {
        [
            launcher.name.into(),
            results.round_trip[index].to_string(),
            results.pipelined[index].to_string(),
            results.start[index].to_string(),
            results.round_trip_peak[index].to_string(),
            results.pipelined_peak[index].to_string(),
        ]
    });
    report::table(header, rows);
}

fn print_targets(results: &Results) {
    let (rmcp, floor) = (("rmcp", RMCP), ("floor", FLOOR));
    let comparisons = [
        ("Round trip", &results.round_trip, rmcp, Target::AtMost(0.5)),
        ("Round trip (stretch goal)", &results.round_trip, floor, Target::AtMost(1.5)),
        ("Pipelined calls", &results.pipelined, rmcp, Target::AtLeast(3.0)),
        ("Start to handshake reply", &results.start, rmcp, Target::AtMost(1.0)),
        ("Peak memory after round trips", &results.round_trip_peak, rmcp, Target::AtMost(1.5)),
        ("Peak memory after pipelining", &results.pipelined_peak, rmcp, Target::AtMost(1.5)),
    ];
    report::targets(comparisons.into_iter().flat_map(|(label, figures, (name, other), target)| {
        [("launch identity", LAUNCH), ("tokens", TOKENS)].map(|(identity, index)| {
            Row::new(
                &format!("{label}, {identity}"),
                figures[index],
                (name, figures[other]),
                target,
            )
        })
    }));
}

//! skillgate, with every gate and the audit log on, against servers that have neither.

use std::path::Path;

use anyhow::Result;

use crate::launcher::{Baseline, Identity, Launcher};
use crate::report::{self, Figure, Row, Target};
use crate::server::Server;
use crate::setup::Setup;
use crate::team_project::{self, Source};
use crate::{machine, measure};

// Indexes in the list of servers.
const LAUNCH: usize = 0;
const TOKENS: usize = 1;
const RMCP: usize = 2;

/// A figure for each server.
struct Results {
    round_trip: Vec<Figure>,
    pipelined: Vec<Figure>,
    start: Vec<Figure>,
    /// Measured before the pipelined peak, which for an SDK is mostly queued replies.
    round_trip_peak: Vec<Figure>,
    pipelined_peak: Vec<Figure>,
}

pub fn run(setup: &Setup, more_baselines: &[Baseline], real_project: Option<&Path>) -> Result<()> {
    report::heading("Speed");
    let source = Source::new()?;
    let project = team_project::create(setup, &source, real_project)?;
    let setup = &setup.with_payload_of(&project)?;
    let mut launchers = vec![
        setup.skillgate(&project, Identity::Launch),
        setup.skillgate(&project, Identity::Token),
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
    let mut with_payloads: Vec<_> = servers.iter_mut().map(|it| (it, &setup.payload)).collect();
    let round_trip = measure::round_trip(&mut with_payloads)?;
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
    let comparisons = [
        ("Round trip", &results.round_trip, Target::AtMost(0.75)),
        ("Pipelined calls", &results.pipelined, Target::AtLeast(2.0)),
        ("Start to handshake reply", &results.start, measure::START_TARGET),
        ("Peak memory after round trips", &results.round_trip_peak, Target::AtMost(3.5)),
        ("Peak memory after pipelining", &results.pipelined_peak, Target::AtMost(3.5)),
    ];
    report::targets(comparisons.into_iter().flat_map(|(label, figures, target)| {
        [("launch identity", LAUNCH), ("tokens", TOKENS)].map(|(identity, index)| {
            let label = format!("{label}, {identity}");
            Row::new(&label, figures[index], ("rmcp", figures[RMCP]), target)
        })
    }));
}

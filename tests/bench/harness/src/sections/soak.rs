//! A million mixed requests to one process: memory must not grow, and each must get one reply.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::line_reader::LineReader;
use crate::project::Project;
use crate::report::{self, Figure, Row, Target};
use crate::request_mix::{Batch, Outcome, ReplySummary, RequestMix};
use crate::setup::Setup;
use crate::{machine, reply};

const SKILLS: usize = 100;
const REQUESTS_PER_BATCH: usize = 1_000;
const REQUESTS_PER_TENTH: usize = 100_000;
/// No growth, apart from a small allowance for the allocator.
const GROWTH_TARGET: Target = Target::AtMost(1.1);

/// Only what tells success from failure. Building each reply in full would take most of the run.
#[derive(Deserialize)]
struct Reply {
    id: Option<u64>,
    result: Option<ReplyResult>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ReplyResult {
    #[serde(default, rename = "isError")]
    is_error: bool,
}

pub fn run(setup: &Setup) -> Result<()> {
    report::heading("Soak");
    let project = Project::with_skills(SKILLS)?;
    let mut server = setup.serve(&project)?;
    let mut mix = RequestMix::new(SKILLS);
    let clock = Instant::now();
    let mut resident = Vec::new();
    for _ in 0..10 {
        for _ in 0..REQUESTS_PER_TENTH / REQUESTS_PER_BATCH {
            let batch = mix.batch(REQUESTS_PER_BATCH);
            server.stream(&batch.bytes, |output| check_replies(output, &batch))?;
        }
        resident.push(Figure::mebibytes(machine::memory(&server)?.resident_mib));
    }

    let seconds = clock.elapsed().as_secs();
    println!(
        "\nEach of 1,000,000 requests got exactly one reply, of the expected kind, in {seconds} s."
    );
    let rows = (1..)
        .zip(&resident)
        .map(|(tenth, memory)| [format!("{}%", 10 * tenth), memory.to_string()]);
    report::table(["Requests sent", "Resident memory"], rows);
    report::targets([Row::new(
        "Resident memory at the end",
        resident[9],
        ("first tenth", resident[0]),
        GROWTH_TARGET,
    )]);
    Ok(())
}

/// skillgate answers reads in order, so a lost or doubled reply shows as a mismatch.
fn check_replies(output: &mut LineReader, batch: &Batch) -> Result<()> {
    for (request, expected) in &batch.expected_replies {
        let range = output.read()?;
        let line = output.get(range);
        let summary =
            parse(line).with_context(|| format!("not a reply: {}", reply::excerpt(line)))?;
        ensure!(
            summary == *expected,
            "expected {expected:?} for {}, got {}",
            reply::excerpt(&batch.bytes[request.clone()]),
            reply::excerpt(line)
        );
    }
    Ok(())
}

fn parse(line: &[u8]) -> Result<ReplySummary> {
    let Reply { id, result, error } = serde_json::from_slice(line)?;
    let outcome = match (result, error) {
        (Some(ReplyResult { is_error: false }), None) => Outcome::Success,
        (Some(ReplyResult { is_error: true }), None) | (None, Some(_)) => Outcome::Failure,
        _ => bail!("it needs either a result or an error"),
    };
    Ok(ReplySummary { id, outcome })
}

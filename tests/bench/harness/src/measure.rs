//! Measurements that several sections take. Servers take turns in short rounds, so that other
//! load on the machine slows all of them alike. Each figure is a median.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::launcher::{Baseline, Identity, Launcher};
use crate::project::{Project, SAMPLE};
use crate::report::{Figure, Row, Target};
use crate::server::Server;
use crate::setup::Setup;

/// Against rmcp's time to its handshake reply.
pub const START_TARGET: Target = Target::AtMost(2.5);

const CALL_ROUNDS: usize = 15;
const CALLS_PER_ROUND: u16 = 400;
const START_ROUNDS: usize = 7;
/// Long enough for ten starts of a compiled server, or one of a Node.js or Python server.
const START_ROUND_TIME: Duration = Duration::from_millis(250);
/// Lets the processor go idle before each start. Without it, a server that exits quickly would
/// also seem to start faster.
const START_PAUSE: Duration = Duration::from_millis(20);

/// The median time of `get_skill` on each server, one call at a time. Each server comes with the
/// result that it must give.
pub fn round_trip(servers: &mut [(&mut Server, &Value)]) -> Result<Vec<Figure>> {
    let samples = in_rounds(servers, CALL_ROUNDS, |(server, payload)| {
        let requests =
            server.prepare("get_skill", &json!({"slug": SAMPLE}), CALLS_PER_ROUND.into());
        let (times, results) = server.round_trips(&requests)?;
        check_payload(&results, payload)?;
        Ok(times)
    })?;
    Ok(samples.into_iter().map(median_time).collect())
}

/// The median rate of `get_skill` on each server, with a round's calls all sent at once.
pub fn pipelined(servers: &mut [Server], payload: &Value) -> Result<Vec<Figure>> {
    let samples = in_rounds(servers, CALL_ROUNDS, |server| {
        let requests =
            server.prepare("get_skill", &json!({"slug": SAMPLE}), CALLS_PER_ROUND.into());
        let (time, results) = server.pipeline(&requests)?;
        check_payload(&results, payload)?;
        Ok(vec![f64::from(CALLS_PER_ROUND) / time.as_secs_f64()])
    })?;
    Ok(samples.into_iter().map(|rates| Figure::per_second(median(rates))).collect())
}

/// The median time from each server's start to its handshake reply.
pub fn start(launchers: &mut [Launcher]) -> Result<Vec<Figure>> {
    let samples = in_rounds(launchers, START_ROUNDS, |launcher| {
        let clock = Instant::now();
        let mut times = Vec::new();
        while clock.elapsed() < START_ROUND_TIME {
            std::thread::sleep(START_PAUSE);
            times.push(Server::start(launcher)?.start_time);
        }
        Ok(times)
    })?;
    Ok(samples.into_iter().map(median_time).collect())
}

pub fn start_against_rmcp(setup: &Setup, project: &Project, label: &str) -> Result<Row> {
    let times =
        start(&mut [setup.skillgate(project, Identity::Launch), setup.baseline(Baseline::Rmcp)])?;
    Ok(Row::new(label, times[0], ("rmcp", times[1]), START_TARGET))
}

/// Samples each subject once in each of `rounds` rounds, and returns the samples by subject. An
/// extra first round fills caches and lets JIT compilers run, and is not counted.
pub fn in_rounds<Subject, Sample>(
    subjects: &mut [Subject],
    rounds: usize,
    mut take_samples: impl FnMut(&mut Subject) -> Result<Vec<Sample>>,
) -> Result<Vec<Vec<Sample>>> {
    for subject in &mut *subjects {
        take_samples(subject)?;
    }
    let mut samples: Vec<_> = subjects.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<_> = (0..subjects.len()).collect();
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..rounds {
        // In a fixed order, any effect of one subject on the next would always hit the same one.
        random.shuffle(&mut order);
        for &index in &order {
            samples[index].extend(take_samples(&mut subjects[index])?);
        }
    }
    Ok(samples)
}

pub fn median_time(times: impl IntoIterator<Item = Duration>) -> Figure {
    Figure::seconds(median(times.into_iter().map(|time| time.as_secs_f64())))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn check_payload(results: &[Value], payload: &Value) -> Result<()> {
    for key in ["content", "structuredContent"] {
        ensure!(
            results.iter().all(|result| result[key] == payload[key]),
            "a reply's {key} isn't the payload's"
        );
    }
    Ok(())
}

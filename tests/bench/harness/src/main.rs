//! Measures skillgate beside servers that have no gates, and prints the results as Markdown.
//!
//! A missed target is reported in its row. Only a wrong or absent reply fails the run.

mod bridge;
mod launcher;
mod line_reader;
mod machine;
mod measure;
mod process;
mod project;
mod prose_generator;
mod reply;
mod report;
mod request;
mod request_mix;
mod sections;
mod server;
mod session;
mod setup;
mod team_project;
mod text_generator;
mod watchdog;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::launcher::Baseline;
use crate::setup::Setup;

/// Measure skillgate beside servers that have no gates. Projects and logs go under TMPDIR.
#[derive(Parser)]
#[command(bin_name = "tests/bench/run")]
struct BenchOptions {
    /// What to measure
    #[arg(default_values = ["speed", "scale", "first-search", "responsiveness", "audit", "soak"])]
    sections: Vec<Section>,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "PATH")]
    skillgate: PathBuf,
    /// A binary with the feature `bridge`; without one, the bridge isn't measured
    #[arg(long, value_name = "PATH")]
    skillgate_with_bridge: Option<PathBuf>,
    /// Measure speed on a copy of this project instead of a generated one
    #[arg(long, value_name = "FOLDER")]
    project: Option<PathBuf>,
    /// Leave out the TypeScript and Python servers
    #[arg(long)]
    rust_only: bool,
    /// Measure the first search on copies of the skills in this folder instead of generated ones
    #[arg(long, value_name = "FOLDER")]
    real_skills: Option<PathBuf>,
    /// Where `run` put the baselines
    #[arg(long, hide = true)]
    build_dir: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// Round trip, throughput, start and memory, against the SDKs and the floor
    Speed,
    /// Catalogs of up to 10,000 skills
    Scale,
    /// From launch to the first search against `grep -r`, and the memory of many clients' searches
    FirstSearch,
    /// Delays and CPU time during long work and while files change
    Responsiveness,
    /// An audit log of 1,000,000 events
    Audit,
    /// 1,000,000 mixed requests
    Soak,
}

fn main() -> Result<()> {
    let options = BenchOptions::parse();
    let baselines: &[Baseline] =
        if options.rust_only { &[] } else { &[Baseline::TypeScript, Baseline::Python] };
    let skillgate = find_binary(&options.skillgate)?;
    let skillgate_with_bridge = match &options.skillgate_with_bridge {
        Some(path) => find_binary(path)?,
        None => skillgate.clone(),
    };

    watchdog::start();
    let setup = Setup::new(skillgate, skillgate_with_bridge, options.build_dir)?;
    println!("{}", machine::describe()?);
    for section in options.sections {
        match section {
            Section::Speed => sections::speed::run(&setup, baselines, options.project.as_deref())?,
            Section::Scale => sections::scale::run(&setup)?,
            Section::FirstSearch => {
                sections::first_search::run(&setup, options.real_skills.as_deref())?;
            }
            Section::Responsiveness => sections::responsiveness::run(&setup)?,
            Section::Audit => sections::audit::run(&setup)?,
            Section::Soak => sections::soak::run(&setup)?,
        }
    }
    Ok(())
}

fn find_binary(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}

//! From launch to the reply to the first search, beside `grep`, and the memory that the searches
//! of many clients need.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::launcher::{Identity, Launcher};
use crate::machine;
use crate::measure::{self, median, median_time};
use crate::project::{self, Project, SKILLS_FOLDER};
use crate::prose_generator::ProseGenerator;
use crate::report::{self, Figure, Row, Target};
use crate::request::Request;
use crate::server::Server;
use crate::setup::Setup;

const FEW_SKILLS: usize = 1_000;
const MANY_SKILLS: usize = 10_000;
const RULE_SETS: usize = 41;
const MEMORY_LIMIT_MIB: f64 = 64.0;
const ROUNDS: usize = 5;
/// It has words of both real and generated skills.
const QUERY: &str = "a python error in the corba tests";

/// One run of a program. `grep` has no figure for memory.
struct Run {
    time: Duration,
    peak_mib: f64,
}

pub fn run(setup: &Setup, real_skills: Option<&Path>) -> Result<()> {
    report::heading("First search");
    let mut generator = ProseGenerator::new(1);
    let mut skills: Vec<Vec<u8>> = Vec::new();
    match real_skills {
        Some(folder) => read_skills(folder, &mut skills)?,
        None => {
            skills.extend((1..MANY_SKILLS).map(|it| generator.skill(&project::slug(it)).into()));
        }
    }
    ensure!(!skills.is_empty(), "the folder of real skills has no SKILL.md");

    println!("\nThe projects are made from {} distinct skills.", skills.len());

    let (small, large) = (project_of(&skills, FEW_SKILLS)?, project_of(&skills, MANY_SKILLS)?);
    let mut rows = Vec::new();
    rows.extend(against_grep(setup, &small, "1,000 skills")?);
    rows.extend(against_grep(setup, &large, "10,000 skills")?);
    rows.push(rule_sets(setup, &small)?);
    report::targets(rows);
    Ok(())
}

/// A project with the sample skill, and as many copies of `skills` as make `count`.
fn project_of(skills: &[Vec<u8>], count: usize) -> Result<Project> {
    let project = Project::with_skills(1)?;
    for (number, text) in (1..count).zip(skills.iter().cycle()) {
        project.write(project::skill_path(SKILLS_FOLDER, &project::slug(number)), text)?;
    }
    std::thread::sleep(project::CACHE_DELAY);
    Ok(project)
}

fn against_grep(setup: &Setup, project: &Project, size: &str) -> Result<[Row; 2]> {
    // `None` stands for `grep`.
    let mut programs = [Some(setup.skillgate(project, Identity::Launch)), None];
    let runs = measure::in_rounds(&mut programs, ROUNDS, |program| {
        Ok(vec![program.as_ref().map_or_else(|| grep(project), launch_and_search)?])
    })?;
    let time = |program: usize| median_time(runs[program].iter().map(|run| run.time));
    let peak = Figure::mebibytes(median(runs[0].iter().map(|run| run.peak_mib)));
    let label = format!("Launch to first search, {size}");
    Ok([
        Row::new(&label, time(0), ("`grep -r`", time(1)), Target::AtMost(2.5)),
        Row::under(&format!("Peak memory, {size}"), peak, Figure::mebibytes(MEMORY_LIMIT_MIB)),
    ])
}

/// The memory of one server after a search by each of many clients, no two with the same rules.
fn rule_sets(setup: &Setup, project: &Project) -> Result<Row> {
    let clients = project.add_clients_with_own_rules(RULE_SETS)?;
    let mut server = Server::start(&setup.skillgate(project, Identity::Token))?;
    let (arguments, mut peaks) = (json!({"query": QUERY, "limit": 10}), Vec::new());
    for (id, client) in (1..).zip(&clients) {
        let search = Request::signed_tool_call(id, "list_skills", &arguments, client);
        check_found(&server.round_trips(&[search])?.1[0])?;
        peaks.push(Figure::mebibytes(machine::memory(&server)?.peak_mib));
    }
    let label = format!("Peak memory with {RULE_SETS} sets of `skills` rules, 1,000 skills");
    Ok(Row::new(&label, peaks[RULE_SETS - 1], ("one set", peaks[0]), Target::Under(3.0)))
}

fn check_found(result: &Value) -> Result<()> {
    let found = result["structuredContent"]["total"].as_u64().unwrap_or(0);
    ensure!(found > 0, "a search for {QUERY:?} found nothing");
    Ok(())
}

fn launch_and_search(launcher: &Launcher) -> Result<Run> {
    let mut server = Server::start(launcher)?;
    let (time, result) = server.call("list_skills", &json!({"query": QUERY, "limit": 10}))?;
    check_found(&result)?;
    Ok(Run { time: server.start_time + time, peak_mib: machine::memory(&server)?.peak_mib })
}

/// Looks for a word that no file has, so that it reads each to its end.
fn grep(project: &Project) -> Result<Run> {
    let mut command = Command::new("grep");
    command.args(["-r", "xylophonists"]).arg(project.root().join(SKILLS_FOLDER));
    command.env("LC_ALL", "C").stdout(Stdio::null());
    let clock = Instant::now();
    let status = command.status().context("cannot start grep")?;
    let time = clock.elapsed();
    ensure!(status.code() == Some(1), "grep should find nothing, but ended with {status}");
    Ok(Run { time, peak_mib: f64::NAN })
}

/// Adds each `SKILL.md` below `folder`, in order of path.
fn read_skills(folder: &Path, skills: &mut Vec<Vec<u8>>) -> Result<()> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths: Vec<PathBuf> = entries.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    paths.sort();
    for path in paths.iter().filter(|path| !path.is_symlink()) {
        if path.is_dir() {
            read_skills(path, skills)?;
        } else if path.ends_with("SKILL.md") {
            skills.push(fs::read(path)?);
        }
    }
    Ok(())
}

//! From launch to the reply to the first search, beside `grep` and an earlier skillgate.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::launcher::{Identity, Launcher};
use crate::machine;
use crate::measure::{self, median, median_time};
use crate::project::{self, Project, SKILLS_FOLDER};
use crate::prose_generator::ProseGenerator;
use crate::report::{self, Figure, Row, Target};
use crate::server::Server;
use crate::setup::Setup;

const SKILLS: usize = 10_000;
const ROUNDS: usize = 5;
/// It has words of both real and generated skills.
const QUERY: &str = "a python error in the corba tests";

/// One run of a program. `grep` has no figure for memory.
struct Run {
    time: Duration,
    peak_mib: f64,
}

pub fn run(setup: &Setup, earlier: Option<&Path>, real_skills: Option<&Path>) -> Result<()> {
    report::heading("First search");
    let mut generator = ProseGenerator::new(1);
    let mut skills: Vec<Vec<u8>> = Vec::new();
    match real_skills {
        Some(folder) => read_skills(folder, &mut skills)?,
        None => skills.extend((1..SKILLS).map(|it| generator.skill(&project::slug(it)).into())),
    }
    ensure!(!skills.is_empty(), "the folder of real skills has no SKILL.md");

    let project = Project::with_skills(1)?;
    let mut bytes = 0;
    for (number, text) in (1..SKILLS).zip(skills.iter().cycle()) {
        project.write(project::skill_path(SKILLS_FOLDER, &project::slug(number)), text)?;
        bytes += text.len();
    }
    println!("\n{SKILLS} skills, {} of them distinct, {} MB", skills.len() + 1, bytes / 1_000_000);
    report::targets(compare(setup, &project, earlier)?);
    Ok(())
}

fn compare(setup: &Setup, project: &Project, earlier: Option<&Path>) -> Result<Vec<Row>> {
    const TIME: &str = "Launch to first search";
    // `None` stands for `grep`.
    let mut programs = vec![None, Some(setup.skillgate(project, Identity::Launch))];
    programs.extend(earlier.map(|it| Some(Launcher::skillgate(it, project, Identity::Launch))));
    let runs = measure::in_rounds(&mut programs, ROUNDS, |program| {
        Ok(vec![program.as_ref().map_or_else(|| grep(project), launch_and_search)?])
    })?;
    let time = |program: usize| median_time(runs[program].iter().map(|run| run.time));
    let peak =
        |program: usize| Figure::mebibytes(median(runs[program].iter().map(|it| it.peak_mib)));

    let mut rows = vec![Row::new(TIME, time(1), ("`grep -r`", time(0)), Target::None)];
    if earlier.is_some() {
        rows.push(Row::new(TIME, time(1), ("earlier", time(2)), Target::AtMost(0.4)));
        rows.push(Row::new("Peak memory", peak(1), ("earlier", peak(2)), Target::AtMost(1.0)));
    } else {
        println!("\nPeak memory: {}", peak(1));
    }
    Ok(rows)
}

fn launch_and_search(launcher: &Launcher) -> Result<Run> {
    let mut server = Server::start(launcher)?;
    let (time, result) = server.call("list_skills", &json!({"query": QUERY, "limit": 10}))?;
    let found = result["structuredContent"]["total"].as_u64().unwrap_or(0);
    ensure!(found > 0, "a search for {QUERY:?} found nothing");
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

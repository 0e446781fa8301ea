//! Records which functions a server runs, and writes the linker script that puts them side by side.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write as _;
use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::launcher::Identity;
use crate::project::{self, Project};
use crate::server::Server;
use crate::setup::Setup;
use crate::team_project::{self, Source};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../.ci/release/function-order.ld");
const HEADER: &str = "\
/* Written by `tests/bench/run function-order`. It puts the functions that a server usually runs side
 * by side, so that fewer pages of the binary are loaded. A name that no longer exists does no harm.
 */";

pub fn run(setup: &Setup) -> Result<()> {
    let source = Source::new()?;
    let project = team_project::create(setup, &source, None)?;
    let read = ("get_skill", json!({"slug": project::SAMPLE}));
    let lists = [
        ("list_skills", json!({})),
        ("list_skills", json!({"query": "a python error in the tests"})),
        ("list_agents", json!({})),
        ("list_pitfalls", json!({})),
    ];
    let sessions = [
        ("Starting", Identity::Launch, &[][..]),
        ("Reading a skill", Identity::Launch, &[read.clone(), read.clone()]),
        ("Checking a token", Identity::Token, &[read]),
        ("Listing and searching", Identity::Launch, &lists),
    ];

    let mut script = format!("{HEADER}\nSECTIONS {{\n.text.serving : {{\n");
    let mut written = HashSet::new();
    for (title, identity, calls) in sessions {
        writeln!(script, "/* {title} */")?;
        for pattern in record(setup, &project, identity, calls)? {
            if written.insert(pattern.clone()) {
                writeln!(script, "*(.text*.{pattern})")?;
            }
        }
    }
    ensure!(!written.is_empty(), "no function has a name; build the binary without stripping it");
    fs::write(SCRIPT, script + "}\n} INSERT BEFORE .text;\n")?;
    println!("\nWrote {} functions to .ci/release/function-order.ld", written.len());
    Ok(())
}

/// A pattern for each Rust function that runs in one session with these calls.
fn record(
    setup: &Setup,
    project: &Project,
    identity: Identity,
    calls: &[(&str, Value)],
) -> Result<BTreeSet<String>> {
    let profile = NamedTempFile::new()?;
    let output = format!("--callgrind-out-file={}", profile.path().display());
    let callgrind = ["--tool=callgrind", "--demangle=no", "--compress-strings=no", &output];
    // `prctl` would tell the server where the kernel's clock code is, which Valgrind has removed.
    let without_prctl = ["-o/dev/null", "--trace=prctl", "--inject=prctl:error=EINVAL"];
    let launcher = setup
        .skillgate(project, identity)
        .under("valgrind", &callgrind)
        .under("strace", &without_prctl);

    let mut server = Server::start(&launcher)?;
    for (tool, arguments) in calls {
        server.call(tool, arguments)?;
    }
    // Valgrind writes the profile when the server ends.
    drop(server);
    let profile = fs::read_to_string(profile.path())?;
    Ok(profile.lines().filter_map(|line| pattern(line.strip_prefix("fn=")?)).collect())
}

/// A Rust symbol with `*` in place of the parts that differ between builds. Others give `None`.
fn pattern(symbol: &str) -> Option<String> {
    // Valgrind adds `'2` to a recursive call, and the compiler `.12` to a name that is taken.
    let symbol = symbol.split('\'').next()?;
    if symbol.starts_with("_ZN") {
        let (name, _hash) = symbol.rsplit_once("17h")?;
        return Some(format!("{name}17h*"));
    }
    // The standard library has another form, with `Cs<hash>_` before the name of each crate.
    let mut parts = symbol.strip_prefix("_R")?.split('.').next()?.split("Cs");
    let mut pattern = format!("_R{}", parts.next()?);
    for part in parts {
        pattern.push_str("Cs*");
        pattern.push_str(part.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric()));
    }
    Some(pattern + "*")
}

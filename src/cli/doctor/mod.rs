//! `skillgate doctor`. It only reads: no hook or runner is started, and no file is changed.

mod catalog;
mod clients;
mod findings;
mod hooks;
pub mod ides;
mod skill_format;
pub mod spawning;

use std::path::Path;
use std::rc::Rc;

use clap::Args;

use self::findings::Findings;
use super::audit::progress::with_progress;
use super::context::Context;
use super::error::{Error, Outcome};
use super::unserved::{Cause, Served};
use crate::audit::verify::verify;
use crate::catalog::{Catalog, repository};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::settings::edit::{flat, gitignore};
use crate::settings::{Project, Settings, file, linked};

pub const EXAMPLES: &str = "\
Examples:
  skillgate doctor
  skillgate doctor --strict --json    In CI, where a warning should fail the build";

#[derive(Args)]
pub struct DoctorArgs {
    /// Exit 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &DoctorArgs, context: &Context) -> Outcome {
    let (project, now) = (Rc::new(context.project()?), Moment::now());
    let root = project.require_root()?;
    let settings = Rc::new(Settings::load(&project, now));
    let catalog = Catalog::new(Rc::clone(&project), Rc::clone(&settings), Moment::now);
    let served = Served::read(&catalog, &project, &settings);
    let mut findings = Findings::default();
    findings.add_errors(settings.errors.clone());
    findings.add_warnings([&settings.warnings, context.dropped(&settings)].concat());
    // A broken file is left out of the merged view, so what it sets would seem to be missing.
    if settings.errors.is_empty() {
        clients::check(&project, &settings, now, &mut findings);
        ides::check(root, &settings, context, &mut findings);
        hooks::check(root, &context.environment, &mut findings);
        spawning::check(&project, &settings, &context.environment, &mut findings);
        check_all_is_served(root, &served, &mut findings);
    }
    findings.add_warnings(flat::check_absent(&project).err());
    findings.add_warnings(check_gitignore(root));
    findings.add_warnings(linked::siblings(&project, &settings).1);
    check_audit_log(&project, &mut findings);
    findings.add_warnings(catalog::check(&catalog, &project, &settings));

    let report = findings.report(&project);
    let printed =
        if arguments.json { context.console.json(&report) } else { report.print(&context.console) };
    // Findings decide the exit code before a closed pipe does, which would count as success.
    if report.errors > 0 || (arguments.strict && report.warnings > 0) {
        return Err(Error::Reported);
    }
    Ok(printed?)
}

/// Names each skill, agent and command of the repository that the server doesn't serve.
fn check_all_is_served(root: &Path, served: &Served, findings: &mut Findings) {
    let repository = repository::walk(root);
    for group in served.missing(&repository.files) {
        match group.cause {
            Cause::NotNamed => findings.add_warnings([group.with_names()]),
            // The catalog's own warning names the file and its fault.
            Cause::Unusable => {}
            _ => findings.add_notes([group.with_names()]),
        }
    }
    findings.add_notes(repository.problems);
    findings.add_notes(served.skills.notes().to_vec());
}

/// Warns of personal files that Git would commit, and of a team file that it would ignore.
fn check_gitignore(root: &Path) -> Vec<Diagnostic> {
    let path = root.join(gitignore::FILE);
    let text = match file::read(&path) {
        Ok(text) => text.unwrap_or_default(),
        Err(diagnostic) => return vec![diagnostic],
    };
    let mut warnings = Vec::new();
    for (rule, file) in gitignore::missing_rules(&text) {
        if root.join(file).exists() {
            let verb = if rule.starts_with('!') { "ignores" } else { "doesn't ignore" };
            let fix = format!("add the line `{rule}`");
            warnings.push(Diagnostic::new(&path, format!("{verb} {file}"), fix));
        }
    }
    warnings
}

fn check_audit_log(project: &Project, findings: &mut Findings) {
    let folder = project.log_dir();
    match with_progress(folder, |progress| verify(folder, None, progress)) {
        Ok(summary) => findings.add_warnings(summary.torn),
        Err(diagnostic) => findings.add_errors([diagnostic]),
    }
}

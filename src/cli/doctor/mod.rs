//! `skillgate doctor`. It only reads: no hook or runner is started, and no file is changed.

mod catalog;
mod clients;
mod content;
mod findings;
mod github;
pub mod hooks;
pub mod ides;
mod report;
mod sarif;
mod skill_format;
mod sources;
pub mod spawning;
mod state_folder;

use std::path::Path;
use std::rc::Rc;

use clap::{Args, ValueEnum};

use self::findings::{Collector, Findings};
use self::report::Report;
pub use self::report::{print_accepted, print_finding};
use super::audit::with_progress;
use super::context::Context;
use super::error::{Error, Outcome};
use super::unserved::{Cause, Served};
use crate::audit::verify::verify;
use crate::catalog::Catalog;
use crate::catalog::repository::{self, Repository};
use crate::error::Diagnostic;
use crate::git::Checkout;
use crate::hosts::HostSwitches;
use crate::platform::clock::Moment;
use crate::project::Project;
use crate::review::{Acceptances, Rule};
use crate::settings::edit::{flat, gitignore};
use crate::settings::{Settings, file, linked};

pub const EXAMPLES: &str = "\
Examples:
  skillgate doctor
  skillgate doctor --strict --json    In CI, where a warning should fail the build
  skillgate doctor --format github    In GitHub Actions, to annotate a pull request";

#[derive(Args)]
pub struct DoctorArgs {
    /// Exit 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Print text, JSON, annotations for GitHub Actions, or SARIF 2.1.0
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
    Sarif,
}

pub fn run(arguments: &DoctorArgs, context: &Context) -> Outcome {
    let project = Rc::new(context.project()?);
    let root = project.require_root()?;
    let settings = Rc::new(Settings::load(&project, Moment::now()));
    let acceptances = Acceptances::of(&settings);
    let mut collector = run_checks(&project, root, &settings, context);
    collector.under(Rule::SettingsIgnored).add_warnings(acceptances.ignored.clone());
    let mut findings = collector.finish(&project);
    // Broken settings keep some checks from running, so what those accept would seem unused.
    if settings.errors.is_empty() {
        findings.extend(acceptances.unused(&findings));
    }

    let (report, console) = (Report::new(findings, &acceptances), &context.console);
    let printed = match if arguments.json { Format::Json } else { arguments.format } {
        Format::Text => report.print(console),
        Format::Json => console.json(&report),
        Format::Github => github::print(&report, folder_in_repository(root), console),
        Format::Sarif => console.json(&sarif::log(&report, folder_in_repository(root))),
    };
    // Findings decide the exit code before a closed pipe does, which would count as success.
    if report.errors > 0 || (arguments.strict && report.warnings > 0) {
        return Err(Error::Reported);
    }
    Ok(printed?)
}

fn run_checks(
    project: &Rc<Project>,
    root: &Path,
    settings: &Rc<Settings>,
    context: &Context,
) -> Collector {
    let catalog = Catalog::new(Rc::clone(project), Rc::clone(settings), Moment::now);
    let served = Served::read(&catalog, project, settings);
    let mut findings = Collector::default();
    findings.under(Rule::SettingsInvalid).add_errors(settings.errors.clone());
    let client_errors = settings.client_errors.values().flatten().cloned();
    findings.under(Rule::SettingsInvalid).add_errors(client_errors);
    let ignored = [&settings.warnings, context.dropped(settings)].concat();
    findings.under(Rule::SettingsIgnored).add_warnings(ignored);
    // A broken file is left out of the merged view, so what it sets would seem to be missing.
    if settings.errors.is_empty() {
        clients::check_access(settings, findings.under(Rule::ClientAccess));
        let repository = repository::walk(root);
        clients::check_skill_globs(
            settings,
            &served,
            &repository.files,
            findings.under(Rule::ClientSkills),
        );
        let switches = HostSwitches::new(Project::clone(project), context.environment.clone());
        clients::check_switches(&catalog, &switches, &served.skills, &mut findings);
        clients::check_keys(project, settings, Moment::now(), findings.under(Rule::ClientKey));
        ides::check(project, settings, context, findings.under(Rule::IdeEntry));
        hooks::check(root, &context.environment, findings.under(Rule::IdeHook));
        spawning::check(project, settings, &context.environment, &mut findings);
        sources::check(project, root, settings, findings.under(Rule::SourceLock));
        check_all_is_served(repository, &served, findings.under(Rule::NotServed));
    }
    findings.under(Rule::SettingsIgnored).add_warnings(flat::check_absent(project).err());
    findings.under(Rule::Gitignore).add_warnings(check_gitignore(root));
    findings.under(Rule::LinkedProject).add_warnings(linked::siblings(project, settings).1);
    findings.under(Rule::AuditLog).add_errors(state_folder::check(project).err());
    check_audit_log(project, findings.under(Rule::AuditLog));
    catalog::check(&catalog, project, settings, &mut findings);
    content::check(project, root, &served, &mut findings);
    findings
}

/// The project's root as a path from the top of its repository, where CI's paths start.
fn folder_in_repository(root: &Path) -> &Path {
    let folder = Checkout::containing(root).and_then(|it| root.strip_prefix(it.top).ok());
    folder.unwrap_or(Path::new(""))
}

/// Names each skill, agent and command of the repository that the server doesn't serve.
fn check_all_is_served(repository: Repository, served: &Served, findings: &mut Findings) {
    for group in served.missing(&repository.files) {
        match group.cause {
            Cause::NotNamed => findings.add_warnings([group.with_names()]),
            // The catalog's own warning names the file and its fault.
            Cause::Unusable => {}
            _ => findings.add_notes([group.with_names()]),
        }
    }
    findings.add_notes(repository.diagnostics);
    findings.add_notes(served.skills.notes().to_vec());
}

/// Warns of personal files that Git would commit, and of a team file that it would ignore.
fn check_gitignore(root: &Path) -> Vec<Diagnostic> {
    let path = root.join(gitignore::FILE);
    let text = match file::read_verbatim(&path) {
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

//! `skillgate doctor`.

use std::io;
use std::rc::Rc;

use clap::{Args, ValueEnum};

use super::audit::with_progress;
use super::console::{Colour, Console};
use super::context::Context;
use super::error::{Error, Outcome};
use crate::doctor::{self, report::line};
use crate::review::{Finding, Severity};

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
    let (project, console) = (Rc::new(context.project()?), &context.console);
    let report = with_progress(project.log_dir(), |progress| {
        doctor::examine(&project, &context.as_caller(), progress)
    })?;
    let print_each = |print: &dyn Fn(&Finding) -> io::Result<()>| {
        report.findings.iter().try_for_each(print)?;
        console.say(report.summary())
    };
    let printed = match if arguments.json { Format::Json } else { arguments.format } {
        Format::Text => print_each(&|finding| print_finding(console, finding)),
        Format::Json => console.json(&report),
        Format::Github => print_each(&|finding| console.say(report.annotation(finding))),
        Format::Sarif => console.json(&report.sarif()),
    };
    // Findings decide the exit code before a closed pipe does, which would count as success.
    if report.errors > 0 || (arguments.strict && report.warnings > 0) {
        return Err(Error::Reported);
    }
    Ok(printed?)
}

pub fn print_finding(console: &Console, finding: &Finding) -> io::Result<()> {
    let (colour, label) = match finding.severity {
        Severity::Note => (Colour::Cyan, "note"),
        Severity::Warning => (Colour::Yellow, "warning"),
        Severity::Error => (Colour::Red, "error"),
    };
    console.label(colour, label, line(finding))
}

pub fn print_accepted(console: &Console, finding: &Finding) -> io::Result<()> {
    console.label(Colour::Green, "accepted", line(finding))
}

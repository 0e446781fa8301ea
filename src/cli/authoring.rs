//! `skillgate new` and `skillgate test`, and what `source add` and `update` say of the tests.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};

use super::console::{Colour, Console};
use super::context::Context;
use super::doctor::print_annotations;
use super::error::{Error, Outcome};
use crate::authoring::impact::Impact;
use crate::authoring::report::{TestRun, join_lines, paragraph};
use crate::authoring::{self, scaffold};
use crate::platform::path::PathExt;
use crate::review::Severity;

pub const NEW_EXAMPLES: &str = "\
Examples:
  skillgate new release-notes
  skillgate new refunds --in skills/payments";

pub const TEST_EXAMPLES: &str = "\
Examples:
  skillgate test
  skillgate test release-notes               Only this skill's cases, against all skills
  skillgate test --strict --format github    In GitHub Actions, to annotate a pull request";

/// How many broken cases, and how many collisions, a change of the sources shows.
const MAX_SHOWN: usize = 10;

#[derive(Args)]
pub struct NewArgs {
    /// Lower-case letters, digits and hyphens
    name: String,
    /// The folder to make it in [default: the one with most of the project's skills]
    #[arg(long = "in", value_name = "DIR")]
    parent: Option<PathBuf>,
}

#[derive(Args)]
pub struct TestArgs {
    /// The id, slug or path of a skill to test, or a folder of them [default: all]
    #[arg(value_name = "SKILL")]
    names: Vec<String>,
    /// Exit 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Print text, JSON, XML for test reports, or annotations for GitHub Actions
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
    Github,
}

pub fn new(arguments: &NewArgs, context: &Context) -> Outcome {
    scaffold::check_name(&arguments.name).map_err(Error::usage)?;
    let (project, console) = (context.project()?, &context.console);
    let settings = Arc::new(context.settings(&project)?);
    let parent =
        arguments.parent.as_ref().map(|it| context.environment.working_directory().join(it));
    let created = scaffold::create(&project, &settings, &arguments.name, parent)?;
    for file in [&created.entry_file, &created.test_file] {
        console.label(Colour::Green, "wrote", file.text())?;
    }
    let next = |step: &str| console.label(Colour::Cyan, "next", step);
    next("in SKILL.md, write the steps, and a `description` in the words that people type")?;
    next("in eval_queries.json, write prompts that should bring the skill, and near misses")?;
    Ok(next(&format!("run `skillgate test {}`", created.id))?)
}

pub fn test(arguments: &TestArgs, context: &Context) -> Outcome {
    let (project, console) = (context.project()?, &context.console);
    let settings = Arc::new(context.settings(&project)?);
    let here = context.environment.working_directory();
    let mut run =
        authoring::test(&project, &settings, &arguments.names, here).map_err(Error::usage)?;
    let printed = match if arguments.json { Format::Json } else { arguments.format } {
        Format::Text => print_text(console, &run),
        Format::Json => console.json(&run.json()),
        Format::Junit => console.say(run.junit(arguments.strict)),
        Format::Github => {
            run.report.findings.iter_mut().for_each(join_lines);
            print_annotations(console, &run.report, &run.summary())
        }
    };
    // Findings decide the exit code before a closed pipe does, which would count as success.
    if run.has_failed(arguments.strict) {
        return Err(Error::Reported);
    }
    Ok(printed?)
}

fn print_text(console: &Console, run: &TestRun) -> io::Result<()> {
    for finding in &run.report.findings {
        let (colour, label) = match finding.severity {
            Severity::Note => (Colour::Cyan, "note"),
            Severity::Warning => (Colour::Yellow, "warning"),
            Severity::Error => (Colour::Red, "error"),
        };
        console.label(colour, label, paragraph(finding))?;
    }
    console.say(run.summary())
}

pub fn print_impact(console: &Console, impact: &Impact) -> io::Result<()> {
    for (label, findings) in [("collides", &impact.collisions), ("would break", &impact.broken)] {
        for finding in findings.iter().take(MAX_SHOWN) {
            console.label(Colour::Yellow, label, paragraph(finding))?;
        }
        if findings.len() > MAX_SHOWN {
            let more = findings.len() - MAX_SHOWN;
            console.say(format_args!(
                "  and {more} more, which `skillgate test` names once this is pinned"
            ))?;
        }
    }
    Ok(())
}

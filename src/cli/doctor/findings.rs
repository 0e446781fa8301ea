//! What the checks found, and how it is printed.

use std::io;

use serde::Serialize;

use crate::cli::console::{Colour, Console};
use crate::error::Diagnostic;
use crate::settings::Project;
use crate::util::text;

/// An error stops something from working. A warning is about what the server can still serve.
#[derive(Default)]
pub struct Findings {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct Report {
    pub errors: usize,
    pub warnings: usize,
    /// The warnings, then the errors, so that those are the last thing on the screen.
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    severity: Severity,
    #[serde(flatten)]
    problem: Diagnostic,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Warning,
    Error,
}

impl Findings {
    pub fn errors(&mut self, problems: impl IntoIterator<Item = Diagnostic>) {
        self.errors.extend(problems);
    }

    pub fn warnings(&mut self, problems: impl IntoIterator<Item = Diagnostic>) {
        self.warnings.extend(problems);
    }

    /// Each problem once, at the highest severity that any check gave it.
    pub fn report(self, project: &Project) -> Report {
        let mut seen = std::collections::HashSet::new();
        let mut unique = |problems: Vec<Diagnostic>, severity| -> Vec<Finding> {
            let new = problems.iter().filter(|problem| seen.insert(problem.to_string()));
            new.map(|problem| Finding { severity, problem: project.shorten(problem) }).collect()
        };
        let errors = unique(self.errors, Severity::Error);
        let warnings = unique(self.warnings, Severity::Warning);
        Report {
            errors: errors.len(),
            warnings: warnings.len(),
            findings: warnings.into_iter().chain(errors).collect(),
        }
    }
}

impl Report {
    pub fn print(&self, console: &Console) -> io::Result<()> {
        for Finding { severity, problem } in &self.findings {
            let (colour, label) = match severity {
                Severity::Warning => (Colour::Yellow, "warning"),
                Severity::Error => (Colour::Red, "error"),
            };
            console.label(colour, label, text::escape_controls(&problem.to_string()))?;
        }
        let (errors, warnings) =
            (text::count(self.errors, "error"), text::count(self.warnings, "warning"));
        console.say(format_args!("{errors}, {warnings}"))
    }
}

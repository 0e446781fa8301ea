//! What the checks found, and how it is printed.

use std::collections::HashSet;
use std::io;

use serde::Serialize;

use crate::cli::console::{Colour, Console};
use crate::error::Diagnostic;
use crate::settings::Project;
use crate::util::text;

/// What all checks found. An error stops something from working; with a warning, the server can
/// still serve; a note tells of something that is probably meant to be as it is.
#[derive(Default)]
pub struct Findings {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    notes: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct Report {
    pub errors: usize,
    pub warnings: usize,
    notes: usize,
    /// The notes, the warnings and then the errors, so that those are the last thing on the screen.
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    severity: Severity,
    #[serde(flatten)]
    diagnostic: Diagnostic,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Note,
    Warning,
    Error,
}

impl Findings {
    pub fn add_errors(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.errors.extend(diagnostics);
    }

    pub fn add_warnings(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.warnings.extend(diagnostics);
    }

    pub fn add_notes(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.notes.extend(diagnostics);
    }

    /// Each diagnostic once, at the highest severity that any check gave it.
    pub fn report(self, project: &Project) -> Report {
        let mut seen = HashSet::new();
        let errors = unseen_findings(&self.errors, Severity::Error, &mut seen, project);
        let warnings = unseen_findings(&self.warnings, Severity::Warning, &mut seen, project);
        let notes = unseen_findings(&self.notes, Severity::Note, &mut seen, project);
        Report {
            errors: errors.len(),
            warnings: warnings.len(),
            notes: notes.len(),
            findings: notes.into_iter().chain(warnings).chain(errors).collect(),
        }
    }
}

/// A finding for each of `diagnostics` that isn't in `seen` yet. They are added to `seen`.
fn unseen_findings(
    diagnostics: &[Diagnostic],
    severity: Severity,
    seen: &mut HashSet<String>,
    project: &Project,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for diagnostic in diagnostics {
        if seen.insert(diagnostic.to_string()) {
            findings.push(Finding { severity, diagnostic: project.with_relative_path(diagnostic) });
        }
    }
    findings
}

impl Report {
    pub fn print(&self, console: &Console) -> io::Result<()> {
        for Finding { severity, diagnostic } in &self.findings {
            let (colour, label) = match severity {
                Severity::Note => (Colour::Cyan, "note"),
                Severity::Warning => (Colour::Yellow, "warning"),
                Severity::Error => (Colour::Red, "error"),
            };
            console.label(colour, label, text::escape_controls(&diagnostic.to_string()))?;
        }
        let (errors, warnings) =
            (text::count(self.errors, "error"), text::count(self.warnings, "warning"));
        if self.notes == 0 {
            return console.say(format_args!("{errors}, {warnings}"));
        }
        console.say(format_args!("{errors}, {warnings}, {}", text::count(self.notes, "note")))
    }
}

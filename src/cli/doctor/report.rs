//! The findings that aren't accepted, their counts, and how a person reads them.

use std::io;

use serde::Serialize;

use crate::cli::console::{Colour, Console};
use crate::review::{self, Acceptances, Finding, Severity};
use crate::util::text;

#[derive(Serialize)]
pub struct Report {
    pub errors: usize,
    pub warnings: usize,
    notes: usize,
    /// How many findings are left out because the team has accepted them.
    accepted: usize,
    /// The notes, the warnings and then the errors, so that those are the last thing on the screen.
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn new(mut findings: Vec<Finding>, acceptances: &Acceptances) -> Self {
        let accepted = findings.extract_if(.., |finding| acceptances.accepts(finding)).count();
        findings.sort_by_key(|finding| finding.severity);
        let count = |severity| findings.iter().filter(|it| it.severity == severity).count();
        Self {
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            notes: count(Severity::Note),
            accepted,
            findings,
        }
    }

    pub fn print(&self, console: &Console) -> io::Result<()> {
        for finding in &self.findings {
            print_finding(console, finding)?;
        }
        console.say(self.summary())
    }

    pub fn summary(&self) -> String {
        let mut counts =
            vec![text::count(self.errors, "error"), text::count(self.warnings, "warning")];
        if self.notes > 0 {
            counts.push(text::count(self.notes, "note"));
        }
        if self.accepted > 0 {
            counts.push(format!("{} accepted", self.accepted));
        }
        counts.join(", ")
    }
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

/// The place, the message, the fix and the rule, on one line.
pub fn line(finding: &Finding) -> String {
    let shown = review::for_display(&finding.diagnostic.to_string());
    format!("{} [{}]", text::escape_controls(&shown), finding.rule.id())
}

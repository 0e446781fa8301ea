//! Collecting what the checks find. A check gives diagnostics and their severity, and the one who
//! calls it gives the rule.

use std::collections::HashSet;

use crate::error::Diagnostic;
use crate::project::Project;
use crate::review::{Finding, Rule, Severity};

/// What one check found.
#[derive(Default)]
pub struct Findings(Vec<(Severity, Diagnostic)>);

/// What all checks found.
#[derive(Default)]
pub struct Collector(Vec<(Rule, Findings)>);

impl Findings {
    pub fn add_errors(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.add(Severity::Error, diagnostics);
    }

    pub fn add_warnings(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.add(Severity::Warning, diagnostics);
    }

    pub fn add_notes(&mut self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.add(Severity::Note, diagnostics);
    }

    fn add(&mut self, severity: Severity, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.0.extend(diagnostics.into_iter().map(|diagnostic| (severity, diagnostic)));
    }
}

impl Collector {
    /// Where a check puts its findings of `rule`.
    pub fn under(&mut self, rule: Rule) -> &mut Findings {
        let position = self.0.len();
        self.0.push((rule, Findings::default()));
        &mut self.0[position].1
    }

    pub fn extend(&mut self, findings: Vec<Finding>) {
        for Finding { rule, severity, diagnostic } in findings {
            self.under(rule).add(severity, [diagnostic]);
        }
    }

    /// Each diagnostic once, at the highest severity that any check gave it, and with its path from
    /// the project's root.
    pub fn finish(self, project: &Project) -> Vec<Finding> {
        let mut all = Vec::new();
        for (rule, findings) in self.0 {
            for (severity, diagnostic) in findings.0 {
                all.push(Finding::new(rule, severity, project.with_relative_path(&diagnostic)));
            }
        }
        all.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        let mut seen = HashSet::new();
        all.retain(|finding| seen.insert(finding.diagnostic.to_string()));
        all
    }
}

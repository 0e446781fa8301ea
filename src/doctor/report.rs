//! Collecting what the checks find, and the forms in which it is reported. A check gives diagnostics
//! and their severity, and the one who calls it gives the rule.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::Diagnostic;
use crate::git::Checkout;
use crate::platform::path::PathExt;
use crate::project::Project;
use crate::review::{self, Acceptances, Finding, Rule, Severity};
use crate::sources::place;
use crate::util::text;

/// How many errors GitHub annotates for one step of a job, and as many warnings and notices.
pub const MAX_ANNOTATIONS: usize = 10;
const ENCODED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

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
        all.sort_by_key(|finding| Reverse(finding.severity));
        let mut seen = HashSet::new();
        all.retain(|finding| seen.insert(finding.diagnostic.to_string()));
        all
    }
}

/// The findings that aren't accepted, and their counts.
#[derive(Serialize)]
pub struct Report {
    pub errors: usize,
    pub warnings: usize,
    notes: usize,
    /// How many findings are left out because the team has accepted them.
    accepted: usize,
    /// The notes, the warnings and then the errors, so that those are the last thing on the screen.
    /// The notes of one rule are together.
    pub findings: Vec<Finding>,
    /// The project's root as a path from the top of its repository, where CI's paths start.
    #[serde(skip)]
    project_folder: PathBuf,
}

impl Report {
    pub fn new(mut findings: Vec<Finding>, acceptances: &Acceptances, root: &Path) -> Self {
        let folder = Checkout::containing(root).and_then(|it| root.strip_prefix(it.top).ok());
        let accepted = findings.extract_if(.., |finding| acceptances.accepts(finding)).count();
        findings.sort_by_key(|finding| {
            (finding.severity, (finding.severity == Severity::Note).then_some(finding.rule))
        });
        let count = |severity| findings.iter().filter(|it| it.severity == severity).count();
        Self {
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            notes: count(Severity::Note),
            accepted,
            findings,
            project_folder: folder.unwrap_or(Path::new("")).to_owned(),
        }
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

    /// The findings that fit GitHub's limit, and the others, each with the errors first.
    ///
    /// The rules take turns, so that one which repeats can't crowd out another. Within a rule the
    /// files take turns, and pinned ones come last, since no pull request shows them.
    pub fn split_for_github(&self) -> (Vec<&Finding>, Vec<&Finding>) {
        let mut in_files =
            with_turns(&self.findings, |it| (it.severity, it.rule, &it.diagnostic.path));
        in_files.sort_by_key(|(turn, it)| (it.diagnostic.path.starts_with(place::FOLDER), *turn));
        let mut in_rules =
            with_turns(in_files.into_iter().map(|(_, it)| it), |it| (it.severity, it.rule));
        in_rules.sort_by_key(|(turn, it)| (Reverse(it.severity), *turn, it.rule));
        let (mut fitting, mut rest) = (Vec::new(), Vec::new());
        for (turn, finding) in with_turns(in_rules.into_iter().map(|(_, it)| it), |it| it.severity)
        {
            let part = if turn < MAX_ANNOTATIONS { &mut fitting } else { &mut rest };
            part.push(finding);
        }
        (fitting, rest)
    }

    /// The workflow command that GitHub Actions turns into an annotation.
    pub fn annotation(&self, finding: &Finding) -> String {
        let command = match finding.severity {
            Severity::Note => "notice",
            Severity::Warning => "warning",
            Severity::Error => "error",
        };
        let file = self.project_folder.join(&finding.diagnostic.path);
        let mut properties = vec![format!("file={}", escape_property(&file.text()))];
        properties.extend(finding.diagnostic.line.map(|line| format!("line={line}")));
        properties.push(format!("title={}", finding.rule.id()));
        // The job's log shows only the message, so that has the place too.
        let message = escape_for_github(&line(finding));
        format!("::{command} {}::{message}", properties.join(","))
    }

    /// The report in SARIF 2.1.0, which code scanning services and editors read.
    pub fn sarif(&self) -> Value {
        let rules: Vec<Value> = Rule::ALL.iter().copied().map(sarif_rule).collect();
        let results: Vec<Value> =
            self.findings.iter().map(|it| sarif_result(it, &self.project_folder)).collect();
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {"name": "skillgate", "version": crate::VERSION, "rules": rules}},
                "results": results,
            }],
        })
    }
}

/// Each finding, after the number of earlier ones that have its key.
fn with_turns<'a, Key: Hash + Eq>(
    findings: impl IntoIterator<Item = &'a Finding>,
    key: impl Fn(&'a Finding) -> Key,
) -> Vec<(usize, &'a Finding)> {
    let mut counts: HashMap<Key, usize> = HashMap::new();
    let mut numbered = Vec::new();
    for finding in findings {
        let count = counts.entry(key(finding)).or_default();
        numbered.push((*count, finding));
        *count += 1;
    }
    numbered
}

/// The place, the message, the fix and the rule, on one line.
pub fn line(finding: &Finding) -> String {
    let shown = review::for_display(&finding.diagnostic.to_string());
    format!("{} [{}]", text::escape_controls(&shown), finding.rule.id())
}

fn escape_for_github(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_for_github(text).replace(':', "%3A").replace(',', "%2C")
}

fn sarif_rule(rule: Rule) -> Value {
    let summary = json!({"text": format!("{}.", rule.summary())});
    let help = format!(
        "Each result ends with its fix. To accept a warning or a note, add `{}` and the file's \
         path to `skillgate.accepted_findings` in the team file.",
        rule.id()
    );
    json!({
        "id": rule.id(),
        "shortDescription": summary,
        "fullDescription": summary,
        "help": {"text": help},
    })
}

fn sarif_result(finding: &Finding, project_folder: &Path) -> Value {
    let Diagnostic { path, line, message, fix } = &finding.diagnostic;
    let name = review::for_display(&path.text());
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": escape_for_sarif(&format!("{name}: {message}; {fix}"))},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri(&project_folder.join(path))},
            // GitHub wants a line even where the whole file is meant.
            "region": {"startLine": line.unwrap_or(1).max(1)},
        }}],
    })
}

fn uri(path: &Path) -> String {
    let path = path.with_slashes();
    let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), ENCODED_IN_PATH);
    let encoded = encoded.to_string();
    // A path on Windows starts with its drive.
    if path.is_absolute() {
        format!("file:///{}", encoded.strip_prefix('/').unwrap_or(&encoded))
    } else {
        encoded
    }
}

/// In a message, brackets would make a link and braces a placeholder.
fn escape_for_sarif(message: &str) -> String {
    let mut escaped = String::new();
    for character in text::escape_controls(message).chars() {
        match character {
            '\\' | '[' | ']' => escaped.push('\\'),
            '{' | '}' => escaped.push(character),
            _ => {}
        }
        escaped.push(character);
    }
    escaped
}

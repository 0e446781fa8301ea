//! The result of `skillgate test`, and the forms that it has besides those of `doctor`.

use serde_json::{Value, json};

use super::trial::{Fate, Verdict, shown_prompt};
use crate::doctor::report::{Report, line};
use crate::platform::path::PathExt;
use crate::review::{self, Finding, Rule, Severity};
use crate::util::text;

pub struct TestRun {
    pub(super) skills: usize,
    pub(super) files: usize,
    /// How many of the files have no prompts.
    pub(super) passed_over: usize,
    pub(super) verdicts: Vec<Verdict>,
    pub report: Report,
}

/// What `JUnit` calls a test case.
struct Row {
    group: String,
    name: String,
    file: String,
    line: Option<usize>,
    /// The element that tells how it ended, and its text. One that passed has none.
    ending: Option<(&'static str, String)>,
}

impl TestRun {
    pub fn has_failed(&self, is_strict: bool) -> bool {
        self.report.errors > 0 || (is_strict && self.report.warnings > 0)
    }

    fn count(&self, fate: Fate) -> usize {
        self.verdicts.iter().filter(|verdict| verdict.fate == fate).count()
    }

    pub fn summary(&self) -> String {
        let passed_over = |count: usize, noun: &str| {
            (count > 0).then(|| format!("{} passed over", text::count(count, noun)))
        };
        let mut parts = vec![text::count(self.skills, "skill")];
        if self.files == 0 {
            parts.push("no test files".to_owned());
        } else {
            parts.push(text::count(self.files, "test file"));
            parts.push(format!("{} passed", text::count(self.count(Fate::Passed), "case")));
            parts.push(format!("{} failed", self.count(Fate::Failed)));
        }
        parts.extend(passed_over(self.count(Fate::PassedOver), "case"));
        parts.extend(passed_over(self.passed_over, "file"));
        format!("{}; {}", parts.join(", "), self.report.summary())
    }

    pub fn json(&self) -> Value {
        let case = |Verdict { case, fate, suggested, words, .. }: &Verdict| {
            json!({
                "file": case.file.text(),
                "line": case.line,
                "prompt": review::for_display(&case.prompt),
                "skill": case.skill.id,
                "should_trigger": case.should_come,
                "result": fate,
                "suggested": suggested.iter().map(|skill| &skill.id).collect::<Vec<_>>(),
                "words": words,
            })
        };
        let mut all = json!(self.report);
        all["skills"] = self.skills.into();
        all["files"] = self.files.into();
        all["files_passed_over"] = self.passed_over.into();
        all["passed"] = self.count(Fate::Passed).into();
        all["failed"] = self.count(Fate::Failed).into();
        all["passed_over"] = self.count(Fate::PassedOver).into();
        all["cases"] = self.verdicts.iter().map(case).collect();
        all
    }

    /// A test case for each case and each other finding. Just those fail that make the command fail.
    pub fn junit(&self, is_strict: bool) -> String {
        let ending = |finding: &Finding, is_accepted: bool| {
            let element = match finding.severity {
                Severity::Error if finding.rule != Rule::TestCase => "error",
                Severity::Error => "failure",
                Severity::Warning if is_strict && !is_accepted => "failure",
                _ => "skipped",
            };
            (element, paragraph(finding))
        };
        let of_case = |Verdict { case, finding, is_accepted, .. }: &Verdict| Row {
            group: case.owner.id.clone(),
            name: shown_prompt(&review::for_display(&case.prompt)),
            file: case.file.text().into_owned(),
            line: Some(case.line),
            ending: finding.as_ref().map(|finding| ending(finding, *is_accepted)),
        };
        let of_finding = |finding: &Finding| Row {
            group: finding.rule.id().to_owned(),
            name: format!("{}: {}", finding.diagnostic.path.text(), finding.diagnostic.message),
            file: finding.diagnostic.path.text().into_owned(),
            line: finding.diagnostic.line,
            ending: Some(ending(finding, false)),
        };
        let is_of_case = |finding: &Finding| {
            finding.rule == Rule::TestCase
                || (finding.rule == Rule::PassedOver && finding.diagnostic.line.is_some())
        };
        let others = self.report.findings.iter().filter(|finding| !is_of_case(finding));
        let rows: Vec<Row> =
            self.verdicts.iter().map(of_case).chain(others.map(of_finding)).collect();

        let count = |element: &str| {
            rows.iter().filter(|row| row.ending.as_ref().is_some_and(|it| it.0 == element)).count()
        };
        let [failures, errors, skipped] = ["failure", "error", "skipped"].map(count);
        let totals = format!(
            r#"name="skillgate" tests="{}" failures="{failures}" errors="{errors}" skipped="{skipped}""#,
            rows.len()
        );
        let mut lines = vec![
            r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned(),
            format!("<testsuites {totals}>\n  <testsuite {totals}>"),
        ];
        lines.extend(rows.iter().map(Row::xml));
        lines.push("  </testsuite>\n</testsuites>".to_owned());
        lines.join("\n")
    }
}

impl Row {
    fn xml(&self) -> String {
        let [group, name, file] =
            [&self.group, &self.name, &self.file].map(|it| escape_for_xml(it));
        let line = self.line.map(|line| format!(r#" line="{line}""#)).unwrap_or_default();
        let start =
            format!(r#"    <testcase classname="{group}" name="{name}" file="{file}"{line}"#);
        let Some((element, text)) = &self.ending else { return format!("{start}/>") };
        let lines: Vec<String> = text.lines().map(escape_for_xml).collect();
        let (message, text) = (&lines[0], lines.join("\n"));
        format!(
            "{start}>\n      <{element} message=\"{message}\">{text}</{element}>\n    </testcase>"
        )
    }
}

/// A finding for a person to read. A failed case has a line for each fact, and the others one in all.
pub fn paragraph(finding: &Finding) -> String {
    if finding.rule != Rule::TestCase {
        return line(finding);
    }
    let fault = &finding.diagnostic;
    let (first, facts) = fault.message.split_once('\n').unwrap_or((&fault.message, ""));
    let file = review::for_display(&fault.path.text());
    let place = format!("{}:{}", text::escape_controls(&file), fault.line.unwrap_or(1));
    let mut lines = vec![format!("{place}: {first} [{}]", finding.rule.id())];
    lines.extend(facts.lines().map(str::to_owned));
    lines.push(format!("fix: {}", fault.fix));
    lines.join("\n  ")
}

/// Puts the facts of a failed case on one line.
pub fn join_lines(finding: &mut Finding) {
    if finding.rule == Rule::TestCase {
        finding.diagnostic.message = finding.diagnostic.message.replace('\n', "; ");
    }
}

/// XML has no way to write most control characters, nor U+FFFE and U+FFFF.
fn escape_for_xml(text: &str) -> String {
    text::escape_controls(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

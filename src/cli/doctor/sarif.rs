//! The report in SARIF 2.1.0, which code scanning services and editors read.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::report::Report;
use crate::error::Diagnostic;
use crate::platform::path::PathExt;
use crate::review::{Finding, Rule};
use crate::util::text;

const ENCODED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// `project_folder` is the project's root, as a path from the top of its repository.
pub fn log(report: &Report, project_folder: &Path) -> Value {
    let rules: Vec<Value> = Rule::ALL.iter().copied().map(rule).collect();
    let results: Vec<Value> = report.findings.iter().map(|it| result(it, project_folder)).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "skillgate", "version": crate::VERSION, "rules": rules}},
            "results": results,
        }],
    })
}

fn rule(rule: Rule) -> Value {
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

fn result(finding: &Finding, project_folder: &Path) -> Value {
    let Diagnostic { path, line, message, fix } = &finding.diagnostic;
    let name = crate::review::for_display(&path.text());
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": escape_message(&format!("{name}: {message}; {fix}"))},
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
fn escape_message(message: &str) -> String {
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

//! The report as the workflow commands that GitHub Actions turns into annotations.

use std::io;
use std::path::Path;

use super::report::{self, Report};
use crate::cli::console::Console;
use crate::platform::path::PathExt;
use crate::review::Severity;

/// `project_folder` is the project's root, as a path from the top of its repository.
pub fn print(report: &Report, project_folder: &Path, console: &Console) -> io::Result<()> {
    for finding in &report.findings {
        let command = match finding.severity {
            Severity::Note => "notice",
            Severity::Warning => "warning",
            Severity::Error => "error",
        };
        let file = project_folder.join(&finding.diagnostic.path);
        let mut properties = vec![format!("file={}", escape_property(&file.text()))];
        properties.extend(finding.diagnostic.line.map(|line| format!("line={line}")));
        properties.push(format!("title={}", finding.rule.id()));
        // The job's log shows only the message, so that has the place too.
        let message = escape_message(&report::line(finding));
        console.say(format_args!("::{command} {}::{message}", properties.join(",")))?;
    }
    console.say(report.summary())
}

fn escape_message(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}

//! Keeping personal files out of Git, and the team file in.

use std::path::Path;

use super::transaction::EditTransaction;
use crate::document::{self, ignore::Patterns};
use crate::error::Diagnostic;
use crate::settings::layers::{DEVELOPER_FILE, LOCAL_FILE, OLD_DEVELOPER_FILE, TEAM_FILE};

pub const FILE: &str = ".gitignore";
pub(super) const BACKUP_PREFIX: &str = ".agent-settings.backup.";

/// Each rule, and a file that it is there for. A rule that starts with `!` keeps its file in Git.
const RULES: [(&str, &str); 6] = [
    (".agent-settings.yml", DEVELOPER_FILE),
    (".agent-settings.yml", OLD_DEVELOPER_FILE),
    (".agent-settings.local.yml", LOCAL_FILE),
    (".agent-settings.backup.*", ".agent-settings.backup.20300101T000000Z"),
    ("/state/mcp_client_secrets/", "state/mcp_client_secrets/0123456789abcdef.key"),
    ("!.agent-project-settings.yml", TEAM_FILE),
];

/// Adds to `.gitignore` each rule whose file it doesn't handle correctly yet.
pub fn update(edit: &mut EditTransaction<'_>) -> Result<(), Diagnostic> {
    let path = edit.path(FILE);
    let text = edit.read(&path)?.unwrap_or_default();
    let mut rules: Vec<&str> = missing_rules(&text).into_iter().map(|(rule, _)| rule).collect();
    rules.dedup();
    if rules.is_empty() { Ok(()) } else { edit.write(&path, with_rules(text, rules)) }
}

/// Keeps one more personal `file` out of Git.
pub fn ignore(edit: &mut EditTransaction<'_>, file: &str) -> Result<(), Diagnostic> {
    let path = edit.path(FILE);
    let text = edit.read(&path)?.unwrap_or_default();
    if Patterns::parse(&text).ignores(Path::new(file)) {
        return Ok(());
    }
    let rules = missing_rules(&text).into_iter().map(|(rule, _)| rule).chain([file]);
    let mut rules: Vec<&str> = rules.collect();
    rules.dedup();
    edit.write(&path, with_rules(text, rules))
}

fn with_rules(mut text: String, rules: Vec<&str>) -> String {
    let line_break = document::line_break(&text);
    if !text.is_empty() {
        text += &line_break.repeat(if text.ends_with('\n') { 1 } else { 2 });
    }
    for line in ["# skillgate: personal settings and client keys"].into_iter().chain(rules) {
        text.extend([line, line_break]);
    }
    text
}

/// The rules that the `.gitignore` with this `text` lacks, each with a file that it is there for.
pub fn missing_rules(text: &str) -> Vec<(&'static str, &'static str)> {
    let patterns = Patterns::parse(text);
    let is_wrong =
        |(rule, file): &(&str, &str)| patterns.ignores(Path::new(file)) == rule.starts_with('!');
    RULES.into_iter().filter(is_wrong).collect()
}

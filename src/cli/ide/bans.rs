//! An IDE's own lists of the servers that it may start, or must not.

use std::path::PathBuf;

use serde_json::Value;

use super::{Ide, SERVER_NAME};
use crate::document;
use crate::error::Diagnostic;
use crate::platform::env::{self, Environment};
use crate::project::Project;
use crate::settings::edit::EditTransaction;
use crate::settings::{claude, file};

const GEMINI_FILE: &str = ".gemini/settings.json";
const GEMINI_ALLOWED: &[&str] = &["mcp", "allowed"];
/// Where an administrator's files are on Linux, macOS and Windows.
const GEMINI_SYSTEM_FILES: [&str; 3] = [
    "/etc/gemini-cli/settings.json",
    "/Library/Application Support/GeminiCli/settings.json",
    r"C:\ProgramData\gemini-cli\settings.json",
];
const CLAUDE_SYSTEM_FILES: [&str; 3] = [
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
    r"C:\Program Files\ClaudeCode\managed-settings.json",
];

/// Adds the server to the project's list of those that `ide` may start. Only Gemini CLI's is edited:
/// that of Claude Code is meant for an administrator.
pub fn allow(ide: Ide, edit: &mut EditTransaction<'_>) -> Result<(), Diagnostic> {
    if ide != Ide::Gemini {
        return Ok(());
    }
    let mut settings = edit.open(&edit.path(GEMINI_FILE))?;
    if settings.get(GEMINI_ALLOWED).is_some_and(|list| !list.is_null() && !has_server(list)) {
        settings.append(GEMINI_ALLOWED, &SERVER_NAME.into())?;
    }
    edit.save(&settings)
}

/// The IDE's own settings that keep it from starting the server.
pub fn find(ide: Ide, project: &Project, environment: &Environment) -> Vec<Diagnostic> {
    match ide {
        Ide::Claude => of_claude(project),
        Ide::Gemini => of_gemini(project, environment),
        _ => Vec::new(),
    }
}

/// In Gemini CLI, each file's list of allowed servers must have the server.
fn of_gemini(project: &Project, environment: &Environment) -> Vec<Diagnostic> {
    let home = environment.path(env::GEMINI_CLI_HOME).or_else(|| environment.path(env::HOME));
    let folders = [project.root.clone(), home].into_iter().flatten();
    let mut files: Vec<_> = folders.map(|folder| folder.join(GEMINI_FILE)).collect();
    match environment.path(env::GEMINI_SYSTEM_SETTINGS) {
        Some(path) => files.push(path),
        None => files.extend(GEMINI_SYSTEM_FILES.map(PathBuf::from)),
    }
    let mut bans = Vec::new();
    for (list, place) in lists(&files, GEMINI_ALLOWED) {
        bans.extend((!has_server(&list)).then(|| ban(place, "add skillgate to it")));
    }
    bans.extend(naming(&files, &["mcp", "excluded"]));
    bans
}

/// Claude Code joins the lists of allowed servers from all its files.
fn of_claude(project: &Project) -> Vec<Diagnostic> {
    let mut files = claude::project_files(project);
    files.extend(claude::user_file(project));
    files.extend(CLAUDE_SYSTEM_FILES.map(PathBuf::from));
    let mut bans = naming(&files, &["disabledMcpjsonServers"]);
    bans.extend(naming(&files, &["deniedMcpServers"]));
    let allowed = lists(&files, &["allowedMcpServers"]);
    if !allowed.iter().any(|(list, _)| has_server(list)) {
        bans.extend(allowed.into_iter().next().map(|(_, place)| ban(place, "add skillgate to it")));
    }
    bans
}

/// A ban for each list at `key` that has the server.
fn naming(files: &[PathBuf], key: &[&str]) -> Vec<Diagnostic> {
    let naming = lists(files, key).into_iter().filter(|(list, _)| has_server(list));
    naming.map(|(_, place)| ban(place, "take skillgate out of it")).collect()
}

fn ban(place: Diagnostic, fix: &str) -> Diagnostic {
    Diagnostic { fix: fix.to_owned(), ..place }
}

/// The list at `key` of each file that has one, and the start of a diagnostic for it. A file that
/// can't be read is for the IDE to report.
fn lists(files: &[PathBuf], key: &[&str]) -> Vec<(Value, Diagnostic)> {
    let mut found = Vec::new();
    for path in files.iter().filter(|path| path.is_absolute()) {
        let Ok(Some(text)) = file::read(path) else { continue };
        let Ok(parsed) = file::parse(path, &text) else { continue };
        if let Some(list @ Value::Array(_)) = document::lookup(&parsed.to_value(), key) {
            let message = format!("`{}` keeps the IDE from starting skillgate", key.join("."));
            found.push((list.clone(), Diagnostic::new(path, message, "").at(parsed.line_of(key))));
        }
    }
    found
}

/// An item is a name, or in Claude Code's lists a map with a name or a command.
fn has_server(list: &Value) -> bool {
    let is_ours = |item: &Value| {
        [item, &item["serverName"], &item["serverCommand"][0]].iter().any(|it| *it == SERVER_NAME)
    };
    list.as_array().is_some_and(|items| items.iter().any(is_ours))
}

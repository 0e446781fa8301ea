//! The content rules for one file, with those that find code that runs unasked and dead links.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::finding::{Finding, Rule, Severity, for_display};
use super::{hidden_text, secrets};
use crate::catalog::frontmatter::Page;
use crate::catalog::is_markdown;
use crate::catalog::skills::ENTRY_FILE;
use crate::document;
use crate::error::Diagnostic;
use crate::platform::path::PathExt;
use crate::sources::references;
use crate::util::text;

/// For each rule in one file. One more finding then counts the rest.
const MAX_FINDINGS: usize = 20;

/// The findings in one file of a skill, or in an agent or command. A binary file has none.
///
/// `path` starts at the project's root. So do the paths of links, of which `exists` is asked.
pub fn check_file(path: &Path, bytes: &[u8], exists: impl Fn(&Path) -> bool) -> Vec<Finding> {
    let mut file = FileFindings { path, text: "", findings: Vec::new() };
    // The model is given the names of a skill's files too.
    for found in hidden_text::find(&path.text()) {
        let diagnostic = Diagnostic::new(path, format!("its path {}", found.message), "rename it");
        file.findings.push(Finding::new(Rule::HiddenText, Severity::Warning, diagnostic));
    }
    let decoded = document::decode_lossy(bytes);
    if decoded.is_binary() {
        return file.findings;
    }
    let text = document::without_bom(&decoded.text);
    file.text = text;

    let fix = "remove the invisible characters";
    file.add(Rule::HiddenText, Severity::Warning, hidden_text::find(text), fix);
    let fix = "revoke it, and read it from the environment instead";
    file.add(Rule::Secret, Severity::Warning, secrets::find(text), fix);
    let fix = "what it runs can change after your review, so check that you trust the address";
    file.add(Rule::DownloadToShell, Severity::Note, downloads_to_shell(text), fix);
    if is_markdown(path) {
        let fix = "name only the commands, paths or domains that it needs";
        file.add(Rule::UnrestrictedTools, Severity::Note, broad_tools(path, text), fix);
        let fix = "check what it runs";
        file.add(Rule::RunsOnLoad, Severity::Note, on_load(path, text), fix);
        let fix = "add the file, or correct the link";
        file.add(Rule::DeadLink, Severity::Note, dead_links(path, text, exists), fix);
    }
    file.findings
}

/// Whether a finding in `file`, a path from a skill's folder, is about that skill. A page from
/// outside the folder is pinned without all that it links to.
pub fn concerns_skill(finding: &Finding, file: &str) -> bool {
    finding.rule != Rule::DeadLink || !file.starts_with("../")
}

struct FileFindings<'file> {
    path: &'file Path,
    text: &'file str,
    findings: Vec<Finding>,
}

impl FileFindings<'_> {
    fn add(&mut self, rule: Rule, severity: Severity, mut matches: Vec<Match>, fix: &str) {
        matches.sort_by_key(|found| found.offset);
        if let Some(first_left_out) = matches.get(MAX_FINDINGS) {
            let message = format!("has {} more from here on", matches.len() - MAX_FINDINGS);
            matches[MAX_FINDINGS] = Match::new(first_left_out.offset, message);
            matches.truncate(MAX_FINDINGS + 1);
        }
        for Match { offset, message } in matches {
            let line = text::line_of(self.text.as_bytes(), offset);
            let diagnostic = Diagnostic::new(self.path, message, fix).at(line);
            self.findings.push(Finding::new(rule, severity, diagnostic));
        }
    }
}

static DOWNLOAD_TO_SHELL: LazyLock<Regex> = LazyLock::new(|| {
    let download = r"\b(?:curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)\b";
    let shell = r"\b(?:(?:ba|da|k|z)?sh|iex|Invoke-Expression)\b";
    // An argument with a `.` or `$` tells a command from a row of a table or a warning in prose.
    let rest = r"(?u:[^|\n`]|\\\r?\n)*";
    let piped = format!(r"{download}{rest}\w?[.$][\w{{]{rest}\|\s*(?:sudo +(?:-\w+ +)*)?");
    let piped = format!(r"{piped}(?:\w+=[!-~]* +)*(?:[\w/]*/)?(?:{shell}|python3? +-\s)");
    let substituted =
        format!(r#"(?:{shell}|\beval|\bsource) +(?:-\w+ +)*["']?[$<]?\( *{download}"#);
    pattern(&format!("(?i-u){piped}|{substituted}"))
});

/// One entry of `allowed-tools`, such as `Read` or `Bash(git add:*)`.
static TOOL: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9_*-]+(?:\([^)]*\))?"));
/// An entry that allows any command, any change of a file, or any address.
static BROAD_TOOL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?xi-u)^(?:
            \*
            | (?:Bash|PowerShell|Shell|Write|Edit|WebFetch) (?:\((?:domain)?[:\ ]*\*+\))?
            | Bash\((?:(?:ba|z)?sh|python3?|node|npx|uvx|sudo|env|eval)[:\ ]*\*\)
        )$",
    )
});
/// `` !`command` ``, or a block fenced with `!`.
static INLINE_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)(?:^|[ \t])!`[^`\n]+`|^[ \t]*```!"));

fn downloads_to_shell(text: &str) -> Vec<Match> {
    let found = DOWNLOAD_TO_SHELL.find_iter(text);
    found.map(|command| Match::new(command.start(), "runs a download as a script")).collect()
}

/// What the frontmatter approves in advance without a limit.
fn broad_tools(path: &Path, text: &str) -> Vec<Match> {
    let page = Page::parse(path, text);
    let mut matches = Vec::new();
    let listed = page.field("allowed-tools").map(document::names).unwrap_or_default().join(",");
    let tools = TOOL.find_iter(&listed).map(|tool| tool.as_str());
    let broad: Vec<&str> = tools.filter(|tool| BROAD_TOOL.is_match(tool)).collect();
    if !broad.is_empty() {
        let message = format!("allows any use of `{}` without asking", broad.join("`, `"));
        matches.push(Match::new(offset_of_key(text, "allowed-tools"), message));
    }
    if page.name("permissionMode").as_deref() == Some("bypassPermissions") {
        let message = "allows any use of every tool without asking";
        matches.push(Match::new(offset_of_key(text, "permissionMode"), message));
    }
    matches
}

/// The commands that a host runs because it has loaded the file.
fn on_load(path: &Path, text: &str) -> Vec<Match> {
    let page = Page::parse(path, text);
    let mut matches = Vec::new();
    if page.field("hooks").is_some() {
        let message = "has hooks, which a host runs while it is in use";
        matches.push(Match::new(offset_of_key(text, "hooks"), message));
    }
    // A skill's other pages are only read, so what they show of this syntax never runs.
    let is_loaded = !page.fields.is_empty()
        || path.ends_with(ENTRY_FILE)
        || path.iter().any(|part| part == "commands" || part == "command");
    if is_loaded {
        let message = "has a command that a host runs when it loads the file";
        let commands = INLINE_COMMAND.find_iter(text);
        matches.extend(commands.map(|command| Match::new(command.start(), message)));
    }
    matches
}

fn offset_of_key(text: &str, key: &str) -> usize {
    text.find(&format!("\n{key}")).map_or(0, |line_break| line_break + 1)
}

/// A link may start at the folder of `path`, at that of its skill or at the root, since a model
/// tries them all.
fn dead_links(path: &Path, text: &str, exists: impl Fn(&Path) -> bool) -> Vec<Match> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut matches = Vec::new();
    for (offset, target) in references::links(text) {
        let is_there = |start: &Path| exists(&join(start, Path::new(&target)));
        // A bare word is a template's blank.
        let is_file = target.contains(['.', '/']) && !target.starts_with('/');
        let mut skills = folder.ancestors().filter(|above| exists(&above.join("SKILL.md")));
        if is_file && !is_there(folder) && !is_there(Path::new("")) && !skills.any(is_there) {
            let shown = text::quote(&for_display(&target));
            matches.push(Match::new(offset, format!("links to `{shown}`, which doesn't exist")));
        }
    }
    matches
}

/// `relative` below `folder`, with `.` and `..` resolved without looking at the disk.
fn join(folder: &Path, relative: &Path) -> PathBuf {
    let mut joined = folder.to_owned();
    for part in relative.components() {
        match part {
            Component::ParentDir if joined.file_name().is_some() => {
                joined.pop();
            }
            Component::ParentDir | Component::Normal(_) => joined.push(part),
            _ => {}
        }
    }
    joined
}

/// One place in a file that a rule has found.
pub struct Match {
    /// In bytes from the start of the text.
    pub offset: usize,
    pub message: String,
}

impl Match {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }
}

/// Compiles a pattern that is written in the source. Matching takes time linear in the text.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the tests use every pattern")
}

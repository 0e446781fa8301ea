//! Finding where a skill has code run that nobody is asked about.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::matches::{Match, pattern};
use crate::catalog::frontmatter::Page;
use crate::catalog::skills::ENTRY_FILE;
use crate::document;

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

pub fn downloads_to_shell(text: &str) -> Vec<Match> {
    let found = DOWNLOAD_TO_SHELL.find_iter(text);
    found.map(|command| Match::new(command.start(), "runs a download as a script")).collect()
}

/// What the frontmatter approves in advance without a limit.
pub fn broad_tools(path: &Path, text: &str) -> Vec<Match> {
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
pub fn on_load(path: &Path, text: &str) -> Vec<Match> {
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

//! All that an agent's own file says about running it, whichever host it was written for.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::CodexFile;
use super::tools;
use crate::catalog::boundary::is_toml;
use crate::catalog::frontmatter::Page;
use crate::document;
use crate::error::Diagnostic;
use crate::util::text::{self, quote};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Definition {
    pub instructions: String,
    /// `None` if it uses the model of whoever starts it.
    pub model: Option<String>,
    pub limits: Limits,
}

/// What a subagent's file keeps it from. Tools have Claude Code's names, and may be rules such as
/// `Bash(git diff:*)`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// The only tools that it may use. `None` if it may use all that aren't disallowed.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// Why it may only read, if so: its file says that, or has a limit that nothing else can hold.
    pub read_only_because: Option<String>,
    /// Whether it may edit only in a worktree of its own.
    pub needs_worktree: bool,
    pub max_turns: Option<u64>,
}

impl Definition {
    /// The name that the Markdown or TOML `file` states in `text`, and all else that it says.
    pub fn parse(file: &Path, text: &str) -> Result<(Option<String>, Self), Diagnostic> {
        let read = |page: &Page<'_>| (page.name("name"), Self::of(page));
        if is_toml(file) {
            return Ok(read(&CodexFile::parse(file, text)?.page(file)));
        }
        Ok(read(&Page::parse(file, text)))
    }

    /// The description in the Markdown or TOML `file`, which has `text`. A broken file has none.
    pub fn description_in(file: &Path, text: &str) -> String {
        if is_toml(file) {
            let parsed = CodexFile::parse(file, text);
            return parsed.map(|it| it.page(file).description()).unwrap_or_default();
        }
        Page::parse(file, text).description()
    }

    pub(super) fn of(page: &Page<'_>) -> Self {
        Self {
            instructions: page.body.to_owned(),
            model: page.name("model").filter(|model| model != "inherit"),
            limits: Limits::of(page),
        }
    }
}

impl Limits {
    pub fn of(page: &Page<'_>) -> Self {
        let mut limits = Self::default();
        if page.fields.is_empty() && !page.diagnostics.is_empty() {
            limits.keep_to_reading("its frontmatter can't be read");
        }
        for (key, value) in &page.fields {
            match (key.to_ascii_lowercase().replace(['_', '-'], "").as_str(), value) {
                ("tools" | "permission", Value::Object(switches)) => {
                    limits.add_switches(switches.iter().map(|(tool, rule)| (tool.as_str(), rule)));
                }
                ("tools" | "permission", Value::Null) => {
                    limits.keep_to_reading(&format!("its `{key}` is empty"));
                }
                ("tools", _) => limits.allow_only(&tool_names(value)),
                // This is a skill's key, and in an agent's file it can only be meant as `tools`.
                ("allowedtools", _) if page.field("tools").is_none() => {
                    limits.allow_only(&tool_names(value));
                }
                ("disallowedtools", Value::Array(_) | Value::String(_) | Value::Null) => {
                    for rule in tool_names(value) {
                        limits.disallow(&rule);
                    }
                }
                ("hooks", Value::Object(events)) => {
                    for event in ["PreToolUse", "PermissionRequest"] {
                        events.get(event).into_iter().for_each(|it| limits.add_guards(it));
                    }
                }
                (_, Value::Null) => {}
                ("isolation", _) => limits.needs_worktree = value == "worktree",
                ("maxturns" | "maxsteps" | "steps", _) => {
                    limits.max_turns = document::whole_number(value).filter(|turns| *turns > 0);
                }
                ("permission", _) if value == "allow" => {}
                ("readonly", _) if page.flag(key) == Some(false) => {}
                ("sandboxmode", _) if is_one_of(value, "workspace-write danger-full-access") => {}
                ("permissionmode", _) if is_one_of(value, MODES_THAT_MAY_EDIT) => {}
                (
                    "disallowedtools" | "hooks" | "permission" | "readonly" | "sandboxmode"
                    | "permissionmode",
                    _,
                ) => {
                    let value = document::scalar_text(value).unwrap_or_else(|| value.to_string());
                    limits.keep_to_reading(&format!("it has `{key}: {}`", quote(&value)));
                }
                _ => {}
            }
        }
        limits
    }

    /// Whether it may use `tool` in every way.
    pub fn allows(&self, tool: &str) -> bool {
        self.allows_any(&[tool])
    }

    /// Whether it may use a tool that does the work of any of `names`: one of them must be allowed,
    /// and none taken away.
    pub fn allows_any(&self, names: &[&str]) -> bool {
        let fits = |rule: &str| names.iter().any(|name| text::wildcard_match(rule, name));
        self.tools.as_ref().is_none_or(|listed| listed.iter().any(|rule| fits(rule)))
            && !self.disallowed_tools.iter().any(|rule| fits(tools::split_rule(rule).0))
    }

    /// Whether it may use the tool that another host calls `name`.
    pub fn allows_foreign(&self, name: &str) -> bool {
        let mut names = tools::translate(name).unwrap_or_default();
        // Whoever may edit only notebooks may not have a tool that edits any file.
        names.retain(|name| *name != "NotebookEdit");
        self.allows_any(&names) && !(names.contains(&"Grep") && self.hides_files())
    }

    /// Whether some file is kept from it. A search, or Git, would show that file's text.
    pub fn hides_files(&self) -> bool {
        self.disallowed_tools.iter().any(|rule| tools::split_rule(rule).0 == "Read")
    }

    /// Keeps to `other` as well.
    pub fn add(&mut self, other: Self) {
        let has = |list: &[String], rule: &String| {
            let tool = tools::split_rule(rule).0;
            list.iter().any(|it| it == rule || text::wildcard_match(it, tool))
        };
        self.tools = match (self.tools.take(), other.tools) {
            (Some(own), Some(others)) => {
                let mut both: Vec<_> = own.iter().filter(|it| has(&others, it)).cloned().collect();
                both.extend(others.into_iter().filter(|it| has(&own, it) && !own.contains(it)));
                Some(both)
            }
            (own, others) => own.or(others),
        };
        for rule in other.disallowed_tools {
            if !self.disallowed_tools.contains(&rule) {
                self.disallowed_tools.push(rule);
            }
        }
        self.read_only_because = self.read_only_because.take().or(other.read_only_because);
        self.needs_worktree |= other.needs_worktree;
        self.max_turns = self.max_turns.into_iter().chain(other.max_turns).min();
    }

    fn keep_to_reading(&mut self, reason: &str) {
        self.read_only_because.get_or_insert_with(|| reason.to_owned());
    }

    /// A name that isn't known gives no tool, so the limit holds without it.
    fn allow_only(&mut self, rules: &[String]) {
        if rules.iter().any(|rule| rule == "*") {
            return;
        }
        let known: Vec<_> = rules.iter().filter_map(|rule| translate_rule(rule)).collect();
        if let (Some(unknown), []) = (rules.first(), &known[..]) {
            return self.keep_to_reading(&format!("its tool `{}` isn't known", quote(unknown)));
        }
        let mut tools = Vec::new();
        for tool in known.concat() {
            if !tools.contains(&tool) && self.tools.as_ref().is_none_or(|it| it.contains(&tool)) {
                tools.push(tool);
            }
        }
        self.tools = Some(tools);
    }

    fn disallow(&mut self, rule: &str) {
        let Some(tools) = translate_rule(rule) else {
            return self.keep_to_reading(&format!("its limit on `{}` isn't known", quote(rule)));
        };
        for tool in tools {
            if !self.disallowed_tools.contains(&tool) {
                self.disallowed_tools.push(tool);
            }
        }
    }

    /// OpenCode's maps of `true` and `false`, or of `allow`, `ask` and `deny`. Nobody is there to
    /// be asked, and a tool with rules of its own is taken away unless they all allow it.
    fn add_switches<'a>(&mut self, switches: impl Iterator<Item = (&'a str, &'a Value)>) {
        let (on, off): (Vec<_>, Vec<_>) = switches.partition(|(_, rule)| is_switched_on(rule));
        for (tool, _) in off {
            if tool == "*" {
                self.allow_only(&on.iter().map(|(tool, _)| (*tool).to_owned()).collect::<Vec<_>>());
            } else {
                self.disallow(tool);
            }
        }
    }

    /// The hooks of a subagent's file are never run, since no approval covers them. So it doesn't
    /// get the tools that they name, and can change nothing with those that they may match.
    fn add_guards(&mut self, groups: &Value) {
        self.keep_to_reading("the hooks that guard it aren't run");
        for group in groups.as_array().into_iter().flatten() {
            let matcher = group["matcher"].as_str().unwrap_or_default();
            for tool in matcher.split(['|', ',']) {
                self.disallow(tool.trim());
            }
        }
    }
}

/// Claude Code's values of `permissionMode`, but for `plan` and `dontAsk`.
const MODES_THAT_MAY_EDIT: &str = "default manual acceptEdits auto bypassPermissions";

fn is_one_of(value: &Value, words: &str) -> bool {
    words.split(' ').any(|word| value == word)
}

fn is_switched_on(rule: &Value) -> bool {
    match rule {
        Value::Object(rules) => rules.values().all(is_switched_on),
        _ => rule == true || rule == "allow",
    }
}

fn translate_rule(rule: &str) -> Option<Vec<String>> {
    let (name, pattern) = tools::split_rule(rule);
    let with_pattern = |tool: &str| match pattern {
        Some(pattern) => format!("{tool}({pattern})"),
        None => tool.to_owned(),
    };
    if rule.contains(char::is_control) || name.contains([',', ' ']) {
        return None;
    }
    Some(tools::translate(name)?.into_iter().map(with_pattern).collect())
}

/// The names in a list or a line. A rule such as `Bash(git log, git diff)` is one name.
fn tool_names(value: &Value) -> Vec<String> {
    if let Value::Array(items) = value {
        return items.iter().flat_map(tool_names).collect();
    }
    let line = match value {
        Value::Null => String::new(),
        _ => document::scalar_text(value).unwrap_or_else(|| value.to_string()),
    };
    let mut depth = 0_usize;
    let is_separator = |character: char| {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (character == ',' || character.is_whitespace())
    };
    // A list in a frontmatter that had to be recovered arrives as text, with its punctuation.
    let words = line.split(is_separator).map(|word| word.trim_matches(['[', ']', '"', '\'']));
    words.filter(|word| !["", "-"].contains(word)).map(str::to_owned).collect()
}

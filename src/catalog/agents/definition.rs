//! All that an agent's own file says about running it.

use serde_json::Value;

use crate::catalog::frontmatter::Page;
use crate::document;

/// Tools keep the names that the file gives them, which are those of the host that it was written for.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Definition {
    pub instructions: String,
    /// The only tools that it may use. `None` if it may use all that aren't disallowed.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    /// `None` if it uses the model of whoever starts it.
    pub model: Option<String>,
    /// Codex's `sandbox_mode`, such as `read-only`, which Cursor's `readonly: true` also gives.
    pub sandbox_mode: Option<String>,
}

impl Definition {
    pub(super) fn of(page: &Page<'_>) -> Self {
        let mut definition = Self { instructions: page.body.to_owned(), ..Self::default() };
        match page.field("tools") {
            // OpenCode switches single tools off, and leaves the rest on.
            Some(Value::Object(switches)) => {
                let off = switches.iter().filter(|(_, is_on)| **is_on != true);
                definition.disallowed_tools.extend(off.map(|(tool, _)| tool.clone()));
            }
            Some(tools) if tool_names(tools) != ["*"] => definition.tools = Some(tool_names(tools)),
            Some(_) | None => {}
        }
        for key in ["disallowedTools", "disallowed-tools"] {
            definition.disallowed_tools.extend(page.field(key).into_iter().flat_map(tool_names));
        }
        if let Some(Value::Object(permissions)) = page.field("permission") {
            let denied = permissions.iter().filter(|(_, rule)| **rule == "deny");
            definition.disallowed_tools.extend(denied.map(|(tool, _)| tool.clone()));
        }
        definition.model = match page.name("model") {
            Some(model) if model != "inherit" => Some(model),
            _ => None,
        };
        definition.sandbox_mode = page.name("sandbox_mode");
        if page.flag("readonly") == Some(true) {
            definition.sandbox_mode = Some("read-only".to_owned());
        }
        definition
    }
}

/// The names in a list or a line. A rule such as `Bash(git log, git diff)` is one name.
fn tool_names(value: &Value) -> Vec<String> {
    if value.is_array() {
        return document::names(value);
    }
    let line = document::scalar_text(value).unwrap_or_default();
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

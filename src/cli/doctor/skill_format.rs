//! Checking a `SKILL.md` against the Agent Skills format. skillgate serves one that breaks it, but
//! hosts that read the file themselves may drop it.

use serde_json::Value;

use crate::catalog::frontmatter::Page;
use crate::catalog::frontmatter::portable::{MAX_COMPATIBILITY_CHARS, MAX_DESCRIPTION_CHARS};
use crate::catalog::skills::{Skill, address_part};
use crate::document;
use crate::error::Diagnostic;
use crate::util::text::quote;

pub fn check(skill: &Skill, text: &str) -> Vec<Diagnostic> {
    let (file, text) = (&skill.file, document::without_bom(text));
    if text.trim().is_empty() {
        return vec![Diagnostic::new(file, "is empty", "write the skill, or remove the file")];
    }
    let page = Page::parse(file, text);
    if page.fields.is_empty() {
        // A frontmatter that is broken has its own finding.
        if !page.diagnostics.is_empty() {
            return Vec::new();
        }
        let fix = "start it with a `name` and a `description` between two `---` lines";
        return vec![Diagnostic::new(file, "has no frontmatter", fix).at(1)];
    }

    let mut diagnostics = Vec::new();
    let mut report = |key: &str, message: String, fix: &str| {
        diagnostics.push(Diagnostic::new(file, message, fix).at(line_of_key(text, key)));
    };
    if let Some((message, fix)) = name_fault(page.name("name"), &skill.slug) {
        report("name", message, &fix);
    }
    let description = page.field("description").and_then(document::scalar_text);
    if description.unwrap_or_default().trim().is_empty() {
        report("description", "has no `description`".to_owned(), "say there when to use it");
    }
    for (key, limit) in
        [("description", MAX_DESCRIPTION_CHARS), ("compatibility", MAX_COMPATIBILITY_CHARS)]
    {
        let length = page.field(key).and_then(Value::as_str).unwrap_or_default().chars().count();
        if length > limit {
            let message = format!("the `{key}` has {length} characters, and hosts take {limit}");
            report(key, message, "shorten it");
        }
    }
    diagnostics
}

/// What is wrong with the `name` of the skill in `folder`, and the fix.
fn name_fault(name: Option<String>, folder: &str) -> Option<(String, String)> {
    let valid = address_part(folder);
    let fix = if valid == folder {
        format!("write `name: {valid}`")
    } else {
        format!("give the skill and its folder one name, such as `{valid}`")
    };
    let message = match name {
        None => "has no `name`".to_owned(),
        Some(name) if address_part(&name) != name => format!(
            "the name `{}` isn't up to 64 lower-case letters, digits and single hyphens",
            quote(&name)
        ),
        Some(name) if name != folder => {
            format!("the name `{name}` isn't that of its folder, `{}`", quote(folder))
        }
        Some(_) => return None,
    };
    Some((message, fix))
}

/// The first line that starts with `key:`, or else line 1.
fn line_of_key(text: &str, key: &str) -> usize {
    let has_key =
        |line: &str| line.split_once(':').is_some_and(|(start, _)| start.trim_end() == key);
    1 + text.lines().position(has_key).unwrap_or(0)
}

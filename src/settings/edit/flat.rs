//! The oldest form of the developer's settings: lines of `key=value`.

use std::path::Path;

use super::Draft;
use super::set::parse_value;
use crate::document::{self, yaml};
use crate::error::Diagnostic;
use crate::settings::{Project, split};

pub const FILE: &str = ".agent-settings";

/// Stops an edit that would leave the flat file's settings behind unnoticed.
pub fn check_absent(project: &Project) -> Result<(), Diagnostic> {
    let Some(path) =
        project.root.as_ref().map(|root| root.join(FILE)).filter(|path| path.is_file())
    else {
        return Ok(());
    };
    Err(Diagnostic::new(&path, "has the old flat format", "run `skillgate settings migrate` first"))
}

/// The same settings and comments as YAML. A dot in a key starts a section.
pub fn convert(path: &Path, text: &str) -> Result<Draft, Diagnostic> {
    let converted = path.with_extension("yml");
    let (mut draft, mut comments) = (Draft::parse(&converted, "")?, String::new());
    for (index, line) in document::without_bom(text).lines().map(str::trim).enumerate() {
        let fault = |message: &str, fix: &str| Diagnostic::new(path, message, fix).at(index + 1);
        if line.starts_with('#') {
            comments = comments + line + "\n";
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (key, value) = line.split_once('=').unwrap_or_default();
        let keys = split(key.strip_prefix("export ").unwrap_or(key).trim());
        let Some(last) = keys.last().filter(|_| !keys.contains(&"")) else {
            return Err(fault("this line is not `key=value`", "correct it, or start it with #"));
        };
        if !draft.has_room_for(&keys) {
            return Err(fault("an earlier line sets this key", "keep one of them"));
        }
        let (value, remark) = without_remark(value.trim());
        let quoted = value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        let value = quoted.map_or_else(|| parse_value(value), Into::into);
        let entry =
            format!("{comments}{}: {}{remark}\n", yaml::inline_text(last), yaml::inline(&value));
        draft.copy(&Draft::parse(&converted, &entry)?, &[last], &keys, None)?;
        comments.clear();
    }
    Draft::parse(&converted, &(draft.contents() + &comments))
}

/// A value, and the comment after it. Only after a closing quote is a `#` surely no part of it.
fn without_remark(written: &str) -> (&str, &str) {
    let quote = written.chars().next().filter(|first| "'\"".contains(*first));
    let end = quote.and_then(|quote| written[1..].find(quote)).map(|inner| inner + 2);
    let parts = end.map(|end| written.split_at(end));
    parts
        .filter(|(_, rest)| rest.starts_with([' ', '\t']) && rest.trim_start().starts_with('#'))
        .unwrap_or((written, ""))
}

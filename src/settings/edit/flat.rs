//! The oldest form of the developer's settings: lines of `key=value`.

use std::path::Path;

use super::editable_file::EditableFile;
use super::set::parse_value;
use crate::document::{self, yaml};
use crate::error::Diagnostic;
use crate::project::Project;
use crate::settings::layers::split_key;

pub const FILE: &str = ".agent-settings";

/// Fails if the project still has a flat file, whose settings an edit would overlook.
pub fn check_absent(project: &Project) -> Result<(), Diagnostic> {
    let Some(root) = &project.root else { return Ok(()) };
    let path = root.join(FILE);
    if path.is_file() {
        let fix = "run `skillgate settings migrate` first";
        return Err(Diagnostic::new(&path, "has the old flat format", fix));
    }
    Ok(())
}

/// The same settings and comments as YAML. A dot in a key starts a section.
pub fn convert(path: &Path, text: &str) -> Result<EditableFile, Diagnostic> {
    let yaml_path = path.with_extension("yml");
    let (mut file, mut comments) = (EditableFile::parse(&yaml_path, "")?, String::new());
    for (index, line) in document::without_bom(text).lines().map(str::trim).enumerate() {
        let at_line = |message: &str, fix: &str| Diagnostic::new(path, message, fix).at(index + 1);
        if line.starts_with('#') {
            comments = comments + line + "\n";
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (key, value) = line.split_once('=').unwrap_or_default();
        let keys = split_key(key.strip_prefix("export ").unwrap_or(key).trim());
        let last = match keys.last() {
            Some(last) if !keys.contains(&"") => last,
            _ => {
                return Err(at_line(
                    "this line is not `key=value`",
                    "correct it, or start it with #",
                ));
            }
        };
        if !file.can_add(&keys) {
            return Err(at_line("an earlier line sets this key", "keep one of them"));
        }
        let (value, trailing_comment) = split_trailing_comment(value.trim());
        let quoted = value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        let value = match quoted {
            Some(text) => text.into(),
            None => parse_value(value),
        };
        let entry = format!(
            "{comments}{}: {}{trailing_comment}\n",
            yaml::inline_text(last),
            yaml::inline(&value)
        );
        file.copy(&EditableFile::parse(&yaml_path, &entry)?, &[last], &keys, None)?;
        comments.clear();
    }
    EditableFile::parse(&yaml_path, &(file.contents() + &comments))
}

/// Splits a value from the comment after it. A `#` starts a comment only after a closing quote:
/// anywhere else it may be part of the value.
fn split_trailing_comment(written: &str) -> (&str, &str) {
    let Some(quote @ ('\'' | '"')) = written.chars().next() else { return (written, "") };
    let Some(length) = written[1..].find(quote) else { return (written, "") };
    let (value, rest) = written.split_at(length + 2);
    if rest.starts_with([' ', '\t']) && rest.trim_start().starts_with('#') {
        (value, rest)
    } else {
        (written, "")
    }
}

//! Reading and parsing one settings file, in YAML or JSON.

use std::path::Path;

use crate::document::{self, Kind, Node};
use crate::error::Diagnostic;
use crate::platform::fs;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The text of a settings file with any BOM, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>, Diagnostic> {
    match fs::read_optional(path, MAX_FILE_BYTES) {
        Ok(Some(bytes)) => Ok(Some(document::decode(path, bytes)?)),
        Ok(None) => Ok(None),
        Err(error) => Err(Diagnostic::unreadable(path, &error)),
    }
}

/// Parses the text of a settings file: a map, or nothing at all.
pub fn parse(path: &Path, text: &str) -> Result<Node, Diagnostic> {
    let text = document::without_bom(text);
    let parsed =
        if is_json(path, text) { document::json::parse(text) } else { document::yaml::parse(text) };
    let node = parsed.map_err(|error| error.in_file(path))?;
    if !node.is_null() && !matches!(node.kind, Kind::Map(_)) {
        return Err(Diagnostic::new(path, "is not a map of settings", "write `key: value` pairs")
            .at(node.line));
    }
    Ok(node)
}

/// Whether a file is JSON, judged by its extension or else by its first character.
pub(super) fn is_json(path: &Path, text: &str) -> bool {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json" | "jsonc" | "code-workspace") => true,
        Some("yml" | "yaml") => false,
        _ => text.trim_start().starts_with(['{', '/']),
    }
}

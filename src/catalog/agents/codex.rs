//! A subagent as Codex defines one, in a TOML file.

use std::path::Path;

use serde_json::{Map, Value};
use toml_edit::Document;

use crate::catalog::frontmatter::Page;
use crate::document::{self, toml};
use crate::error::Diagnostic;

const INSTRUCTIONS_KEY: &str = "developer_instructions";
const TEXT_KEYS: [&str; 5] = ["name", "description", INSTRUCTIONS_KEY, "model", "sandbox_mode"];

/// The file's keys that hold text.
pub struct CodexFile {
    fields: Map<String, Value>,
    diagnostics: Vec<Diagnostic>,
}

impl CodexFile {
    /// A value of the wrong type fails the whole file, so that no agent loses its sandbox mode.
    pub fn parse(file: &Path, text: &str) -> Result<Self, Diagnostic> {
        let text = document::without_bom(text);
        let parsed: Document<&str> = toml::parse(file, text)?;
        let mut fields = Map::new();
        for key in TEXT_KEYS {
            let Some(item) = parsed.get(key) else { continue };
            let Some(value) = item.as_str() else {
                let diagnostic =
                    Diagnostic::new(file, format!("`{key}` isn't text"), "put it in quotes");
                return Err(diagnostic.at(toml::line(text, item.span())));
            };
            fields.insert(key.to_owned(), value.into());
        }
        let mut diagnostics = Vec::new();
        if !fields.contains_key(INSTRUCTIONS_KEY) {
            let message = format!("has no `{INSTRUCTIONS_KEY}`");
            diagnostics.push(Diagnostic::new(file, message, "add them, above any `[table]`"));
        }
        Ok(Self { fields, diagnostics })
    }

    /// The Markdown page that would say the same.
    pub fn page(&self, file: &Path) -> Page<'_> {
        let mut page = Page::parse(file, "");
        page.fields.clone_from(&self.fields);
        page.diagnostics.clone_from(&self.diagnostics);
        if let Some(instructions) = self.fields.get(INSTRUCTIONS_KEY).and_then(Value::as_str) {
            page.body = instructions;
            // Codex's configuration may name the agent in place of its own file.
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            page.fields.entry("name").or_insert(stem.into());
        }
        page
    }
}

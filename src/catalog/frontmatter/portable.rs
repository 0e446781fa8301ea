//! A `SKILL.md` in the form that hosts of the MCP Skills extension accept.

use std::fmt::Write as _;
use std::path::Path;

use serde_json::{Map, Value};

use super::Page;
use super::block::Block;
use crate::document::{self, yaml};

pub const MAX_DESCRIPTION_CHARS: usize = 1_024;
pub const MAX_COMPATIBILITY_CHARS: usize = 500;
const MAX_FRONTMATTER_BYTES: usize = 65_000;
const MAX_DEPTH: usize = 30;

pub struct Portable {
    /// Exactly what a host reads from the frontmatter of `text`.
    pub fields: Map<String, Value>,
    pub text: String,
}

impl Portable {
    /// `text` itself if it conforms as the skill `name`; else its body under a repaired frontmatter.
    pub fn new(text: String, name: &str) -> Self {
        match conforming_fields(&text, name) {
            Some(fields) => Self { fields, text },
            None => repair(&text, name),
        }
    }
}

fn conforming_fields(text: &str, name: &str) -> Option<Map<String, Value>> {
    let text = text.strip_prefix(document::BOM).unwrap_or(text);
    let block = Block::find(text).ok()??;
    let whole = &text[..text.len() - block.body.len()];
    let has_plain_fences = (whole.starts_with("---\n") || whole.starts_with("---\r\n"))
        && whole.trim_end().ends_with("---");
    let has_odd_characters =
        whole.contains(yaml::is_ambiguous) || whole.replace("\r\n", "").contains('\r');
    if !has_plain_fences || has_odd_characters || whole.len() > MAX_FRONTMATTER_BYTES {
        return None;
    }
    let parsed = yaml::parse_with_portability(block.yaml).ok()?;
    let Value::Object(fields) = parsed.root.to_value() else { return None };
    let conforms = parsed.is_portable
        && fields.get("name")? == name
        && fields.contains_key("description")
        && fields.iter().all(|(key, value)| within_format(key, value).as_ref() == Some(value));
    if conforms { Some(fields) } else { None }
}

fn repair(text: &str, name: &str) -> Portable {
    let mut page = Page::parse(Path::new(""), text);
    for (key, written) in metadata_numbers(text).unwrap_or_default() {
        if let Some(number) = page.fields.get_mut("metadata").and_then(|map| map.get_mut(key)) {
            *number = written.into();
        }
    }
    let mut description = page.description();
    if description.is_empty() {
        name.clone_into(&mut description);
    }
    let required =
        [("name".to_owned(), name.into()), ("description".to_owned(), description.into())];
    let mut portable = Portable { fields: Map::new(), text: "---\n".to_owned() };
    for (key, value) in required.into_iter().chain(page.fields) {
        let Some(value) = within_format(&key, &value) else { continue };
        let line = format!("{}: {}", yaml::inline_text(&key), yaml::inline(&value));
        let fits = portable.text.len() + line.len() < MAX_FRONTMATTER_BYTES && key.len() < 256;
        if fits && !portable.fields.contains_key(&key) {
            let _ = writeln!(portable.text, "{line}");
            portable.fields.insert(key, value);
        }
    }
    portable.text.push_str("---\n");
    portable.text.push_str(page.body);
    portable
}

/// The numbers under `metadata` as they are spelled, since they become text and `1.10` isn't `1.1`.
fn metadata_numbers(text: &str) -> Option<Vec<(String, &str)>> {
    let source = Block::find(document::without_bom(text)).ok()??.yaml;
    let root = yaml::parse(source).ok()?;
    let numbers = root
        .entry("metadata")?
        .node
        .entries()
        .iter()
        .filter(|entry| entry.node.to_value().is_number());
    numbers.map(|entry| Some((entry.key.clone(), source.get(entry.node.span.clone())?))).collect()
}

/// A field's value within the Agent Skills format's rules for it, or `None` if it has to go.
fn within_format(key: &str, value: &Value) -> Option<Value> {
    let as_text = |value: &Value| document::scalar_text(value).unwrap_or_else(|| value.to_string());
    let within = |limit: usize| {
        let mut text = as_text(value);
        if text.is_empty() || value.is_null() {
            return None;
        }
        if text.chars().count() > limit {
            text = text.chars().take(limit - 1).chain(['…']).collect();
        }
        Some(text.into())
    };
    match key {
        "description" => within(MAX_DESCRIPTION_CHARS),
        "compatibility" => within(MAX_COMPATIBILITY_CHARS),
        "metadata" => {
            Some(value.as_object()?.iter().map(|(key, value)| (key, as_text(value))).collect())
        }
        _ if depth(value) < MAX_DEPTH => Some(value.clone()),
        _ => None,
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaves_a_conforming_file_alone() {
        let text = "\u{feff}---\r\nname: mail\r\ndescription: Sorts mail # kept\r\n---\r\nBody";
        assert_eq!(Portable::new(text.to_owned(), "mail").text, text);
    }

    #[test]
    fn a_version_keeps_its_spelling() {
        let repaired = Portable::new("---\nmetadata:\n  version: 1.10\n---\n".to_owned(), "mail");
        assert_eq!(repaired.fields["metadata"]["version"], "1.10");
    }

    #[test]
    fn a_repair_conforms_and_keeps_the_body() {
        let long = format!("---\nname: mail\ndescription: {}\n---\nBody\r\n", "é".repeat(2_000));
        for text in [
            "---\nname: Mail Room\ndescription: d\n---\nBody\r\n",
            "---\nname: mail\ndescription: a: b\nsize: .inf\n---\nBody\r\n",
            "---\nname: &n mail\ndescription: *n\n---\nBody\r\n",
            "\n---\nname: mail\ndescription: \"a\u{2028}b\"\n...\nBody\r\n",
            "---\nname: mail\ndescription: d\nmetadata: {tags: [a], version: 2}\n---\nBody\r\n",
            "---\nname: mail\ndescription: d\ncompatibility: [a, b]\nmetadata:\n---\nBody\r\n",
            "Body\r\n",
            &long,
        ] {
            let repaired = Portable::new(text.to_owned(), "mail");
            assert!(
                repaired.text != text && repaired.text.ends_with("---\nBody\r\n"),
                "{}",
                repaired.text
            );
            assert_eq!(conforming_fields(&repaired.text, "mail"), Some(repaired.fields));
        }
    }
}

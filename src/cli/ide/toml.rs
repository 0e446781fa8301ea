//! Reading and adding a server entry in a TOML file, as Codex has it.

use std::path::Path;

use serde_json::Value;
use toml_edit::{Array, Item, Table, TableLike};

use crate::document::{self, toml};
use crate::error::Diagnostic;

const NAMES_ON_A_LINE: usize = 3;

/// The strings, booleans and lists of strings in the table `[section.server]`, and its line.
pub fn find(
    path: &Path,
    text: &str,
    section: &str,
    server: &str,
) -> Result<Option<(Value, usize)>, Diagnostic> {
    let text = document::without_bom(text);
    let document = toml::parse(path, text)?;
    let Some(servers) = document.get(section).and_then(Item::as_table_like) else {
        return Ok(None);
    };
    let Some((key, entry)) = servers.get_key_value(server) else { return Ok(None) };
    let line = toml::line(text, key.span());
    Ok(Some((to_json(entry), line)))
}

/// `contents` with those of `fields` added that the table `[section.server]` lacks.
pub fn add_missing<'a>(
    path: &Path,
    contents: &str,
    section: &str,
    server: &str,
    fields: impl Iterator<Item = (&'a String, &'a Value)>,
) -> Result<String, Diagnostic> {
    edit_entry(path, contents, section, server, |entry| {
        for (key, value) in fields {
            entry.entry(key).or_insert(match value {
                Value::Array(items) => {
                    items.iter().filter_map(Value::as_str).collect::<Array>().into()
                }
                value => value.as_str().unwrap_or_default().into(),
            });
        }
    })
}

/// `contents` with those of `names` added that the list `key` of the table `[section.server]` lacks.
pub fn extend_list<'a>(
    path: &Path,
    contents: &str,
    section: &str,
    server: &str,
    key: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<String, Diagnostic> {
    edit_entry(path, contents, section, server, |entry| {
        let Some(list) = entry.get_mut(key).and_then(Item::as_array_mut) else { return };
        for name in names {
            if !list.iter().any(|listed| listed.as_str() == Some(name)) {
                let start = if list.len() % NAMES_ON_A_LINE == 0 { "\n  " } else { " " };
                list.push_formatted(toml_edit::Value::from(name).decorated(start, ""));
            }
        }
    })
}

/// `contents` after `change` to the table `[section.server]`, which is added if it is missing.
fn edit_entry(
    path: &Path,
    contents: &str,
    section: &str,
    server: &str,
    change: impl FnOnce(&mut dyn TableLike),
) -> Result<String, Diagnostic> {
    let text = document::without_bom(contents);
    let mut document = toml::parse(path, text)?.into_mut();
    let unchanged = document.to_string();
    let entry = get_or_add_table(document.as_table_mut(), section)
        .and_then(|servers| get_or_add_table(servers, server));
    let entry = entry.ok_or_else(|| {
        Diagnostic::new(
            path,
            format!("`{section}.{server}` can't be a table"),
            "correct it by hand",
        )
    })?;
    change(entry);
    let edited = document.to_string();
    if edited == unchanged {
        return Ok(contents.to_owned());
    }
    // The library writes LF, except inside strings.
    let edited = edited.replace("\r\n", "\n").replace('\n', document::line_break(text));
    Ok([&contents[..contents.len() - text.len()], &edited].concat())
}

/// The table under `key`, added if it is missing.
fn get_or_add_table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, table.into());
    }
    parent.get_mut(key)?.as_table_like_mut()
}

fn to_json(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, to_json(item))).collect();
    }
    match item.as_array() {
        Some(items) => items.iter().map(toml_edit::Value::as_str).collect(),
        None if item.is_bool() => item.as_bool().into(),
        None => item.as_str().into(),
    }
}

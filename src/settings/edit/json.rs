//! Changing JSON with comments, keeping its layout. Each function returns the whole new text.

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use crate::document::json::OPTIONS;

pub fn set(text: &str, path: &[&str], value: &Value) -> Option<String> {
    change(text, path, |object, key| match object.get(key) {
        Some(property) => property.set_value(input(value)),
        None => drop(object.append(key, input(value))),
    })
}

pub fn remove(text: &str, path: &[&str]) -> Option<String> {
    change(text, path, |object, key| {
        if let Some(property) = object.get(key) {
            property.remove();
        }
    })
}

fn change(text: &str, path: &[&str], apply: impl Fn(&CstObject, &str)) -> Option<String> {
    let root = CstRootNode::parse(text, &OPTIONS).ok()?;
    let (key, section) = path.split_last()?;
    let top = root.object_value_or_set();
    apply(&section.iter().fold(top, |object, key| object.object_value_or_set(key)), key);
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(boolean) => CstInputValue::Bool(*boolean),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => CstInputValue::Object(
            map.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}

//! Editing one YAML or JSON file in memory, keeping its comments and layout.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::yaml_editor::{Comments, YamlEditor};
use crate::document::json::OPTIONS;
use crate::document::{self, Node};
use crate::error::Diagnostic;
use crate::settings::file;
use crate::settings::merge::plain_value_above;

/// The text of a YAML or JSON file, with methods that change one key at a time.
///
/// Every change is parsed again, and is kept only if the file then says exactly what was intended.
#[derive(Clone)]
pub struct EditableFile {
    path: PathBuf,
    bom: String,
    text: String,
    root: Node,
    value: Value,
}

impl EditableFile {
    pub fn parse(path: &Path, contents: &str) -> Result<Self, Diagnostic> {
        let text = document::without_bom(contents);
        if text.lines().any(|line| line.contains('\r')) {
            return Err(Diagnostic::new(
                path,
                "ends lines with CR alone",
                "save it with LF or CRLF",
            ));
        }
        let root = file::parse(path, text)?;
        let bom = contents[..contents.len() - text.len()].to_owned();
        Ok(Self { path: path.to_owned(), bom, text: text.to_owned(), value: root.to_value(), root })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn contents(&self) -> String {
        self.bom.clone() + &self.text
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn get(&self, path: &[&str]) -> Option<&Value> {
        document::lookup(&self.value, path)
    }

    /// The keys of the section at `path`, in the file's order.
    pub fn keys(&self, path: &[&str]) -> Vec<&str> {
        match self.get(path) {
            Some(Value::Object(map)) => map.keys().map(String::as_str).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether `path` can be added without replacing anything.
    pub fn can_add(&self, path: &[&str]) -> bool {
        self.get(path).is_none() && plain_value_above(&self.value, path).is_none()
    }

    /// A diagnostic at the line where this file has `path`.
    pub fn diagnostic_at(&self, path: &[&str], message: String, fix: &str) -> Diagnostic {
        Diagnostic::new(&self.path, message, fix).at(self.root.line_of(path))
    }

    pub fn set(&mut self, path: &[&str], value: &Value) -> Result<(), Diagnostic> {
        if self.get(path) == Some(value) {
            return Ok(());
        }
        if let Some(prefix) = plain_value_above(&self.value, path) {
            let message = format!("`{}` is a value, not a section", prefix.join("."));
            return Err(self.diagnostic_at(prefix, message, "check the key, or remove that value"));
        }
        let is_section = self.get(path).is_some_and(|old| old.is_object() || old.is_null());
        if is_section
            && let Value::Object(map) = value
            && !map.is_empty()
        {
            return self.set_section(path, map);
        }
        let text = if self.is_json() {
            json_with_value(&self.text, path, value)
        } else {
            Some(self.yaml().set(path, value))
        };
        self.verify_and_apply(text, path, Some(value))
    }

    /// In JSON, sets a key of a map that is there. A number in `path` is a position in a list.
    pub fn set_through_lists(&mut self, path: &[&str], value: &Value) -> Result<(), Diagnostic> {
        self.verify_and_apply(json_with_value(&self.text, path, value), path, Some(value))
    }

    /// Adds `item` to the end of the list at `path`, which is made if it is missing. In JSON, the
    /// other items keep their comments and layout.
    pub fn append(&mut self, path: &[&str], item: &Value) -> Result<(), Diagnostic> {
        let mut items = match self.get(path) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(items)) => items.clone(),
            Some(_) => {
                let message = format!("`{}` must be a list", path.join("."));
                return Err(self.diagnostic_at(path, message, "correct it, or remove it"));
            }
        };
        items.push(item.clone());
        if items.len() == 1 || !self.is_json() {
            return self.set(path, &items.into());
        }
        let text = json_with_item(&self.text, path, item);
        self.verify_and_apply(text, path, Some(&items.into()))
    }

    /// Copies the entry at `from` in `source` to `to`, which must end in the same key.
    ///
    /// It goes after its sibling `after`, or else last. The result says what to do with the
    /// comments of the original if that is removed: they stay unless they were copied too.
    pub fn copy(
        &mut self,
        source: &Self,
        from: &[&str],
        to: &[&str],
        after: Option<&str>,
    ) -> Result<Comments, Diagnostic> {
        let Some(entry) = source.root.entry_at(from) else { return Ok(Comments::Keep) };
        let Some((_, section)) = to.split_last() else { return Ok(Comments::Keep) };
        let value = entry.node.to_value();
        if self.get(section).is_none() {
            self.set(section, &json!({}))?;
        }
        if !self.is_block_section(section) || !source.is_block_section(&from[..from.len() - 1]) {
            self.set(to, &value)?;
            return Ok(Comments::Keep);
        }
        let text = self.yaml().insert_copy(&source.text, entry, section, after);
        self.verify_and_apply(Some(text), to, Some(&value))?;
        Ok(Comments::Remove)
    }

    pub fn remove(&mut self, path: &[&str], comments: Comments) -> Result<(), Diagnostic> {
        if self.get(path).is_none() {
            return Ok(());
        }
        let text = if self.is_json() {
            json_without(&self.text, path)
        } else {
            Some(self.yaml().remove(path, comments))
        };
        self.verify_and_apply(text, path, None)
    }

    /// Removes `path`, and then each section around it that has nothing left.
    pub fn remove_with_empty_parents(
        &mut self,
        path: &[&str],
        comments: Comments,
    ) -> Result<(), Diagnostic> {
        self.remove(path, comments)?;
        match path.split_last() {
            Some((_, section)) if !section.is_empty() && self.keys(section).is_empty() => {
                self.remove_with_empty_parents(section, Comments::Keep)
            }
            _ => Ok(()),
        }
    }

    /// Makes a section equal to `map` key by key, which keeps the comments of those that stay.
    fn set_section(
        &mut self,
        path: &[&str],
        map: &serde_json::Map<String, Value>,
    ) -> Result<(), Diagnostic> {
        for (key, value) in map {
            self.set(&[path, &[key]].concat(), value)?;
        }
        let keys: Vec<String> = self.keys(path).into_iter().map(str::to_owned).collect();
        for key in keys {
            if !map.contains_key(&key) {
                self.remove(&[path, &[&key]].concat(), Comments::Keep)?;
            }
        }
        Ok(())
    }

    /// Takes `text` as the new text, if all that it changes is to put `value` at `path`, or to
    /// remove `path` for `None`.
    fn verify_and_apply(
        &mut self,
        text: Option<String>,
        path: &[&str],
        value: Option<&Value>,
    ) -> Result<(), Diagnostic> {
        let intended = with_change(self.value.clone(), path, value);
        if let Some(text) = text
            && let Ok(edited) = Self::parse(&self.path, &(self.bom.clone() + &text))
            && means_the_same(&edited.value, &intended)
        {
            *self = edited;
            return Ok(());
        }
        let message = format!("`{}` can't be edited without changing more", path.join("."));
        Err(self.diagnostic_at(path, message, "edit it by hand, and mind any anchors or aliases"))
    }

    /// Whether `section` is YAML with one key on each line, and not in braces.
    fn is_block_section(&self, section: &[&str]) -> bool {
        !self.is_json() && !self.yaml().is_in_flow(section)
    }

    fn is_json(&self) -> bool {
        file::is_json(&self.path, &self.text)
    }

    fn yaml(&self) -> YamlEditor<'_> {
        YamlEditor { text: &self.text, root: &self.root }
    }
}

/// `whole` with `value` at `path`, or without `path` for `None`.
fn with_change(mut whole: Value, path: &[&str], value: Option<&Value>) -> Value {
    let Some((key, parents)) = path.split_last() else { return whole };
    let mut section = &mut whole;
    for parent in parents {
        section = match parent.parse::<usize>() {
            Ok(position) if section.get(position).is_some() => &mut section[position],
            _ => &mut section[parent],
        };
    }
    if let Some(value) = value {
        section[key] = value.clone();
    } else if let Value::Object(map) = section {
        map.shift_remove(*key);
    }
    whole
}

/// Whether two values are equal, counting `{}` as the same as a key with nothing after it.
fn means_the_same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Object(map), Value::Null) | (Value::Null, Value::Object(map)) => map.is_empty(),
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, left)| {
                    right.get(key).is_some_and(|right| means_the_same(left, right))
                })
        }
        _ => left == right,
    }
}

fn json_with_value(text: &str, path: &[&str], value: &Value) -> Option<String> {
    edit_parent(text, path, |object, key| match object.get(key) {
        Some(property) => property.set_value(to_cst(value)),
        None => {
            object.append(key, to_cst(value));
        }
    })
}

/// Adds `item` to the end of the list at `path`.
fn json_with_item(text: &str, path: &[&str], item: &Value) -> Option<String> {
    edit_parent(text, path, |object, key| {
        object.array_value_or_set(key).append(to_cst(item));
    })
}

fn json_without(text: &str, path: &[&str]) -> Option<String> {
    edit_parent(text, path, |object, key| {
        if let Some(property) = object.get(key) {
            property.remove();
        }
    })
}

/// Calls `apply` with the last key of `path` and the object around it, which is added if missing.
fn edit_parent(text: &str, path: &[&str], apply: impl Fn(&CstObject, &str)) -> Option<String> {
    let root = CstRootNode::parse(text, &OPTIONS).ok()?;
    let (key, section) = path.split_last()?;
    let mut object = root.object_value_or_set();
    let mut parents = section.iter();
    while let Some(parent) = parents.next() {
        object = match object.array_value(parent) {
            Some(list) => {
                list.elements().get(parents.next()?.parse::<usize>().ok()?)?.as_object()?
            }
            None => object.object_value_or_set(parent),
        };
    }
    apply(&object, key);
    Some(root.to_string())
}

fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(boolean) => CstInputValue::Bool(*boolean),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        Value::Object(map) => CstInputValue::Object(
            map.iter().map(|(key, value)| (key.clone(), to_cst(value))).collect(),
        ),
    }
}

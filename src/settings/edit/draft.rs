//! One YAML or JSON file while it is edited. Every change is read back, and is kept only if the
//! file then says exactly what was intended.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::json;
use super::splice::Yaml;
use crate::document::{self, Node};
use crate::error::Diagnostic;
use crate::settings::layers;

#[derive(Clone)]
pub struct Draft {
    path: PathBuf,
    bom: String,
    text: String,
    root: Node,
    value: Value,
}

/// What becomes of the comments above a key that is removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comments {
    Stay,
    Go,
}

impl Draft {
    pub fn parse(path: &Path, contents: &str) -> Result<Self, Diagnostic> {
        let text = document::without_bom(contents);
        if text.lines().any(|line| line.contains('\r')) {
            return Err(Diagnostic::new(
                path,
                "ends lines with CR alone",
                "save it with LF or CRLF",
            ));
        }
        let root = layers::parse(path, text)?;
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
        let section = self.get(path).and_then(Value::as_object);
        section.into_iter().flat_map(|map| map.keys().map(String::as_str)).collect()
    }

    /// Whether `path` can be added without replacing anything.
    pub fn has_room_for(&self, path: &[&str]) -> bool {
        self.get(path).is_none() && self.blocked_at(path).is_none()
    }

    pub fn problem(&self, path: &[&str], message: String, fix: &str) -> Diagnostic {
        Diagnostic::new(&self.path, message, fix).at(self.root.line_of(path))
    }

    pub fn set(&mut self, path: &[&str], value: &Value) -> Result<(), Diagnostic> {
        if self.get(path) == Some(value) {
            return Ok(());
        }
        if let Some(blocked) = self.blocked_at(path) {
            let message = format!("`{}` is a value, not a section", blocked.join("."));
            return Err(self.problem(blocked, message, "check the key, or remove that value"));
        }
        let is_section = self.get(path).is_some_and(|old| old.is_object() || old.is_null());
        if let Some(map) = value.as_object().filter(|map| is_section && !map.is_empty()) {
            return self.set_each(path, map);
        }
        let text = if self.is_json() {
            json::set(&self.text, path, value)
        } else {
            Some(self.yaml().set(path, value))
        };
        self.accept(text, path, Some(value))
    }

    /// Adds the entry at `from` in `source` as `to`, which ends in the same key, after its sibling
    /// `after` or else last. Tells what should become of its comments if the original is removed.
    pub fn copy(
        &mut self,
        source: &Self,
        from: &[&str],
        to: &[&str],
        after: Option<&str>,
    ) -> Result<Comments, Diagnostic> {
        let (Some(entry), Some((_, section))) = (source.root.entry_at(from), to.split_last())
        else {
            return Ok(Comments::Stay);
        };
        let value = entry.node.to_value();
        if self.get(section).is_none() {
            self.set(section, &json!({}))?;
        }
        if !self.has_lines_in(section) || !source.has_lines_in(&from[..from.len() - 1]) {
            return self.set(to, &value).map(|()| Comments::Stay);
        }
        let text = self.yaml().graft(&source.text, entry, section, after);
        self.accept(Some(text), to, Some(&value)).map(|()| Comments::Go)
    }

    pub fn remove(&mut self, path: &[&str], comments: Comments) -> Result<(), Diagnostic> {
        if self.get(path).is_none() {
            return Ok(());
        }
        let text = if self.is_json() {
            json::remove(&self.text, path)
        } else {
            Some(self.yaml().remove(path, comments))
        };
        self.accept(text, path, None)
    }

    /// Removes `path`, and then each section around it that has nothing left.
    pub fn prune(&mut self, path: &[&str], comments: Comments) -> Result<(), Diagnostic> {
        self.remove(path, comments)?;
        match path.split_last() {
            Some((_, section)) if !section.is_empty() && self.keys(section).is_empty() => {
                self.prune(section, Comments::Stay)
            }
            _ => Ok(()),
        }
    }

    /// Makes a section equal to `map` key by key, which keeps the comments of those that stay.
    fn set_each(
        &mut self,
        path: &[&str],
        map: &serde_json::Map<String, Value>,
    ) -> Result<(), Diagnostic> {
        for (key, value) in map {
            self.set(&[path, &[key]].concat(), value)?;
        }
        let unwanted = self.keys(path).into_iter().filter(|key| !map.contains_key(*key));
        for key in unwanted.map(str::to_owned).collect::<Vec<_>>() {
            self.remove(&[path, &[&key]].concat(), Comments::Stay)?;
        }
        Ok(())
    }

    /// Keeps `text` if it differs in meaning only by having `value`, or nothing, at `path`.
    fn accept(
        &mut self,
        text: Option<String>,
        path: &[&str],
        value: Option<&Value>,
    ) -> Result<(), Diagnostic> {
        let intended = changed(self.value.clone(), path, value);
        let edited =
            text.and_then(|text| Self::parse(&self.path, &(self.bom.clone() + &text)).ok());
        *self =
            edited.filter(|edited| means_the_same(&edited.value, &intended)).ok_or_else(|| {
                let message = format!("`{}` can't be edited without changing more", path.join("."));
                self.problem(path, message, "edit it by hand, and mind any anchors or aliases")
            })?;
        Ok(())
    }

    /// The start of `path` that holds a value where a section would have to be.
    fn blocked_at<'path>(&self, path: &'path [&'path str]) -> Option<&'path [&'path str]> {
        (1..path.len()).map(|end| &path[..end]).find(|section| {
            self.get(section).is_some_and(|value| !value.is_object() && !value.is_null())
        })
    }

    fn has_lines_in(&self, section: &[&str]) -> bool {
        !self.is_json() && !self.yaml().is_in_flow(section)
    }

    fn is_json(&self) -> bool {
        layers::is_json(&self.path, &self.text)
    }

    fn yaml(&self) -> Yaml<'_> {
        Yaml { text: &self.text, root: &self.root }
    }
}

/// `value` inside a map for each key of `path`.
pub fn nested(path: &[&str], value: Value) -> Value {
    path.iter().rfold(value, |inner, key| json!({ *key: inner }))
}

fn changed(mut whole: Value, path: &[&str], value: Option<&Value>) -> Value {
    let Some((key, section)) = path.split_last() else { return whole };
    let section = section.iter().fold(&mut whole, |map, key| &mut map[key]);
    match value {
        Some(value) => section[key] = value.clone(),
        None => drop(section.as_object_mut().map(|map| map.shift_remove(*key))),
    }
    whole
}

/// Equality, except that a section is as empty with `{}` as with nothing after its key.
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

//! YAML and JSON with comments, read into one tree that knows where each value was written.

pub mod ignore;
pub mod json;
pub mod violation;
pub mod yaml;

use std::ops::Range;
use std::path::Path;

use serde_json::Value;

use crate::error::Diagnostic;
use crate::util::text;

pub const BOM: &str = "\u{feff}";
/// The deepest nesting that any reader accepts.
pub const MAX_DEPTH: usize = 64;
/// A parsed value takes hundreds of bytes, so the size of a file alone doesn't bound memory.
const MAX_VALUES: usize = 50_000;

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub line: usize,
    /// The bytes that spell the value. Empty for a YAML key with nothing after it.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub key_span: Range<usize>,
    pub node: Node,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
    fix: &'static str,
}

/// Holds a document to its limits, one value at a time.
#[derive(Default)]
struct Census {
    values: usize,
}

impl Node {
    /// What a file without content holds.
    pub fn empty() -> Self {
        Self { kind: Kind::Scalar(Value::Null), line: 1, span: 0..0 }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Scalar(Value::Null))
    }

    /// The entries of a map; none for anything else.
    pub fn entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// The entry at `path` below this map.
    pub fn entry_at(&self, path: &[&str]) -> Option<&Entry> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(self.entry(first)?, |entry, key| entry.node.entry(key))
    }

    /// The line of the deepest part of `path` that the document has.
    pub fn line_of(&self, path: &[impl AsRef<str>]) -> usize {
        let (mut node, mut line) = (self, self.line);
        for step in path.iter().map(AsRef::as_ref) {
            let next = match &node.kind {
                Kind::List(items) => step
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .map(|item| (item, item.line)),
                _ => node.entry(step).map(|entry| (&entry.node, entry.line)),
            };
            let Some(next) = next else { break };
            (node, line) = next;
        }
        line
    }

    pub fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::List(items) => items.iter().map(Self::to_value).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.node.to_value())).collect()
            }
        }
    }
}

impl SyntaxError {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), fix: "mend the syntax there" }
    }

    fn over_limit(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), fix: "make it simpler, or split it" }
    }

    pub fn in_file(self, path: &Path) -> Diagnostic {
        Diagnostic::new(path, self.message, self.fix).at(self.line)
    }
}

impl Census {
    fn count(&mut self, depth: usize, line: usize) -> Result<(), SyntaxError> {
        self.values += 1;
        let excess = if depth > MAX_DEPTH {
            format!("nested deeper than {MAX_DEPTH} levels")
        } else if self.values > MAX_VALUES {
            format!("holds more than {MAX_VALUES} values")
        } else {
            return Ok(());
        };
        Err(SyntaxError::over_limit(line, excess))
    }
}

/// Refuses a key written twice: readers disagree on which one counts.
fn check_unique(entries: &[Entry]) -> Result<(), SyntaxError> {
    let mut seen = std::collections::BTreeSet::new();
    match entries.iter().find(|entry| !seen.insert(&entry.key)) {
        Some(entry) => {
            let key = text::clip(&entry.key, 80);
            Err(SyntaxError::new(entry.line, format!("the key `{key}` is written twice")))
        }
        None => Ok(()),
    }
}

/// The text of a file, or a problem that names its encoding. A BOM is kept.
pub fn decode(path: &Path, bytes: Vec<u8>) -> Result<String, Diagnostic> {
    const FIX: &str = "save it as UTF-8";
    if let [0xFF, 0xFE, ..]
    | [0xFE, 0xFF, ..]
    | [1..=127, 0, 1..=127, 0, ..]
    | [0, 1..=127, 0, 1..=127, ..] = bytes[..]
    {
        return Err(Diagnostic::new(path, "is UTF-16", FIX).at(1));
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = text::line_of(error.as_bytes(), error.utf8_error().valid_up_to());
        Diagnostic::new(path, "is not valid UTF-8", FIX).at(line)
    })
}

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches(BOM)
}

/// The line break to write in `text`: the one that its first line has.
pub fn line_break(text: &str) -> &'static str {
    let first = text.split_inclusive('\n').next().unwrap_or_default();
    if first.ends_with("\r\n") { "\r\n" } else { "\n" }
}

/// The value at `path` below `value`.
pub fn lookup<'v>(value: &'v Value, path: &[impl AsRef<str>]) -> Option<&'v Value> {
    path.iter().try_fold(value, |value, step| value.get(step.as_ref()))
}

/// Each value below the map `value` that has no keys of its own, with its path.
pub fn leaves(value: &Value) -> Vec<(Vec<&str>, &Value)> {
    let mut found = Vec::new();
    for (key, value) in value.as_object().into_iter().flatten() {
        let below = leaves(value);
        if below.is_empty() {
            found.push((vec![key.as_str()], value));
        }
        found.extend(
            below.into_iter().map(|(path, leaf)| ([vec![key.as_str()], path].concat(), leaf)),
        );
    }
    found
}

/// A list of names as people write one: a list, or one string with commas.
pub fn names(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().filter_map(scalar_text).collect(),
        value => scalar_text(value)
            .iter()
            .flat_map(|names| names.split(','))
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect(),
    }
}

/// A string, number or boolean, as text.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A number that is whole and not negative, whether it is written `5` or `5.0`.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // The filter rules both out.
pub fn whole_number(value: &Value) -> Option<u64> {
    let is_whole = |number: &f64| number.fract() == 0.0 && (0.0..9e15).contains(number);
    value.as_u64().or_else(|| value.as_f64().filter(is_whole).map(|number| number as u64))
}

//! The tree that a YAML or JSON file is parsed into.

use std::ops::Range;

use serde_json::Value;

/// A value of a parsed file, and where it is written.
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

/// One key of a map, and its value.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub key_span: Range<usize>,
    pub node: Node,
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
        let mut entry = self.entry(first)?;
        for key in rest {
            entry = entry.node.entry(key)?;
        }
        Some(entry)
    }

    /// The line of the deepest part of `path` that the document has.
    pub fn line_of(&self, path: &[impl AsRef<str>]) -> usize {
        let (mut node, mut line) = (self, self.line);
        for step in path {
            let step = step.as_ref();
            if let Kind::List(items) = &node.kind {
                let Ok(index) = step.parse::<usize>() else { break };
                let Some(item) = items.get(index) else { break };
                (node, line) = (item, item.line);
            } else {
                let Some(entry) = node.entry(step) else { break };
                (node, line) = (&entry.node, entry.line);
            }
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

//! Changing YAML as text, so that every other line stays as its author wrote it.
//!
//! Each method returns the whole new text. None of them has to be right for every form that YAML
//! allows, since `EditableFile` reads the result back before it keeps it.

use std::ops::Range;

use serde_json::{Value, json};

use crate::document::{self, Entry, Kind, Node, yaml};

/// What becomes of the comments above a key that is removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comments {
    Keep,
    Remove,
}

/// The text of a YAML file, and the tree that it was parsed into.
pub struct YamlEditor<'a> {
    pub text: &'a str,
    pub root: &'a Node,
}

impl YamlEditor<'_> {
    /// Gives `path` a value, adding whatever sections it lacks.
    pub fn set(&self, path: &[&str], value: &Value) -> String {
        let mut depth = 0;
        while depth < path.len() && self.written_entry(&path[..=depth]).is_some() {
            depth += 1;
        }
        let (section, missing) = path.split_at(depth);
        let Some((key, below)) = missing.split_first() else {
            return match self.written_entry(path) {
                Some(entry) => self.replace_value(entry, value),
                None => self.text.to_owned(),
            };
        };
        let value = nested(below, value.clone());
        if self.is_in_flow(section) {
            return self.add_in_flow(section, key, &value);
        }
        let margin = " ".repeat(self.inner_column(section));
        let lines = yaml::block(key, &value, self.indent_step());
        let mut lines: Vec<String> = lines.iter().map(|line| margin.clone() + line).collect();
        if let Some(last) = written_entries(self.section_node(section)).pop()
            && has_blank_line_above(self.text, last) == Some(true)
        {
            lines.insert(0, String::new());
        }
        self.add_lines(section, None, &lines)
    }

    /// Adds `entry` of `source` with its comments to `section`, after the key `after` or last.
    pub fn insert_copy(
        &self,
        source: &str,
        entry: &Entry,
        section: &[&str],
        after: Option<&str>,
    ) -> String {
        let mut lines = reindented(source, entry, self.inner_column(section), self.indent_step());
        let has_blank_line_above =
            has_blank_line_above(source, entry).unwrap_or(section.is_empty());
        if has_blank_line_above && !self.section_node(section).entries().is_empty() {
            lines.insert(0, String::new());
        }
        self.add_lines(section, after, &lines)
    }

    pub fn remove(&self, path: &[&str], comments: Comments) -> String {
        let Some(entry) = self.written_entry(path) else { return self.text.to_owned() };
        let section = &path[..path.len() - 1];
        if self.is_in_flow(section) {
            return self.remove_in_flow(self.section_node(section), entry);
        }
        let offsets = EntryOffsets::of(self.text, entry);
        if comments == Comments::Keep {
            let mut kept = String::new();
            // An emptied section still holds the comments of the keys that it had.
            if entry.node.is_null() {
                let indent = &self.text[offsets.start..entry.key_span.start];
                for line in self.text[offsets.body..offsets.end].split_inclusive('\n') {
                    if is_comment(line) {
                        kept.push_str(indent);
                        kept.push_str(line.trim_start());
                    }
                }
            }
            return self.with_replaced(offsets.start..offsets.end, &kept);
        }
        let mut start = offsets.comments;
        if let Some(line_above) = self.text[..start].split_inclusive('\n').next_back()
            && line_above.trim().is_empty()
        {
            start -= line_above.len();
        }
        self.with_replaced(start..offsets.end, "")
    }

    /// Whether the keys of `section` stand between braces, which YAML calls flow style. An empty
    /// `{}` doesn't count, since lines can replace it.
    pub fn is_in_flow(&self, section: &[&str]) -> bool {
        (0..=section.len())
            .map(|end| self.section_node(&section[..end]))
            .any(|node| is_flow(self.text, node) && !node.entries().is_empty())
    }

    fn replace_value(&self, entry: &Entry, value: &Value) -> String {
        let (offsets, new_text) = (EntryOffsets::of(self.text, entry), yaml::inline(value));
        let end = value_end(self.text, &entry.node);
        let on_key_line = &self.text[offsets.after_colon..offsets.body];
        if entry.node.span.is_empty() {
            return self
                .with_replaced(offsets.after_colon..offsets.after_colon, &format!(" {new_text}"));
        }
        if has_content(on_key_line) {
            let start = offsets.body - on_key_line.trim_start().len();
            return self.with_replaced(start..end.max(start), &new_text);
        }
        let below = offsets.body..line_end(self.text, end);
        match (&entry.node.kind, value) {
            (Kind::List(old), Value::Array(new))
                if !new.is_empty() && !is_flow(self.text, &entry.node) =>
            {
                self.with_replaced_lines(below, &self.list_lines(offsets.body, old, new))
            }
            _ => self.with_replaced(
                offsets.after_colon..below.end,
                &format!(" {new_text}{on_key_line}"),
            ),
        }
    }

    /// The lines of a list that starts at `start`. An item that stays keeps its text and comments.
    fn list_lines(&self, mut start: usize, old: &[Node], new: &[Value]) -> Vec<String> {
        let first = self.text[start..].lines().find(|line| has_content(line));
        let margin = " ".repeat(first.map_or(0, indent));
        let mut written = Vec::new();
        for item in old {
            let end = line_end(self.text, value_end(self.text, item)).max(start);
            written.push((item.to_value(), &self.text[start..end]));
            start = end;
        }
        let mut lines = Vec::new();
        for item in new {
            match written.iter().position(|(value, _)| value == item) {
                Some(index) => lines.extend(written.remove(index).1.lines().map(str::to_owned)),
                None => lines.push(format!("{margin}- {}", yaml::inline(item))),
            }
        }
        lines
    }

    /// Inserts `lines` into `section`, after the key `after` or at the end.
    fn add_lines(&self, section: &[&str], after: Option<&str>, lines: &[String]) -> String {
        let map = self.section_node(section);
        let entries = written_entries(map);
        let previous = entries.iter().find(|entry| Some(entry.key.as_str()) == after);
        if let Some(previous) = previous.or(entries.last()) {
            let end = EntryOffsets::of(self.text, previous).end;
            return self.with_replaced_lines(end..end, lines);
        }
        // The section is empty. If it says so, with `{}` or `null`, that has to go.
        let (empty_marker, end) = match self.written_entry(section) {
            Some(entry) if !map.span.is_empty() => {
                let offsets = EntryOffsets::of(self.text, entry);
                (offsets.after_colon..map.span.end, offsets.end)
            }
            Some(entry) => (0..0, EntryOffsets::of(self.text, entry).end),
            None => (map.span.clone(), self.text.len()),
        };
        let mut text = self.with_replaced_lines(end..end, lines);
        text.replace_range(empty_marker, "");
        text
    }

    fn add_in_flow(&self, section: &[&str], key: &str, value: &Value) -> String {
        let pair = format!("{}: {}", yaml::inline_text(key), yaml::inline(value));
        let entries = written_entries(self.section_node(section));
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else {
            return self.set(section, &nested(&[key], value.clone()));
        };
        let start = line_start(self.text, first.key_span.start);
        let margin = &self.text[start..first.key_span.start];
        if margin.trim().is_empty() {
            // At the end it would need a comma on the line before.
            return self.with_replaced_lines(start..start, &[format!("{margin}{pair},")]);
        }
        self.with_replaced(last.node.span.end..last.node.span.end, &format!(", {pair}"))
    }

    fn remove_in_flow(&self, map: &Node, entry: &Entry) -> String {
        let (start, entries) = (entry.key_span.start, written_entries(map));
        let next = entries.iter().find(|other| other.key_span.start > start);
        let previous = entries.iter().rfind(|other| other.key_span.start < start);
        match (previous, next) {
            (_, Some(next)) => self.with_replaced(start..next.key_span.start, ""),
            (Some(previous), None) => {
                self.with_replaced(previous.node.span.end..entry.node.span.end, "")
            }
            (None, None) => self.with_replaced(map.span.clone(), "{}"),
        }
    }

    /// The column of the keys in `section`.
    fn inner_column(&self, section: &[&str]) -> usize {
        match (written_entries(self.section_node(section)).first(), self.written_entry(section)) {
            (Some(first), _) => column(self.text, first),
            (None, Some(entry)) => column(self.text, entry) + self.indent_step(),
            (None, None) => 0,
        }
    }

    fn indent_step(&self) -> usize {
        indent_step(self.text, self.root)
    }

    /// The entry at `path`, if it is written there and not inherited through an alias.
    fn written_entry(&self, path: &[&str]) -> Option<&Entry> {
        let (key, section) = path.split_last()?;
        let map = if section.is_empty() { self.root } else { &self.written_entry(section)?.node };
        written_entries(map).into_iter().find(|entry| entry.key == *key)
    }

    /// The value of `section`, or the root if there is no such entry.
    fn section_node(&self, section: &[&str]) -> &Node {
        self.written_entry(section).map_or(self.root, |entry| &entry.node)
    }

    fn with_replaced_lines(&self, range: Range<usize>, lines: &[String]) -> String {
        let line_break = document::line_break(self.text);
        let is_mid_line = line_start(self.text, range.start) != range.start;
        let opening = if is_mid_line { line_break } else { "" };
        self.with_replaced(range, &[opening, &lines.join(line_break), line_break].concat())
    }

    fn with_replaced(&self, range: Range<usize>, replacement: &str) -> String {
        [&self.text[..range.start], replacement, &self.text[range.end..]].concat()
    }
}

/// `value` inside a map for each key of `path`.
fn nested(path: &[&str], mut value: Value) -> Value {
    for key in path.iter().rev() {
        value = json!({ *key: value });
    }
    value
}

/// The byte offsets of the parts of an entry in a block map, in rising order.
struct EntryOffsets {
    /// The first of the comment lines directly above the key.
    comments: usize,
    /// The start of the key's line.
    start: usize,
    after_colon: usize,
    /// The start of the line after the key's.
    body: usize,
    /// The start of the line after the value, and after any comments indented below it.
    end: usize,
}

impl EntryOffsets {
    fn of(text: &str, entry: &Entry) -> Self {
        let (start, column) = (line_start(text, entry.key_span.start), column(text, entry));
        let above = text[..start].split_inclusive('\n').rev();
        let above = above.take_while(|line| is_comment(line) && indent(line) <= column);
        let after_value = line_end(text, value_end(text, &entry.node));
        let below = text[after_value..].split_inclusive('\n');
        let below = below.take_while(|line| is_comment(line) && indent(line) > column);
        Self {
            comments: start - above.map(str::len).sum::<usize>(),
            start,
            after_colon: after_colon(text, entry),
            body: line_end(text, entry.key_span.end),
            end: after_value + below.map(str::len).sum::<usize>(),
        }
    }
}

/// The entries that are written in `map` itself, and not inherited through an alias or `<<`.
fn written_entries(map: &Node) -> Vec<&Entry> {
    map.entries().iter().filter(|entry| map.span.contains(&entry.key_span.start)).collect()
}

/// Whether `node` is written in braces or brackets.
fn is_flow(text: &str, node: &Node) -> bool {
    text[node.span.clone()].starts_with(['{', '['])
}

/// The spaces that the file adds for each level.
fn indent_step(text: &str, root: &Node) -> usize {
    for entry in written_entries(root) {
        let below = &text[EntryOffsets::of(text, entry).body..];
        let Some(next_line) = below.lines().find(|line| has_content(line)) else { continue };
        let step = indent(next_line).saturating_sub(column(text, entry));
        if step > 0 {
            return step;
        }
    }
    2
}

/// The lines of `entry` with its comments, moved to `column` and indented by `step` a level.
fn reindented(text: &str, entry: &Entry, column: usize, step: usize) -> Vec<String> {
    let offsets = EntryOffsets::of(text, entry);
    let own_column = self::column(text, entry);
    let mut lines = shifted_lines(text, offsets.comments..offsets.body, own_column, column);
    let first_below = text[offsets.body..offsets.end].lines().find(|line| has_content(line));
    let (from, to) = match first_below.map(indent) {
        Some(inner) if inner > own_column => (inner, column + step),
        _ => (own_column, column),
    };
    let mut copied_up_to = offsets.body;
    let inner_entries =
        if is_flow(text, &entry.node) { Vec::new() } else { written_entries(&entry.node) };
    for inner in inner_entries {
        let inner_offsets = EntryOffsets::of(text, inner);
        lines.extend(shifted_lines(text, copied_up_to..inner_offsets.comments, from, to));
        lines.extend(reindented(text, inner, to, step));
        copied_up_to = inner_offsets.end;
    }
    lines.extend(shifted_lines(text, copied_up_to..offsets.end, from, to));
    lines
}

fn column(text: &str, entry: &Entry) -> usize {
    entry.key_span.start - line_start(text, entry.key_span.start)
}

/// Whether a blank line stands above `entry` and its comments. `None` at the top of the file.
fn has_blank_line_above(text: &str, entry: &Entry) -> Option<bool> {
    let above = text[..EntryOffsets::of(text, entry).comments].lines().next_back();
    above.map(|line| line.trim().is_empty())
}

/// The offset after the key's colon, or after the key if its line has none, as in `{a}` or `? a`.
fn after_colon(text: &str, entry: &Entry) -> usize {
    let after_key = text[entry.key_span.end..].trim_start_matches([' ', '\t']);
    match after_key.strip_prefix(':') {
        Some(rest) => text.len() - rest.len(),
        None => entry.key_span.end,
    }
}

/// Where `node` ends, without the blank lines that the parser counts to a block of text.
fn value_end(text: &str, node: &Node) -> usize {
    text[..node.span.end].trim_end_matches([' ', '\t', '\r', '\n']).len()
}

fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |line_break| line_break + 1)
}

/// The offset after the line that holds `offset`, line break included.
fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find('\n').map_or(text.len(), |line_break| offset + line_break + 1)
}

fn has_content(line: &str) -> bool {
    !line.trim().is_empty() && !is_comment(line)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// The lines in `range`, each moved sideways as far as from column `from` to column `to`.
fn shifted_lines(text: &str, range: Range<usize>, from: usize, to: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.get(range).unwrap_or_default().lines() {
        let content = line.trim_start_matches(' ');
        if content.is_empty() {
            lines.push(String::new());
        } else {
            let new_indent = (indent(line) + to).saturating_sub(from);
            lines.push(" ".repeat(new_indent) + content);
        }
    }
    lines
}

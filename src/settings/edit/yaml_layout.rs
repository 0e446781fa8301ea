//! Finding where an entry of a YAML file starts and ends, and how it is indented.

use std::ops::Range;

use crate::document::{Entry, Node};

/// The byte offsets of the parts of an entry in a block map, in rising order.
pub struct EntryOffsets {
    /// The first of the comment lines directly above the key.
    pub comments: usize,
    /// The start of the key's line.
    pub start: usize,
    pub after_colon: usize,
    /// The start of the line after the key's.
    pub body: usize,
    /// The start of the line after the value, and after any comments indented below it.
    pub end: usize,
}

impl EntryOffsets {
    pub fn of(text: &str, entry: &Entry) -> Self {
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
pub fn written_entries(map: &Node) -> Vec<&Entry> {
    map.entries().iter().filter(|entry| map.span.contains(&entry.key_span.start)).collect()
}

/// Whether `node` is written in braces or brackets.
pub fn is_flow(text: &str, node: &Node) -> bool {
    text[node.span.clone()].starts_with(['{', '['])
}

/// The spaces that the file adds for each level.
pub fn indent_step(text: &str, root: &Node) -> usize {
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
pub fn reindented(text: &str, entry: &Entry, column: usize, step: usize) -> Vec<String> {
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

pub fn column(text: &str, entry: &Entry) -> usize {
    entry.key_span.start - line_start(text, entry.key_span.start)
}

/// Whether a blank line stands above `entry` and its comments. `None` at the top of the file.
pub fn has_blank_line_above(text: &str, entry: &Entry) -> Option<bool> {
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
pub fn value_end(text: &str, node: &Node) -> usize {
    text[..node.span.end].trim_end_matches([' ', '\t', '\r', '\n']).len()
}

pub fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |line_break| line_break + 1)
}

/// The offset after the line that holds `offset`, line break included.
pub fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find('\n').map_or(text.len(), |line_break| offset + line_break + 1)
}

pub fn has_content(line: &str) -> bool {
    !line.trim().is_empty() && !is_comment(line)
}

pub fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

pub fn is_comment(line: &str) -> bool {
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

//! Which lines of a YAML file belong to an entry.

use std::ops::Range;

use crate::document::{Entry, Node};

/// Byte offsets of an entry in a block map, in rising order.
pub struct Extent {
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

impl Extent {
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
pub fn own_entries(map: &Node) -> Vec<&Entry> {
    map.entries().iter().filter(|entry| map.span.contains(&entry.key_span.start)).collect()
}

/// Whether `node` is written in braces or brackets.
pub fn is_flow(text: &str, node: &Node) -> bool {
    text[node.span.clone()].starts_with(['{', '['])
}

/// The spaces that the file adds for each level.
pub fn indent_step(text: &str, root: &Node) -> usize {
    let step = |entry: &Entry| {
        let first = text[Extent::of(text, entry).body..].lines().find(|line| has_content(line))?;
        indent(first).checked_sub(column(text, entry)).filter(|step| *step > 0)
    };
    own_entries(root).into_iter().find_map(step).unwrap_or(2)
}

/// The lines of `entry` with its comments, moved to `column` and indented by `step` a level.
pub fn reindented(text: &str, entry: &Entry, column: usize, step: usize) -> Vec<String> {
    let extent = Extent::of(text, entry);
    let own_column = self::column(text, entry);
    let mut lines = shifted(text, extent.comments..extent.body, own_column, column);
    let first_below = text[extent.body..extent.end].lines().find(|line| has_content(line));
    let (from, to) = match first_below.map(indent) {
        Some(inner) if inner > own_column => (inner, column + step),
        _ => (own_column, column),
    };
    let mut done = extent.body;
    for inner in own_entries(&entry.node).into_iter().filter(|_| !is_flow(text, &entry.node)) {
        let inner_extent = Extent::of(text, inner);
        lines.extend(shifted(text, done..inner_extent.comments, from, to));
        lines.extend(reindented(text, inner, to, step));
        done = inner_extent.end;
    }
    lines.extend(shifted(text, done..extent.end, from, to));
    lines
}

pub fn column(text: &str, entry: &Entry) -> usize {
    entry.key_span.start - line_start(text, entry.key_span.start)
}

/// Whether a blank line stands above `entry` and its comments. `None` at the top of the file.
pub fn is_set_apart(text: &str, entry: &Entry) -> Option<bool> {
    let above = text[..Extent::of(text, entry).comments].lines().next_back();
    above.map(|line| line.trim().is_empty())
}

/// The end of the key itself if no colon follows on its line, as in `{a}` or `? a`.
fn after_colon(text: &str, entry: &Entry) -> usize {
    let rest = text[entry.key_span.end..].trim_start_matches([' ', '\t']).strip_prefix(':');
    rest.map_or(entry.key_span.end, |rest| text.len() - rest.len())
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

fn shifted(text: &str, range: Range<usize>, from: usize, to: usize) -> Vec<String> {
    let shift = |line: &str| match line.trim_start_matches(' ') {
        "" => String::new(),
        content => " ".repeat((indent(line) + to).saturating_sub(from)) + content,
    };
    text.get(range).unwrap_or_default().lines().map(shift).collect()
}

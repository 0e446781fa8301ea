//! Changing YAML as text, so that every other line stays as its author wrote it.
//!
//! Each method returns the whole new text. None of them has to be right for every form that YAML
//! allows, since [`super::Draft`] reads the result back before it keeps it.

use std::ops::Range;

use serde_json::Value;

use super::draft::{Comments, nested};
use super::extent::{self, Extent, is_flow, line_end, line_start, own_entries};
use crate::document::{self, Entry, Kind, Node, yaml};

pub struct Yaml<'a> {
    pub text: &'a str,
    pub root: &'a Node,
}

impl Yaml<'_> {
    /// Gives `path` a value, adding whatever sections it lacks.
    pub fn set(&self, path: &[&str], value: &Value) -> String {
        let depth = (1..=path.len()).take_while(|end| self.own(&path[..*end]).is_some()).count();
        let (section, missing) = path.split_at(depth);
        let Some((key, below)) = missing.split_first() else {
            return self.own(path).map_or(self.text.to_owned(), |entry| self.replace(entry, value));
        };
        let value = nested(below, value.clone());
        if self.is_in_flow(section) {
            return self.add_in_flow(section, key, &value);
        }
        let margin = " ".repeat(self.inner_column(section));
        let lines = yaml::block(key, &value, self.step());
        let mut lines: Vec<String> = lines.iter().map(|line| margin.clone() + line).collect();
        let last = own_entries(self.node(section)).pop();
        if last.and_then(|last| extent::is_set_apart(self.text, last)) == Some(true) {
            lines.insert(0, String::new());
        }
        self.add_lines(section, None, &lines)
    }

    /// Adds `entry` of `source` with its comments to `section`, after the key `after` or at the end.
    pub fn graft(
        &self,
        source: &str,
        entry: &Entry,
        section: &[&str],
        after: Option<&str>,
    ) -> String {
        let mut lines = extent::reindented(source, entry, self.inner_column(section), self.step());
        let is_set_apart = extent::is_set_apart(source, entry).unwrap_or(section.is_empty());
        if is_set_apart && !self.node(section).entries().is_empty() {
            lines.insert(0, String::new());
        }
        self.add_lines(section, after, &lines)
    }

    pub fn remove(&self, path: &[&str], comments: Comments) -> String {
        let Some(entry) = self.own(path) else { return self.text.to_owned() };
        let section = &path[..path.len() - 1];
        if self.is_in_flow(section) {
            return self.remove_in_flow(self.node(section), entry);
        }
        let extent = Extent::of(self.text, entry);
        if comments == Comments::Stay {
            // An emptied section still holds the comments of the keys that it had.
            let inside = self.text[extent.body..extent.end]
                .split_inclusive('\n')
                .filter(|_| entry.node.is_null());
            let indent = &self.text[extent.start..entry.key_span.start];
            let kept: String = inside
                .filter(|line| extent::is_comment(line))
                .flat_map(|line| [indent, line.trim_start()])
                .collect();
            return self.splice(extent.start..extent.end, &kept);
        }
        let gap = self.text[..extent.comments].split_inclusive('\n').next_back();
        let gap = gap.filter(|line| line.trim().is_empty()).map_or(0, str::len);
        self.splice(extent.comments - gap..extent.end, "")
    }

    /// Whether the keys of `section` stand between braces. An empty `{}` can give way to lines.
    pub fn is_in_flow(&self, section: &[&str]) -> bool {
        (0..=section.len())
            .map(|end| self.node(&section[..end]))
            .any(|node| is_flow(self.text, node) && !node.entries().is_empty())
    }

    fn replace(&self, entry: &Entry, value: &Value) -> String {
        let (extent, spelled) = (Extent::of(self.text, entry), yaml::inline(value));
        let end = extent::value_end(self.text, &entry.node);
        let on_key_line = &self.text[extent.after_colon..extent.body];
        if entry.node.span.is_empty() {
            return self.splice(extent.after_colon..extent.after_colon, &format!(" {spelled}"));
        }
        if extent::has_content(on_key_line) {
            let start = extent.body - on_key_line.trim_start().len();
            return self.splice(start..end.max(start), &spelled);
        }
        let below = extent.body..line_end(self.text, end);
        match (&entry.node.kind, value) {
            (Kind::List(old), Value::Array(new))
                if !new.is_empty() && !is_flow(self.text, &entry.node) =>
            {
                self.splice_lines(below, &self.items(extent.body, old, new))
            }
            _ => self.splice(extent.after_colon..below.end, &format!(" {spelled}{on_key_line}")),
        }
    }

    /// The lines of a list that starts at `start`. An item that stays keeps its text and comments.
    fn items(&self, mut start: usize, old: &[Node], new: &[Value]) -> Vec<String> {
        let first = self.text[start..].lines().find(|line| extent::has_content(line));
        let margin = " ".repeat(first.map_or(0, extent::indent));
        let mut written = Vec::new();
        for item in old {
            let end = line_end(self.text, extent::value_end(self.text, item)).max(start);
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

    fn add_lines(&self, section: &[&str], after: Option<&str>, lines: &[String]) -> String {
        let map = self.node(section);
        let entries = own_entries(map);
        let previous = entries.iter().find(|entry| Some(entry.key.as_str()) == after);
        if let Some(previous) = previous.or(entries.last()) {
            let end = Extent::of(self.text, previous).end;
            return self.splice_lines(end..end, lines);
        }
        // The section is empty. If it says so, with `{}` or `null`, that has to go.
        let (spelling, end) = match self.own(section) {
            Some(entry) if !map.span.is_empty() => {
                let extent = Extent::of(self.text, entry);
                (extent.after_colon..map.span.end, extent.end)
            }
            Some(entry) => (0..0, Extent::of(self.text, entry).end),
            None => (map.span.clone(), self.text.len()),
        };
        let mut text = self.splice_lines(end..end, lines);
        text.replace_range(spelling, "");
        text
    }

    fn add_in_flow(&self, section: &[&str], key: &str, value: &Value) -> String {
        let pair = format!("{}: {}", yaml::inline_text(key), yaml::inline(value));
        let entries = own_entries(self.node(section));
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else {
            return self.set(section, &nested(&[key], value.clone()));
        };
        let start = line_start(self.text, first.key_span.start);
        let margin = &self.text[start..first.key_span.start];
        if margin.trim().is_empty() {
            // At the end it would need a comma on the line before.
            return self.splice_lines(start..start, &[format!("{margin}{pair},")]);
        }
        self.splice(last.node.span.end..last.node.span.end, &format!(", {pair}"))
    }

    fn remove_in_flow(&self, map: &Node, entry: &Entry) -> String {
        let (start, entries) = (entry.key_span.start, own_entries(map));
        let next = entries.iter().find(|other| other.key_span.start > start);
        let previous = entries.iter().rfind(|other| other.key_span.start < start);
        match (previous, next) {
            (_, Some(next)) => self.splice(start..next.key_span.start, ""),
            (Some(previous), None) => self.splice(previous.node.span.end..entry.node.span.end, ""),
            (None, None) => self.splice(map.span.clone(), "{}"),
        }
    }

    /// The column of the keys in `section`.
    fn inner_column(&self, section: &[&str]) -> usize {
        match (own_entries(self.node(section)).first(), self.own(section)) {
            (Some(first), _) => extent::column(self.text, first),
            (None, Some(entry)) => extent::column(self.text, entry) + self.step(),
            (None, None) => 0,
        }
    }

    fn step(&self) -> usize {
        extent::indent_step(self.text, self.root)
    }

    fn own(&self, path: &[&str]) -> Option<&Entry> {
        let (key, section) = path.split_last()?;
        let map = if section.is_empty() { self.root } else { &self.own(section)?.node };
        own_entries(map).into_iter().find(|entry| entry.key == *key)
    }

    fn node(&self, section: &[&str]) -> &Node {
        self.own(section).map_or(self.root, |entry| &entry.node)
    }

    fn splice_lines(&self, range: Range<usize>, lines: &[String]) -> String {
        let line_break = document::line_break(self.text);
        let is_mid_line = line_start(self.text, range.start) != range.start;
        let opening = if is_mid_line { line_break } else { "" };
        self.splice(range, &[opening, &lines.join(line_break), line_break].concat())
    }

    fn splice(&self, range: Range<usize>, replacement: &str) -> String {
        [&self.text[..range.start], replacement, &self.text[range.end..]].concat()
    }
}

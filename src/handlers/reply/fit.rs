//! Making content fit a page. A host shows a model the text of a result, its structure as JSON, or
//! both as JSON. So every size is measured as JSON, which is never the smaller.

use std::borrow::Cow;

use serde_json::Value;

use super::json_size;
use crate::util::text;

/// Room for the summary, and for the keys and words that no other measure counts.
pub const RESERVED_BYTES: usize = 400;
/// The host `opencode` cuts a result after 2,000 lines, however short they are.
const MAX_LINES: usize = 1_900;
/// A page that was configured to be larger than any host's default gets more lines too.
const BYTES_PER_LINE: usize = 17;

/// The start of `text` that fits a page of which `used` bytes are taken. It ends with a line,
/// unless the first line alone is too long. It is never empty, or paging would never end.
pub fn first_lines(text: &str, page_bytes: usize, used: usize) -> &str {
    if page_bytes == usize::MAX {
        return text;
    }
    let start = json_prefix(text, page_bytes.saturating_sub(used).max(page_bytes / 8));
    let max_lines = MAX_LINES.max(page_bytes / BYTES_PER_LINE);
    if let Some(end) = memchr::memchr_iter(b'\n', start.as_bytes()).nth(max_lines - 1) {
        return &start[..=end];
    }
    if start.len() == text.len() {
        return text;
    }
    match start.rfind('\n').or_else(|| start.rfind('\r')) {
        Some(end) => &start[..=end],
        None => start,
    }
}

/// `text`, cut with an ellipsis if it takes more than `room` bytes inside a JSON string.
pub fn json_clip(text: &str, room: usize) -> Cow<'_, str> {
    let start = json_prefix(text, room);
    if start.len() == text.len() { text.into() } else { format!("{start}…").into() }
}

/// The longest start of `text` that takes at most `room` bytes inside a JSON string.
fn json_prefix(text: &str, room: usize) -> &str {
    let mut size = 0;
    for (position, byte) in text.bytes().enumerate() {
        size += match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 0x08 | 0x0c => 2,
            0..0x20 => 6,
            _ => 1,
        };
        if size > room {
            return text::prefix(text, position);
        }
    }
    text
}

/// How many of the first `items` fit in `room`.
pub fn count_within<Item>(items: &[Item], room: usize, size_of: impl Fn(&Item) -> usize) -> usize {
    let mut used = 0;
    for (index, item) in items.iter().enumerate() {
        used += size_of(item);
        if used > room {
            return index;
        }
    }
    items.len()
}

/// Cuts the longest texts and lists in `value` until it fits in `room`, or all of them are short.
pub fn shorten(value: &mut Value, room: usize) {
    const SHORT_BYTES: usize = 128;
    let mut limit = room;
    while json_size(value) > room && limit >= SHORT_BYTES {
        cut_parts(value, limit);
        limit -= limit / 4;
    }
}

fn cut_parts(value: &mut Value, limit: usize) {
    match value {
        Value::String(text) => *text = text::clip(text, limit).into_owned(),
        Value::Array(items) => {
            items.truncate(count_within(items, limit, |item| json_size(item) + 1));
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                cut_parts(field, limit);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measures_each_character_as_json_does() {
        for character in ('\0'..='\u{ff}').chain(['界', '\u{2028}', '😀']) {
            let text = character.to_string();
            let size = json_size(&text) - 2;
            assert_eq!(json_prefix(&text, size), text);
            assert_eq!(json_prefix(&text, size - 1), "");
        }
    }
}

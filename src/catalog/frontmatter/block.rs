//! Finding the frontmatter between its two `---` lines.

use super::recover;

/// How a comment of one line starts, as tools and people write one above the frontmatter.
const LINE_COMMENTS: [&str; 3] = ["#", "//", "[//]:"];

/// The frontmatter as written.
pub struct Block<'text> {
    /// What lies between the two fences.
    pub yaml: &'text str,
    /// The line of the opening fence.
    pub line: usize,
    pub body: &'text str,
    /// Whether a comment stands above it, which hides it from most readers.
    pub follows_comment: bool,
}

impl<'text> Block<'text> {
    /// The block that `text` starts with, after any comments. The error is the line of a fence that
    /// is never closed.
    pub fn find(text: &'text str) -> Result<Option<Self>, usize> {
        let content = skip_comments(text);
        let content_start = text.len() - content.len();
        let follows_comment = content.len() < text.trim_start().len();
        let mut lines = lines(text);
        let first = lines
            .by_ref()
            .enumerate()
            .find(|(_, (start, line))| start + line.len() > content_start);
        let Some((index, (start, opening))) = first else { return Ok(None) };
        if opening.trim() != "---" {
            return Ok(None);
        }
        let Some((end, closing)) = lines.find(|(_, line)| matches!(line.trim_end(), "---" | "..."))
        else {
            return if follows_comment { Ok(None) } else { Err(index + 1) };
        };
        let yaml = &text[start + opening.len()..end];
        // Below a heading or a comment, `---` may as well be a rule across the page.
        if follows_comment && !recover::starts_with_fields(yaml) {
            return Ok(None);
        }
        Ok(Some(Self {
            yaml,
            line: index + 1,
            body: &text[end + closing.len()..],
            follows_comment,
        }))
    }
}

/// `text` from its first character that is neither white space nor part of a comment.
fn skip_comments(text: &str) -> &str {
    let mut rest = text.trim_start();
    loop {
        let after_comment = if rest.starts_with("<!--") {
            rest.split_once("-->")
        } else if LINE_COMMENTS.iter().any(|start| rest.starts_with(start)) {
            rest.split_once(['\n', '\r'])
        } else {
            None
        };
        let Some((_, after)) = after_comment else { return rest };
        rest = after.trim_start();
    }
}

/// Each line with its offset and its ending, which may be LF, CRLF or CR.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let length = match memchr::memchr2(b'\n', b'\r', rest.as_bytes()) {
            Some(end) if rest[end..].starts_with("\r\n") => end + 2,
            Some(end) => end + 1,
            None if rest.is_empty() => return None,
            None => rest.len(),
        };
        start += length;
        Some((start - length, &rest[..length]))
    })
}

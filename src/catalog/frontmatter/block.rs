//! Finding the frontmatter between its two `---` lines.

/// The frontmatter as written.
pub struct Block<'text> {
    /// What lies between the two fences.
    pub yaml: &'text str,
    /// The line of the opening fence.
    pub line: usize,
    pub body: &'text str,
}

impl<'text> Block<'text> {
    /// The block that `text` starts with. The error is the line of a fence that is never closed.
    pub fn find(text: &'text str) -> Result<Option<Self>, usize> {
        let mut lines = lines(text);
        let first = lines.by_ref().enumerate().find(|(_, (_, line))| !line.trim().is_empty());
        let Some((index, (start, opening))) = first else { return Ok(None) };
        if opening.trim() != "---" {
            return Ok(None);
        }
        let (end, closing) =
            lines.find(|(_, line)| matches!(line.trim_end(), "---" | "...")).ok_or(index + 1)?;
        Ok(Some(Self {
            yaml: &text[start + opening.len()..end],
            line: index + 1,
            body: &text[end + closing.len()..],
        }))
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

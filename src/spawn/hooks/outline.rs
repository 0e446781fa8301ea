//! The sections of a prompt as hooks see them: line by line, not as a Markdown parser would.

use std::ops::Range;

pub struct Outline {
    /// The lines that are level-two headings, outside code fences and HTML comments.
    pub headings: Vec<Range<usize>>,
    /// What would close the fence or comment that the text leaves open.
    pub missing_end: Option<String>,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let mut headings = Vec::new();
        let mut open_fence: Option<&str> = None;
        let mut is_in_comment = false;
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            let (marks, rest) = split_fence_marks(line.trim());
            if let Some(fence) = open_fence {
                if marks.starts_with(fence) && rest.is_empty() {
                    open_fence = None;
                }
            } else if !is_in_comment && marks.len() >= 3 && !rest.contains('`') {
                open_fence = Some(marks);
            } else {
                if !is_in_comment && (line.starts_with("## ") || line.starts_with("##\t")) {
                    headings.push(start..start + line.len());
                }
                match (line.rfind("<!--"), line.rfind("-->")) {
                    (Some(opened), Some(closed)) => is_in_comment = opened > closed,
                    (Some(_), None) => is_in_comment = true,
                    (None, Some(_)) => is_in_comment = false,
                    (None, None) => {}
                }
            }
            start += line.len();
        }
        let missing_end = match open_fence {
            Some(fence) => Some(fence.to_owned()),
            None if is_in_comment => Some("-->".to_owned()),
            None => None,
        };
        Self { headings, missing_end }
    }
}

/// Splits `line` after the backticks or the tildes that it starts with.
fn split_fence_marks(line: &str) -> (&str, &str) {
    let rest = match line.chars().next() {
        Some(mark @ ('`' | '~')) => line.trim_start_matches(mark),
        _ => line,
    };
    line.split_at(line.len() - rest.len())
}

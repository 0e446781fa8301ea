//! Reading TOML, with errors that name a line.

use std::ops::Range;
use std::path::Path;

use toml_edit::Document;

use crate::error::Diagnostic;
use crate::util::text;

pub fn parse<'text>(path: &Path, text: &'text str) -> Result<Document<&'text str>, Diagnostic> {
    Document::parse(text).map_err(|error| {
        let message = format!("not valid TOML: {}", error.message());
        Diagnostic::new(path, message, "mend the syntax there").at(line(text, error.span()))
    })
}

/// The line of `text` on which `span` starts.
pub fn line(text: &str, span: Option<Range<usize>>) -> usize {
    text::line_of(text.as_bytes(), span.unwrap_or_default().start)
}

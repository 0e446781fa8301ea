//! The encoding of a text file: UTF-8, its byte order mark (BOM) and its line breaks.

use std::borrow::Cow;
use std::path::Path;

use crate::error::Diagnostic;
use crate::util::text;

pub const BOM: &str = "\u{feff}";

/// Turns the bytes of a file into text, or says which encoding is wrong. A BOM is kept.
pub fn decode(path: &Path, bytes: Vec<u8>) -> Result<String, Diagnostic> {
    const FIX: &str = "save it as UTF-8";
    if let [0xFF, 0xFE, ..]
    | [0xFE, 0xFF, ..]
    | [1..=127, 0, 1..=127, 0, ..]
    | [0, 1..=127, 0, 1..=127, ..] = bytes[..]
    {
        return Err(Diagnostic::new(path, "is UTF-16", FIX).at(1));
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = text::line_of(error.as_bytes(), error.utf8_error().valid_up_to());
        Diagnostic::new(path, "is not valid UTF-8", FIX).at(line)
    })
}

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches(BOM)
}

/// `text` with LF for each line break that is CRLF or CR.
pub fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if !text.contains('\r') {
        return text.into();
    }
    text.replace("\r\n", "\n").replace('\r', "\n").into()
}

/// The line break to write in `text`: the one that its first line has.
pub fn line_break(text: &str) -> &'static str {
    let first = text.split_inclusive('\n').next().unwrap_or_default();
    if first.ends_with("\r\n") { "\r\n" } else { "\n" }
}

//! Making a file's text safe to show to the person who reviews it.

use super::{hidden_text, secrets};

/// `text` with its secrets masked and its invisible characters spelled out. Lines keep their
/// numbers. Control characters are left to the console.
pub fn for_display(text: &str) -> String {
    hidden_text::spell_out(&secrets::mask(text))
}

//! Reading a field that says yes or no.

use serde_json::Value;

use crate::document;

/// Yes or no, in any of the spellings that YAML has had for them, quoted or not.
pub fn read_flag(value: &Value) -> Option<bool> {
    match document::scalar_text(value)?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Whether `source`, however broken, has `key` followed by a colon and `value` outside a comment.
pub fn says(source: &str, key: &str, value: bool) -> bool {
    source.split(['\n', '\r']).any(|line| {
        let code = line.split('#').next().unwrap_or(line);
        let Some((_, after_key)) = code.split_once(key) else { return false };
        let Some(written) = after_key.trim_start_matches(['"', '\'', ' ']).strip_prefix(':') else {
            return false;
        };
        let mut words = written.split(|character: char| !character.is_alphanumeric());
        words.find(|word| !word.is_empty()).and_then(|word| read_flag(&word.into())) == Some(value)
    })
}

//! What both parsers refuse although its syntax is valid: too deep, too large, or a repeated key.

use std::collections::BTreeSet;

use super::node::Entry;
use super::syntax_error::SyntaxError;
use crate::util::text;

/// The deepest nesting that any reader accepts.
pub const MAX_DEPTH: usize = 64;

/// A parsed value takes hundreds of bytes, so the size of a file alone doesn't bound memory.
const MAX_VALUES: usize = 50_000;

/// Counts the values of a document while it is parsed, and fails when a limit is passed.
#[derive(Default)]
pub struct ValueCounter {
    values: usize,
}

impl ValueCounter {
    pub fn count(&mut self, depth: usize, line: usize) -> Result<(), SyntaxError> {
        self.values += 1;
        if depth > MAX_DEPTH {
            let message = format!("nested deeper than {MAX_DEPTH} levels");
            return Err(SyntaxError::over_limit(line, message));
        }
        if self.values > MAX_VALUES {
            let message = format!("holds more than {MAX_VALUES} values");
            return Err(SyntaxError::over_limit(line, message));
        }
        Ok(())
    }
}

/// Refuses a key written twice: readers disagree on which one counts.
pub fn check_unique_keys(entries: &[Entry]) -> Result<(), SyntaxError> {
    let mut seen = BTreeSet::new();
    for entry in entries {
        if !seen.insert(&entry.key) {
            let key = text::clip(&entry.key, 80);
            return Err(SyntaxError::new(entry.line, format!("the key `{key}` is written twice")));
        }
    }
    Ok(())
}

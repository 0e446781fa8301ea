//! What to do about the failures that keep an agent's program from starting its work.

/// Words that a program says, in lower case, and the fix.
const HINTS: [(&str, &str); 0] = [];

/// The fix for the failure that `message` describes, if it is a known one.
pub fn for_failure(message: &str) -> Option<&'static str> {
    let message = message.to_lowercase();
    HINTS.iter().find(|(words, _)| message.contains(words)).map(|(_, hint)| *hint)
}

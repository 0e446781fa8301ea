//! What the content rules have in common.

use regex::Regex;

/// One place in a file that a rule has found.
pub struct Match {
    /// In bytes from the start of the text.
    pub offset: usize,
    pub message: String,
}

impl Match {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }
}

/// Compiles a pattern that is written in the source. Matching takes time linear in the text.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the tests use every pattern")
}

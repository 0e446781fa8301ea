//! Small helpers for text, money and redaction. They know nothing of the rest of the crate.

pub mod money;
pub mod redact;
pub mod text;

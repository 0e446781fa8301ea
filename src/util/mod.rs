//! Small helpers for text, money and redaction. They know nothing of the rest of the crate.

pub mod money;
pub mod redact;
pub mod text;

use serde::Serialize;
use sha2::{Digest, Sha256};

/// The SHA-256 of `value` as JSON, in hex. The state folder keeps it in place of commands and of
/// callers' text.
pub fn digest(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}

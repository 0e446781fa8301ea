//! The hash that the state folder keeps in place of commands and of callers' text.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// The SHA-256 of `value` as JSON, in hex.
pub fn digest(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}

//! The signatures of requests and replies, and the headers that carry them.

use subtle::ConstantTimeEq;

use crate::gates::key::Key;

/// The client's id, or with a shared secret any name that the sender gives itself.
pub const KERNEL: &str = "x-mcp-kernel";
pub const TIMESTAMP: &str = "x-mcp-timestamp";
pub const NONCE: &str = "x-mcp-nonce";
pub const SIGNATURE: &str = "x-mcp-signature";
/// In a stream, the comment line before each event is this and the signature.
pub const SIGNATURE_COMMENT: &str = ": signature=";

/// Signs one request and its replies. The nonce ties them together.
#[derive(Clone)]
pub struct MessageSigner {
    pub key: Key,
    pub nonce: String,
}

/// An HMAC-SHA256. It has no `Debug` or `Display`, so that it can't get into a log by mistake.
pub struct Signature([u8; 32]);

impl MessageSigner {
    pub fn sign_request(&self, timestamp: &str, body: &[u8]) -> Signature {
        self.sign(timestamp, body)
    }

    /// No timestamp reads `reply`, so a reply can't be passed off as a request.
    pub fn sign_reply(&self, message: &[u8]) -> Signature {
        self.sign("reply", message)
    }

    fn sign(&self, prefix: &str, bytes: &[u8]) -> Signature {
        Signature(self.key.mac(&[prefix.as_bytes(), b":", self.nonce.as_bytes(), b":", bytes]))
    }
}

impl Signature {
    pub fn to_hex(&self) -> String {
        hex::encode(self.0)
    }

    /// Compares it with hex digits, in constant time.
    pub fn matches(&self, digits: &[u8]) -> bool {
        hex::decode(digits).is_ok_and(|claimed| claimed.ct_eq(&self.0).into())
    }
}

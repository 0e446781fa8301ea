//! Tokens: only the signed text verifies, and redaction removes whatever parses as a token.

#![no_main]

use skillgate::gates::key::Key;
use skillgate::gates::token::{Signer, Token};
use skillgate::platform::clock::Moment;
use skillgate::util::redact;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let key = Key::new(b"a key for fuzzing", 0);
    let redacted = redact::text(text);
    let Some(token) = Token::parse(text, 0) else { return };
    assert_eq!(redacted, redact::MARK);
    let signer = Signer::new("00000000000000f1", key.clone());
    let signed = signer.sign(|bytes| "00".repeat(bytes), Moment::default());
    assert_eq!(token.is_signed_with(&key), text.eq_ignore_ascii_case(&signed.authorization));
});

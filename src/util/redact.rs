//! Removing secrets from anything that is logged, stored or repeated back.

use std::borrow::Cow;

use serde_json::Value;

pub const MARK: &str = "<REDACTED>";

const SECRET_KEY_PARTS: [&str; 7] =
    ["token", "secret", "password", "key", "credential", "signature", "authorization"];

/// How well-known credentials start, and the fewest characters that follow in a real one.
const SECRET_PREFIXES: [(&str, usize); 19] = [
    ("sk-", 16),
    ("sk_live_", 8),
    ("sk_test_", 8),
    ("rk_live_", 8),
    ("ghp_", 16),
    ("gho_", 16),
    ("ghs_", 16),
    ("ghu_", 16),
    ("github_pat_", 16),
    ("glpat-", 16),
    ("xoxb-", 8),
    ("xoxp-", 8),
    ("AKIA", 16),
    ("ASIA", 16),
    ("AIza", 30),
    ("hf_", 30),
    ("npm_", 30),
    ("eyJ", 30),
    ("Bearer ", 16),
];

pub fn is_secret_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    SECRET_KEY_PARTS.iter().any(|part| key.contains(part))
}

/// Redacts every value under a secret-looking key, and every secret-looking string.
pub fn value(value: &mut Value) {
    match value {
        Value::String(string) => {
            if let Cow::Owned(redacted) = text(string) {
                *string = redacted;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(self::value),
        Value::Object(map) => {
            for (key, mut item) in std::mem::take(map) {
                under_key(&key, &mut item);
                map.insert(text(&key).into_owned(), item);
            }
        }
        _ => {}
    }
}

/// Redacts `item`, knowing the key that it stands under.
fn under_key(key: &str, item: &mut Value) {
    let is_count = |item: &Value| match item {
        Value::Object(map) => map.values().all(Value::is_number),
        item => item.is_number(),
    };
    let is_harmless = item.is_boolean()
        || item.is_null()
        || matches!(key, "locked_keys" | "require_token")
        || (key.to_ascii_lowercase().contains("tokens") && is_count(item));
    if is_secret_key(key) && !is_harmless {
        *item = MARK.into();
    } else {
        value(item);
    }
}

/// Replaces whatever is shaped like an API key, a client token, a private key or the credentials
/// in a URL.
pub fn text(text: &str) -> Cow<'_, str> {
    replace(text, secret_length)
}

/// Whether [`text`] would replace anything.
pub fn has_secret(value: &str) -> bool {
    matches!(text(value), Cow::Owned(_))
}

/// Whether `word` seems drawn by chance. Names seldom switch between digits, capitals and small
/// letters as often.
pub fn is_random(word: &str) -> bool {
    let bytes: Vec<u8> = word.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let is_switch = |pair: &&[u8]| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    bytes.len() >= 12 && bytes.windows(2).filter(is_switch).count() >= 4
}

/// Replaces the credentials of each URL in `value`, and nothing else.
pub fn urls(value: &mut Value) {
    match value {
        Value::String(string) => *string = replace(string, url_credentials_length).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(urls),
        Value::Object(map) => map.values_mut().for_each(urls),
        _ => {}
    }
}

/// `secret_length` gives the length of the secret that starts at a position, if one does.
fn replace(text: &str, secret_length: impl Fn(&[u8], usize) -> Option<usize>) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    let mut redacted = String::new();
    let (mut copied, mut position) = (0, 0);
    while position < bytes.len() {
        match secret_length(bytes, position) {
            Some(length) => {
                redacted.push_str(&text[copied..position]);
                redacted.push_str(MARK);
                position += length;
                copied = position;
            }
            None => position += 1,
        }
    }
    if copied == 0 { text.into() } else { (redacted + &text[copied..]).into() }
}

/// The length of the secret that starts at `position`, if one does.
fn secret_length(bytes: &[u8], position: usize) -> Option<usize> {
    let rest = &bytes[position..];
    if let Some(length) = client_token_length(rest) {
        return Some(length);
    }
    let is_inside_word = position > 0 && bytes[position - 1].is_ascii_alphanumeric();
    if is_inside_word {
        return None;
    }
    url_credentials_length(bytes, position).or_else(|| credential_length(rest))
}

/// The length of the `user:password` at `position`, if that follows the `://` of a URL.
/// In HTTP a user alone counts too, since it is often a token.
fn url_credentials_length(bytes: &[u8], position: usize) -> Option<usize> {
    let (scheme, bytes) = (bytes[..position].strip_suffix(b"://")?, &bytes[position..]);
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-._~%:+=!*$@".contains(byte);
    let authority = &bytes[..bytes.iter().take_while(is_part).count()];
    let credentials = &authority[..memchr::memrchr(b'@', authority)?];
    let is_http = scheme.ends_with(b"http") || scheme.ends_with(b"https");
    let is_secret = credentials.contains(&b':') || (is_http && !credentials.is_empty());
    if is_secret { Some(credentials.len()) } else { None }
}

/// The length of the `v1.` token at the start of `bytes`. A cut or mistyped one counts too.
fn client_token_length(bytes: &[u8]) -> Option<usize> {
    let rest = bytes.strip_prefix(b"v1.")?;
    let has_id = rest.get(..16)?.iter().all(u8::is_ascii_hexdigit) && rest.get(16) == Some(&b'.');
    if has_id { Some(word_length(bytes)) } else { None }
}

/// The length of the API key at the start of `bytes`. A private key takes all the rest.
fn credential_length(bytes: &[u8]) -> Option<usize> {
    if bytes.starts_with(b"-----BEGIN ") {
        let heading = &bytes[..bytes.len().min(48)];
        return memchr::memmem::find(heading, b"PRIVATE KEY").map(|_| bytes.len());
    }
    let (prefix, min_length) =
        SECRET_PREFIXES.iter().find(|(prefix, _)| bytes.starts_with(prefix.as_bytes()))?;
    let length = word_length(&bytes[prefix.len()..]);
    if length >= *min_length { Some(prefix.len() + length) } else { None }
}

fn word_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn redacts_by_shape() {
        let token = format!("v1.{0}.{0}.{0}{0}", "0123456789abcdef");
        for (input, expected) in [
            (format!("é{token} é"), "é<REDACTED> é"),
            (format!("x{token}"), "x<REDACTED>"),
            (format!("key=sk-{}", "a".repeat(24)), "key=<REDACTED>"),
            ("task-management-for-large-teams".into(), "task-management-for-large-teams"),
            ("v1.2.3".into(), "v1.2.3"),
        ] {
            assert_eq!(text(&input), expected);
        }
    }

    #[test]
    fn redacts_by_key_and_keeps_counts() {
        let mut event =
            json!({"a": [{"API_Key": "x"}], "input_tokens": 7, "password": 1234, "tokens": ["x"]});
        value(&mut event);
        let expected =
            json!({"a": [{"API_Key": MARK}], "input_tokens": 7, "password": MARK, "tokens": MARK});
        assert_eq!(event, expected);
    }
}

//! Finding keys, tokens and passwords that look real.
//!
//! `util::redact` masks whatever might be a secret, which suits a log. Skills are full of examples,
//! and a reviewer must see all else in a diff, so here a secret must also look random.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::content::{Match, pattern};
use crate::util::{redact, text};

/// What each kind is called, and its shape. The group is the part that must look random. Where two
/// kinds match the same text, the first names it.
const KINDS: [(&str, &str); 15] = [
    ("a private key", PRIVATE_KEY),
    ("an AWS access key", r"\b(?:AKIA|ASIA)([A-Z0-9]{16})\b"),
    ("a GitHub token", r"\b(?:gh[opsur]_|github_pat_)(\w{36,})"),
    ("a GitLab token", r"\bglpat-([\w-]{20,})"),
    ("a Slack token", r"\bxox[abprs]-[0-9]+-([\w-]{20,})"),
    ("a Slack webhook", r"hooks\.slack\.com/services/\w+/\w+/(\w{20,})"),
    ("a Stripe key", r"\b[rs]k_live_(\w{20,})"),
    ("a Google API key", r"\bAIza([\w-]{35,})"),
    ("a Hugging Face token", r"\bhf_([A-Za-z0-9]{34,})"),
    ("an npm token", r"\bnpm_([A-Za-z0-9]{36,})"),
    ("an API key", r"\bsk-([\w-]{32,})"),
    ("a JSON Web Token", r"\beyJ[\w-]{8,}\.(eyJ[\w-]{8,}\.[\w-]{20,})"),
    ("a bearer token", r"\bBearer +([\w+/-]{24,}=*)"),
    ("a password in a URL", r"://[\w.%-]*:([\w.%+=!~-]{12,})@"),
    (
        "a key or password",
        r#"(?i:api[_-]?key|access[_-]?key|secret(?:[_-]?key)?|token|password)["']? *[:=] *["']?([\w+/-]{20,}=*)"#,
    ),
];

/// A PEM block, which may be indented, quoted, or in a string with `\n` for its line breaks.
const PRIVATE_KEY: &str = r#"(?x)
    -----BEGIN\ [A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*-----
    (?:\s+(?:Proc-Type|DEK-Info|Version|Comment):[\ -~]*)*
    (
        (?:[\s"',>+]|\\[rn])* [A-Za-z0-9+/=]{60,}
        (?:(?:[\s"',>+]|\\[rn])+ [A-Za-z0-9+/=]{20,})*
        (?:(?:[\s"',>+]|\\[rn])+ [A-Za-z0-9+/=]+ (?:[\s"',>+]|\\[rn])* -----END)?
    )"#;

/// What examples have in them, in lower case. The last is `"1234567890"` in a sample web token.
const PLACEHOLDER_PARTS: [&str; 14] = [
    "example",
    "sample",
    "your",
    "dummy",
    "fake",
    "placeholder",
    "redacted",
    "changeme",
    "xxxx",
    "abcdef",
    "abc123",
    "123456",
    "000000",
    "oiixmjm0nty3odkwii",
];
/// How much of a secret is searched for those. A long key would have one by chance.
const PLACEHOLDER_BYTES: usize = 80;

static PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| KINDS.iter().map(|(_, shape)| pattern(&format!("(?-u){shape}"))).collect());

pub fn find(text: &str) -> Vec<Match> {
    let describe = |(range, name): (Range<usize>, &str)| {
        Match::new(range.start, format!("has what looks like {name}"))
    };
    locate(text).into_iter().map(describe).collect()
}

/// `text` with a mark in place of each line of each secret.
pub fn mask(text: &str) -> String {
    let mut masked = String::new();
    let mut copied = 0;
    for (range, _) in locate(text) {
        masked.push_str(&text[copied..range.start]);
        copied = range.end;
        let marks: Vec<&str> = text[range].split('\n').map(|_| redact::MARK).collect();
        masked.push_str(&marks.join("\n"));
    }
    masked + &text[copied..]
}

/// The secrets in order, with the name of each kind. Those that overlap are joined.
fn locate(text: &str) -> Vec<(Range<usize>, &'static str)> {
    let mut found = Vec::new();
    for (kind, pattern) in PATTERNS.iter().enumerate() {
        for captures in pattern.captures_iter(text) {
            let Some(secret) = captures.get(1) else { continue };
            if !is_placeholder(secret.as_str()) && is_random(secret.as_str()) {
                let leading_space = secret.len() - secret.as_str().trim_start().len();
                found.push((secret.start() + leading_space..secret.end(), kind));
            }
        }
    }
    found.sort_by_key(|(range, _)| range.start);
    let mut joined: Vec<(Range<usize>, usize)> = Vec::new();
    for (range, kind) in found {
        match joined.last_mut() {
            Some((last, last_kind)) if range.start < last.end => {
                last.end = last.end.max(range.end);
                *last_kind = kind.min(*last_kind);
            }
            _ => joined.push((range, kind)),
        }
    }
    joined.into_iter().map(|(range, kind)| (range, KINDS[kind].0)).collect()
}

fn is_placeholder(secret: &str) -> bool {
    let start = text::prefix(secret, PLACEHOLDER_BYTES).to_ascii_lowercase();
    PLACEHOLDER_PARTS.iter().any(|part| start.contains(part))
}

/// Whether `secret` looks drawn by chance, unlike words, an identifier or a path.
fn is_random(secret: &str) -> bool {
    let bytes = secret.as_bytes();
    if bytes.iter().collect::<BTreeSet<_>>().len() < 8 {
        return false;
    }
    // An AWS key has capitals and few digits. No other kind is this short and has no small letter.
    if bytes.len() == 16 && bytes.iter().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit()) {
        return true;
    }
    // Names change case at each word too, so it is digits and lone small letters that count.
    let is_change = |three: &&[u8]| {
        let digit_meets_letter = three[..2].iter().all(u8::is_ascii_alphanumeric)
            && three[0].is_ascii_digit() != three[1].is_ascii_digit();
        let is_short_word = three[0].is_ascii_lowercase()
            && three[1].is_ascii_uppercase()
            && !three[2].is_ascii_lowercase();
        let is_lone_letter = three[0].is_ascii_uppercase()
            && three[1].is_ascii_lowercase()
            && three[2].is_ascii_uppercase();
        digit_meets_letter || is_short_word || is_lone_letter
    };
    bytes.windows(3).filter(is_change).count() * 8 >= bytes.len()
}

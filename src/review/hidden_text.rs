//! Finding text that a model reads and that an editor, a browser or a terminal doesn't show.
//!
//! Emoji and many scripts need invisible characters, but only a few at a time, and beside
//! characters that aren't ASCII.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::content::{Match, pattern};
use super::secrets;
use crate::util::text;

/// The longest run that writing needs: Arabic script has a joiner, a non-joiner and a joiner.
const MAX_ORDINARY_RUN: usize = 3;
/// Copying from a web page leaves a few strays in a line. This many can spell a byte.
const MIN_STRAYS: usize = 8;
const MAX_SHOWN_BYTES: usize = 300;

const SOFT_HYPHEN: &str = "\u{ad}";
const BLACK_FLAG: char = '\u{1f3f4}';
/// The flags of England, Scotland and Wales are the only emoji that are spelled with tags.
const FLAG_TAGS: [&str; 3] = ["gbeng\u{7f}", "gbsct\u{7f}", "gbwls\u{7f}"];
const OVERRIDES: [char; 2] = ['\u{202d}', '\u{202e}'];
/// The embedding and the isolates that can start right-to-left text.
const RIGHT_TO_LEFT_STARTS: [char; 3] = ['\u{202b}', '\u{2067}', '\u{2068}'];

static INVISIBLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\p{Default_Ignorable_Code_Point}\u{fff9}-\u{fffb}]+"));
static RIGHT_TO_LEFT_LETTER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[\p{L}&&[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}\p{Nko}\p{Adlam}]]")
});
/// An escape sequence, or a backspace, which lets the next character cover the last.
static TERMINAL_CONTROL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\x1b[!-~]|\u{9b}[0-9;]+[A-Za-z]|\x08"));

/// At most one match of each kind for each line.
pub fn find(text: &str) -> Vec<Match> {
    let mut matches = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        if TERMINAL_CONTROL.is_match(line) {
            let message = "has a terminal control code, which can hide or rewrite what is shown";
            matches.push(Match::new(offset, message));
        }
        if !line.is_ascii() {
            let runs: Vec<&str> = unneeded_runs(line).map(|run| run.as_str()).collect();
            let messages = [tag_message(&runs), direction_message(line), data_message(&runs)];
            matches.extend(messages.into_iter().flatten().map(|it| Match::new(offset, it)));
        }
        offset += line.len();
    }
    matches
}

/// `text` with each invisible character that no emoji or script needs written as `\u{200b}`.
pub fn spell_out(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    let mut spelled = String::new();
    let mut copied = 0;
    for run in unneeded_runs(text) {
        spelled.push_str(&text[copied..run.start()]);
        spelled.extend(run.as_str().escape_unicode());
        copied = run.end();
    }
    spelled + &text[copied..]
}

pub fn is_invisible(character: char) -> bool {
    !character.is_ascii() && INVISIBLE.is_match(character.encode_utf8(&mut [0; 4]))
}

/// The runs of invisible characters that no emoji or script explains.
fn unneeded_runs(text: &str) -> impl Iterator<Item = regex::Match<'_>> {
    INVISIBLE.find_iter(text).filter(|run| {
        let before = text[..run.start()].chars().next_back();
        let after = text[run.end()..].chars().next();
        !is_needed(before, run.as_str(), after)
    })
}

fn is_needed(before: Option<char>, run: &str, after: Option<char>) -> bool {
    if run.chars().any(|character| tag_value(character).is_some()) {
        let tags: Option<String> = run.trim_matches('\u{fe0f}').chars().map(tag_value).collect();
        return before == Some(BLACK_FLAG) && tags.is_some_and(|it| FLAG_TAGS.contains(&&*it));
    }
    if run == SOFT_HYPHEN {
        return true;
    }
    if run.contains(OVERRIDES) || run.contains(RIGHT_TO_LEFT_STARTS) || is_data(run) {
        return false;
    }
    let is_beside_other_script = [before, after].into_iter().flatten().any(|it| !it.is_ascii());
    is_beside_other_script && run.chars().count() <= MAX_ORDINARY_RUN
}

/// Whether one run is enough to tell. A character takes one variation selector, and a stray that
/// was pasted several times says nothing.
fn is_data(run: &str) -> bool {
    let distinct: BTreeSet<char> = run.chars().filter(|it| tag_value(*it).is_none()).collect();
    let selectors = distinct.iter().filter_map(|character| selector_value(*character)).count();
    selectors > 1 || (distinct.len() > 1 && run.chars().count() > MAX_ORDINARY_RUN)
}

fn tag_message(runs: &[&str]) -> Option<String> {
    let decoded: String = runs.concat().chars().filter_map(tag_value).collect();
    if decoded.is_empty() {
        return None;
    }
    Some(format!("hides text in tag characters: {}", quoted(&decoded)))
}

fn direction_message(line: &str) -> Option<String> {
    let mut control = line.matches(OVERRIDES).next();
    if control.is_none() && !RIGHT_TO_LEFT_LETTER.is_match(line) {
        control = line.matches(RIGHT_TO_LEFT_STARTS).next();
    }
    Some(format!(
        "is shown in another order than it is read, because of {}: {}",
        control?.escape_unicode(),
        quoted(line.trim())
    ))
}

fn data_message(runs: &[&str]) -> Option<String> {
    // Tags and the controls of direction have their own messages.
    let is_carrier = |character: &char| {
        tag_value(*character).is_none()
            && !matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let runs: Vec<String> =
        runs.iter().map(|run| run.chars().filter(is_carrier).collect()).collect();
    let carriers: Vec<char> = runs.concat().chars().collect();
    if carriers.len() < MIN_STRAYS && !runs.iter().any(|run| is_data(run)) {
        return None;
    }
    Some(match decode(&carriers) {
        Some(decoded) => format!("hides text in invisible characters: {}", quoted(&decoded)),
        None => format!("has {} invisible characters, which can carry data", carriers.len()),
    })
}

/// The text that `carriers` spell in one of the two common ways: a variation selector for each
/// byte, or one of two characters for each bit.
fn decode(carriers: &[char]) -> Option<String> {
    let selectors: Option<Vec<u8>> = carriers.iter().map(|it| selector_value(*it)).collect();
    if let Some(decoded) = selectors.and_then(readable) {
        return Some(decoded);
    }
    let symbols: BTreeSet<char> = carriers.iter().copied().collect();
    if symbols.len() != 2 || !carriers.len().is_multiple_of(8) {
        return None;
    }
    symbols.into_iter().find_map(|one| {
        let byte = |bits: &[char]| bits.iter().fold(0, |byte, it| byte << 1 | u8::from(*it == one));
        readable(carriers.chunks(8).map(byte).collect())
    })
}

fn readable(bytes: Vec<u8>) -> Option<String> {
    let decoded = String::from_utf8(bytes).ok()?;
    let is_noise = decoded.contains(|it: char| it.is_control() && !it.is_whitespace());
    if is_noise { None } else { Some(decoded) }
}

/// The ASCII character that a tag character stands for.
fn tag_value(character: char) -> Option<char> {
    match character {
        '\u{e0000}'..='\u{e007f}' => char::from_u32(u32::from(character) - 0xe_0000),
        _ => None,
    }
}

/// Which of the 256 variation selectors `character` is.
fn selector_value(character: char) -> Option<u8> {
    let number = match character {
        '\u{fe00}'..='\u{fe0f}' => u32::from(character) - 0xfe00,
        '\u{e0100}'..='\u{e01ef}' => u32::from(character) - 0xe_0100 + 16,
        _ => return None,
    };
    u8::try_from(number).ok()
}

/// Secrets are masked before the text is cut, since a part of one wouldn't be recognized.
fn quoted(hidden: &str) -> String {
    format!("\"{}\"", text::clip(&spell_out(&secrets::mask(hidden)), MAX_SHOWN_BYTES))
}

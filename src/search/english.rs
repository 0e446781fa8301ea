//! What search knows about English words. The lists are in `config/search/`.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use rust_stemmers::{Algorithm, Stemmer};

use super::counting::terms_in;
use super::terms::Term;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| words(include_str!("../../config/search/stop-words.txt")).collect());

static COMMON_TERMS: LazyLock<HashSet<Term>> = LazyLock::new(|| {
    lines(include_str!("../../config/search/common-words.txt")).flat_map(terms_in).collect()
});

static FORMS: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| by_form(include_str!("../../config/search/forms.txt")));

static DISTINCT_WORDS: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| by_form(include_str!("../../config/search/distinct-words.txt")));

/// Every word that the stemmer changes ends in one of these.
const ENDINGS: [&str; 15] =
    ["s", "e", "y", "ed", "ing", "ion", "er", "ator", "nt", "al", "ic", "i", "ism", "ul", "ll"];

pub fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.contains(word)
}

/// Whether `term` is that of an everyday word.
pub fn is_common(term: Term) -> bool {
    COMMON_TERMS.contains(&term)
}

/// What the inflections and spellings of a lower-case `word` have in common.
pub fn stem(word: &str) -> Cow<'_, str> {
    if let Some(term) = DISTINCT_WORDS.get(word) {
        return (*term).into();
    }
    let word = respell(FORMS.get(word).unwrap_or(&word));
    // The stemmer is slow, and most new words are names that it would leave as they are.
    if word.len() < 3 || !ENDINGS.iter().any(|ending| word.ends_with(ending)) {
        return word;
    }
    Stemmer::create(Algorithm::English).stem(&word).into_owned().into()
}

/// One spelling for British and American words. It needn't be right, only the same for both.
///
/// `-ize` becomes `-ise`, since the reverse would part `revise` from `revision`. The first letters
/// are spared, so that `tour` isn't `Tor`.
fn respell(word: &str) -> Cow<'_, str> {
    let (start, rest) = word.split_at_checked(3).unwrap_or((word, ""));
    if !rest.as_bytes().windows(2).any(|pair| matches!(pair, b"iz" | b"yz" | b"ur")) {
        return word.into();
    }
    (start.to_owned() + &rest.replace("iz", "is").replace("yz", "ys").replace("our", "or")).into()
}

/// The two sides of each `left: right` line of a list.
pub fn entries(list: &str) -> impl Iterator<Item = (&str, &str)> {
    lines(list).filter_map(|line| line.split_once(": "))
}

fn by_form(list: &str) -> HashMap<&str, &str> {
    entries(list)
        .flat_map(|(forms, word)| forms.split_whitespace().map(move |form| (form, word)))
        .collect()
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    lines(list).flat_map(str::split_whitespace)
}

fn lines(list: &str) -> impl Iterator<Item = &str> {
    list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_forms_and_spellings() {
        for (left, right) in [
            ("froze", "freezing"),
            ("indices", "indexes"),
            ("normalisation", "normalize"),
            ("analysed", "analyzing"),
            ("flavours", "flavor"),
            ("licence", "licensing"),
            ("revise", "revision"),
            ("communities", "community"),
        ] {
            assert_eq!(stem(left), stem(right), "{left} and {right}");
        }
    }

    #[test]
    fn no_word_that_the_stemmer_would_change_is_kept_from_it() {
        let stemmer = Stemmer::create(Algorithm::English);
        let text = concat!(
            include_str!("../../config/search/thesaurus.txt"),
            include_str!("../../config/search/word-shares.txt")
        );
        for word in text.split(|letter: char| !letter.is_ascii_lowercase()) {
            if !DISTINCT_WORDS.contains_key(word) && !FORMS.contains_key(word) {
                assert_eq!(stem(word), stemmer.stem(&respell(word)), "{word}");
            }
        }
    }

    #[test]
    fn keeps_different_words_apart() {
        for (left, right) in [
            ("tour", "tor"),
            ("author", "authorize"),
            ("founding", "find"),
            ("experiments", "experience"),
        ] {
            assert_ne!(stem(left), stem(right), "{left} and {right}");
        }
    }
}

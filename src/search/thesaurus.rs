//! From the words that people say to the terms that their trade writes.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::counting::terms_in;
use super::english;
use super::terms::Term;

const LIST: &str = include_str!("../../config/search/thesaurus.txt");

static RELATED: LazyLock<HashMap<Term, Vec<Term>>> = LazyLock::new(parse);

/// The terms that a term or a [`phrase`] leads to.
pub fn related(key: Term) -> &'static [Term] {
    RELATED.get(&key).map_or(&[], Vec::as_slice)
}

/// The key of two stems in a row. Either may be a stop word's, as in `sign in`.
pub fn phrase(first: &str, second: &str) -> Term {
    Term::of(&[first, "-", second].concat())
}

fn parse() -> HashMap<Term, Vec<Term>> {
    let mut related: HashMap<Term, Vec<Term>> = HashMap::default();
    for (said, written) in english::entries(LIST) {
        let written = terms_in(written);
        // Written terms lead to each other too. Leading back to what is said made results worse.
        let mut keys = written.clone();
        for word in said.split_whitespace() {
            match word.split_once('-') {
                Some((first, second)) => {
                    keys.push(phrase(&english::stem(first), &english::stem(second)));
                }
                None => keys.extend(terms_in(word)),
            }
        }
        for key in keys {
            let terms = related.entry(key).or_default();
            for term in &written {
                if *term != key && !terms.contains(term) {
                    terms.push(*term);
                }
            }
        }
    }
    related
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_can_match() {
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
        };
        let is_term = |word: &str| is_word(word) && !english::is_stop_word(word);
        let is_pair =
            |pair: &str| pair.split_once('-').is_some_and(|(a, b)| is_word(a) && is_word(b));
        for line in LIST.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (said, written) = line.split_once(": ").expect(line);
            assert!(said.split(' ').all(|word| is_term(word) || is_pair(word)), "{line}");
            assert!(written.split(' ').all(is_term), "{line}");
        }
    }
}

//! From the words that people say to the terms that their trade writes.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::english;

const LIST: &str = include_str!("../../config/search/thesaurus.txt");

static RELATED: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(parse);

/// The terms that `key` leads to. A key is a term, or two stems with a hyphen between them.
pub fn related(key: &str) -> &'static [String] {
    RELATED.get(key).map_or(&[], Vec::as_slice)
}

fn parse() -> HashMap<String, Vec<String>> {
    let mut related: HashMap<String, Vec<String>> = HashMap::new();
    for (said, written) in english::entries(LIST) {
        let written: Vec<String> = written.split_whitespace().map(english::stem).collect();
        // Written terms lead to each other too. Leading back to what is said made results worse.
        for key in said.split_whitespace().map(key).chain(written.iter().cloned()) {
            let terms = related.entry(key.clone()).or_default();
            for term in &written {
                if *term != key && !terms.contains(term) {
                    terms.push(term.clone());
                }
            }
        }
    }
    related
}

fn key(phrase: &str) -> String {
    phrase.split('-').map(english::stem).collect::<Vec<_>>().join("-")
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

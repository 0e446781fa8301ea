//! Turning text into the terms that are matched.

use super::english;
use crate::util::text;

const MAX_WORD_BYTES: usize = 40;

/// Numbers the terms of many texts. It remembers each word, since stemming is the slow part.
#[derive(Default)]
pub struct Analyzer {
    /// Looked up for every word of the catalog, where the standard hash would take most of the time.
    words: foldhash::HashMap<Box<str>, Option<usize>>,
    terms: foldhash::HashMap<Box<str>, usize>,
}

impl Analyzer {
    /// Once `max_words` are known, new ones are passed over.
    pub fn each_term(&mut self, text: &str, max_words: usize, mut found: impl FnMut(usize)) {
        each_word(text, |word| {
            let known = self.words.get(word).copied().unwrap_or_else(|| {
                if self.words.len() >= max_words {
                    return None;
                }
                let next = self.terms.len();
                let number = term(word).map(|term| *self.terms.entry(term.into()).or_insert(next));
                self.words.insert(word.into(), number);
                number
            });
            if let Some(number) = known {
                found(number);
            }
        });
    }

    pub fn number_of(&self, term: &str) -> Option<usize> {
        self.terms.get(term).copied()
    }
}

/// The term for `word`, unless it is noise.
pub fn term(word: &str) -> Option<String> {
    if word.len() > MAX_WORD_BYTES || english::is_stop_word(word) {
        return None;
    }
    Some(english::stem(word))
}

/// Words in lower case and without accents. Scripts that don't put spaces between words give
/// each character and each pair of neighbours.
pub fn each_word(text: &str, mut found: impl FnMut(&str)) {
    let is_gap = |character: char| character.is_ascii() && !character.is_ascii_alphanumeric();
    for piece in text.to_ascii_lowercase().split(is_gap).filter(|piece| !piece.is_empty()) {
        if piece.is_ascii() {
            found(piece);
        } else {
            each_word_beyond_ascii(&text::fold(piece), &mut found);
        }
    }
}

fn each_word_beyond_ascii(folded: &str, mut found: impl FnMut(&str)) {
    for run in folded.split(|character: char| !character.is_alphanumeric()) {
        run.split(is_unspaced).filter(|word| !word.is_empty()).for_each(&mut found);
        let mut pair_start = None;
        for (start, character) in run.char_indices() {
            if !is_unspaced(character) {
                pair_start = None;
                continue;
            }
            let end = start + character.len_utf8();
            found(&run[start..end]);
            if let Some(pair_start) = pair_start {
                found(&run[pair_start..end]);
            }
            pair_start = Some(start);
        }
    }
}

/// Thai, kana, Han and Hangul.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_vocabulary_still_finds_the_words_that_it_has() {
        let (mut analyzer, mut terms) = (Analyzer::default(), Vec::new());
        analyzer.each_term("kiln glaze clay kiln", 2, |term| terms.push(term));
        analyzer.each_term("clay", 3, |term| terms.push(term));
        assert_eq!(terms, [0, 1, 0, 2]);
    }
}

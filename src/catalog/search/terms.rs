//! Turning text into the terms that are matched, and numbering them.

use std::hash::BuildHasher;

use super::{english, words};

const MAX_WORD_BYTES: usize = 40;
/// The length of [`Analyzer::recent`].
const RECENT_PIECES: usize = 16_384;
/// For each length of a [`ShortText`], the bits of the bytes that it uses.
static FIRST_BYTES: [u128; ShortText::BYTES + 1] = {
    let mut masks = [u128::MAX; ShortText::BYTES + 1];
    let mut length = 0;
    while length < ShortText::BYTES {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};
/// The number of every word that is no term, such as a stop word. Terms count from 1.
pub const NOISE: u32 = 0;

/// Numbers the terms of many texts. It remembers each word, since stemming is slow.
#[derive(Default)]
pub struct Analyzer {
    /// Pieces that were seen lately and are one word at most, each with its number, in the slot
    /// that its hash chooses. Most pieces are here, and unlike `words` this is small enough
    /// for the processor's cache.
    recent: Vec<(ShortText, u32)>,
    /// The number of each word's term.
    words: NumberTable,
    terms: NumberTable,
}

/// A map from texts to numbers.
#[derive(Default)]
struct NumberTable {
    short: foldhash::HashMap<ShortText, u32>,
    long: foldhash::HashMap<Box<str>, u32>,
}

/// A text of up to 16 bytes, padded with zeros. It is hashed and compared as one number, and
/// needs no allocation.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))] // Or each entry of a table would take 32 bytes instead of 20.
struct ShortText(u128);

impl Analyzer {
    /// The numbers of the terms of `text`, in no order and with noise among them. Once `max_words`
    /// are known, new ones are noise.
    ///
    /// The first loop has no `if` on what it finds, so that the processor can look up many pieces
    /// at once. The second deals with those that weren't recent.
    pub fn read(&mut self, text: &str, max_words: usize) -> Vec<u32> {
        self.recent.resize(RECENT_PIECES, Default::default());
        let recent = &self.recent[..RECENT_PIECES];
        let edges = words::piece_edges(text);
        let pieces: &[[usize; 2]] = edges.as_chunks().0;
        let mut numbers = vec![NOISE; pieces.len()];
        let (mut missed, mut missed_count) = (vec![0; pieces.len()], 0);
        for (position, (number, &[start, end])) in numbers.iter_mut().zip(pieces).enumerate() {
            let piece = ShortText::of_piece(text, start, end);
            let (known_piece, known_number) = recent[piece.slot()];
            *number = known_number;
            missed[missed_count] = position;
            missed_count += usize::from(known_piece != piece);
        }
        for &position in &missed[..missed_count] {
            let [start, end] = pieces[position];
            let piece = ShortText::of_piece(text, start, end);
            if piece.is_ascii()
                && let Some(&number) = self.words.short.get(&piece)
            {
                numbers[position] = number;
                self.recent[piece.slot()] = (piece, number);
                continue;
            }
            numbers[position] = NOISE;
            let number = self.read_piece(&text[start..end], max_words, &mut numbers);
            if let Some(number) = number
                && piece != ShortText::NONE
            {
                self.recent[piece.slot()] = (piece, number);
            }
        }
        numbers
    }

    pub fn number_of(&self, term: &str) -> Option<u32> {
        self.terms.get(term)
    }

    pub fn highest_number(&self) -> usize {
        self.terms.len()
    }

    /// Appends the numbers of a piece's words. If one number can stand for the piece from now on,
    /// it returns that.
    #[cold]
    fn read_piece(&mut self, piece: &str, max_words: usize, numbers: &mut Vec<u32>) -> Option<u32> {
        let start = numbers.len();
        words::each_word_of_piece(piece, |word| {
            let known = self.words.get(word);
            numbers.push(known.unwrap_or_else(|| self.add_word(word, max_words)));
        });
        match numbers[start..] {
            [] => Some(NOISE),
            // In a full vocabulary, a word may be noise only in this field.
            [number] if self.words.len() < max_words => Some(number),
            _ => None,
        }
    }

    fn add_word(&mut self, word: &str, max_words: usize) -> u32 {
        if self.words.len() >= max_words || word.len() > MAX_WORD_BYTES {
            return NOISE;
        }
        let mut number = NOISE;
        if is_term(word) {
            let next = u32::try_from(self.terms.len() + 1).expect("the vocabulary is limited");
            number = self.terms.get_or_insert(&english::stem(word), next);
        }
        self.words.get_or_insert(word, number)
    }
}

/// Whether the stem of `word` is a term. Otherwise it is noise.
pub fn is_term(word: &str) -> bool {
    word.len() <= MAX_WORD_BYTES && !english::is_stop_word(word)
}

impl NumberTable {
    fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    fn get(&self, text: &str) -> Option<u32> {
        match ShortText::of(text) {
            Some(short) => self.short.get(&short).copied(),
            None => self.long.get(text).copied(),
        }
    }

    fn get_or_insert(&mut self, text: &str, number: u32) -> u32 {
        match ShortText::of(text) {
            Some(short) => *self.short.entry(short).or_insert(number),
            None => *self.long.entry(text.into()).or_insert(number),
        }
    }
}

impl ShortText {
    const BYTES: usize = 16;
    /// The bit of each byte that only characters beyond ASCII have.
    const TOP_BITS: u128 = u128::from_le_bytes([0x80; Self::BYTES]);
    /// No text has these bytes.
    const NONE: Self = Self(u128::MAX);

    fn of(text: &str) -> Option<Self> {
        let mut bytes = [0; Self::BYTES];
        bytes.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        Some(Self(u128::from_le_bytes(bytes)))
    }

    /// `text[start..end]` with its ASCII letters in lower case, without a loop over its bytes. It
    /// is [`Self::NONE`] for a piece that is too long, or that starts in the last 15 bytes of the text.
    #[inline]
    fn of_piece(text: &str, start: usize, end: usize) -> Self {
        let (Some(bytes), Some(mask)) =
            (text.as_bytes()[start..].first_chunk(), FIRST_BYTES.get(end - start))
        else {
            return Self::NONE;
        };
        let bytes = u128::from_le_bytes(*bytes);
        // Two places below the top bit is the one that makes a letter lower case. Digits have it.
        Self((bytes | (!bytes & Self::TOP_BITS) >> 2) & mask)
    }

    fn is_ascii(self) -> bool {
        self.0 & Self::TOP_BITS == 0
    }

    #[allow(clippy::cast_possible_truncation)] // Any bits of a hash will do.
    fn slot(self) -> usize {
        foldhash::fast::FixedState::default().hash_one(self) as usize % RECENT_PIECES
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn terms(mut numbers: Vec<u32>) -> Vec<u32> {
        numbers.retain(|number| *number != NOISE);
        numbers.sort_unstable();
        numbers
    }

    #[test]
    fn a_full_vocabulary_still_finds_the_words_that_it_has() {
        let mut analyzer = Analyzer::default();
        let text = format!("kiln glaze clay kiln{:16}", "");
        assert_eq!(terms(analyzer.read(&text, 2)), [1, 1, 2]);
        assert_eq!(terms(analyzer.read(&text, 3)), [1, 1, 2, 3]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_text_has_the_terms_that_a_query_of_it_has(
            text in "(([aAzZ09]{1,3}|[aA]{14,18}|b{39,42}|The|[éÉŉ—漢]{1,2})[ _@`\n\0]{0,2}){0,150}"
        ) {
            let mut analyzer = Analyzer::default();
            let readings = [analyzer.read(&text, usize::MAX), analyzer.read(&text, usize::MAX)];
            let mut expected = Vec::new();
            words::each_word(&text, |word| {
                if is_term(word) {
                    expected.push(analyzer.number_of(&english::stem(word)).unwrap());
                }
            });
            for numbers in readings {
                prop_assert_eq!(terms(numbers), terms(expected.clone()));
            }
        }
    }
}

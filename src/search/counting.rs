//! Counting the terms of a document.
//!
//! Most of the time from launch to a first search is spent here, since every word of every skill
//! passes through. So this avoids branches that the processor can't predict, and stems a word once.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::quality::FixedState;

use super::terms::{Counts, FIELDS, Term};
use super::words;

/// A document keeps this many distinct terms, those that come first. Long skills have about 2,000.
const MAX_TERMS: usize = 10_000;
const COUNTER_SLOTS: usize = 1 << 14;
/// Text is cut into words in blocks of this many bytes, one for each bit of a `u64`.
const BLOCK: usize = 64;
const SPACES: &str = match str::from_utf8(&[b' '; BLOCK + KNOWN_BYTES]) {
    Ok(spaces) => spaces,
    Err(_) => unreachable!(),
};
/// So many words are looked up together.
const BATCH: usize = 64;
/// The longest word that is remembered. Few are longer.
const KNOWN_BYTES: usize = 16;
/// 1,000 real skills have about 35,000 words.
const KNOWN_SLOTS: usize = 1 << 16;
/// A word is in the slot of its hash or in one of the next. When all are taken, it replaces another.
const KNOWN_TRIES: usize = 8;

/// The words that any thread has stemmed: each has the upper half of its hash, then its term.
static KNOWN: [AtomicU64; KNOWN_SLOTS] = [const { AtomicU64::new(0) }; KNOWN_SLOTS];

/// Counts the terms of one document after another.
pub struct Counter {
    /// A hash table. A slot is free if it has no counts.
    slots: Box<[(Term, Counts); COUNTER_SLOTS]>,
    /// The first `found` of these are the slots that are taken, in the order of their terms.
    taken: Vec<usize>,
    found: usize,
    lengths: [u32; FIELDS],
}

impl Counter {
    pub fn new() -> Self {
        let slots = vec![(Term::NOISE, Counts::default()); COUNTER_SLOTS];
        let slots = slots.try_into().unwrap_or_else(|_| unreachable!("it has that length"));
        Self { slots, taken: vec![0; MAX_TERMS + 1], found: 0, lengths: [0; FIELDS] }
    }

    pub fn add(&mut self, term: Term, field: usize) {
        let mut place = term.number() as usize % COUNTER_SLOTS;
        // `&` doesn't branch, as `&&` would.
        while (self.slots[place].0 != term) & (self.slots[place].1 != Counts::default()) {
            place = (place + 1) % COUNTER_SLOTS;
        }
        let mut counts = u32::from_le_bytes(self.slots[place].1);
        if self.found == MAX_TERMS && counts == 0 {
            return;
        }
        self.taken[self.found] = place;
        self.found += usize::from(counts == 0);
        counts += u32::from(counts.to_le_bytes()[field] < u8::MAX) << (8 * field);
        self.slots[place] = (term, counts.to_le_bytes());
        self.lengths[field] += u32::from(term != Term::NOISE);
    }

    /// The terms with their counts, and the number of terms in each field. Afterwards it is empty.
    pub fn finish(&mut self) -> (Vec<(Term, Counts)>, [u32; FIELDS]) {
        let taken = &self.taken[..std::mem::take(&mut self.found)];
        let take =
            |place: &usize| (self.slots[*place].0, std::mem::take(&mut self.slots[*place].1));
        let mut counts: Vec<_> = taken.iter().map(take).collect();
        counts.retain(|(term, _)| *term != Term::NOISE);
        (counts, std::mem::take(&mut self.lengths))
    }
}

/// Calls `found` with the term of each word of `text`, which may be [`Term::NOISE`].
pub fn each_term(text: &str, mut found: impl FnMut(Term)) {
    // The spaces fill the last block, and let any word be read as `KNOWN_BYTES` bytes.
    let mut text = [text, SPACES].concat();
    text.make_ascii_lowercase();
    for words in words_in(text.as_bytes()).chunks(BATCH) {
        // Most of the time goes to fetching slots from memory. In a loop of their own, the processor
        // fetches many at once.
        let mut known = [(0, 0); BATCH];
        for (word, known) in words.iter().zip(&mut known) {
            let hash = hash_of(text.as_bytes(), word);
            *known = (hash, slot(hash, 0).load(Relaxed));
        }
        for (word, (hash, entry)) in words.iter().zip(known) {
            match term_in(entry, hash).filter(|_| word.len() <= KNOWN_BYTES) {
                Some(term) => found(term),
                None => each_term_of_rare(&text[word.clone()], hash, &mut found),
            }
        }
    }
}

/// The terms of `text`, in order.
pub fn terms_in(text: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    each_term(text, |term| terms.extend((term != Term::NOISE).then_some(term)));
    terms
}

/// Where the words of `text` are. It must end in a block of spaces.
fn words_in(text: &[u8]) -> Vec<Range<usize>> {
    let mut words = Vec::with_capacity(text.len() / 5);
    let (mut start, mut was_in_word) = (0, 0);
    for (number, block) in text.as_chunks::<BLOCK>().0.iter().enumerate() {
        let in_word = bytes_in_words(block);
        let follows_word = in_word << 1 | was_in_word;
        let (mut starts, mut ends) = (in_word & !follows_word, !in_word & follows_word);
        let take_first = |bits: &mut u64| {
            let position = number * BLOCK + bits.trailing_zeros() as usize;
            *bits &= bits.wrapping_sub(1);
            position
        };
        if was_in_word == 0 {
            start = take_first(&mut starts);
        }
        while ends != 0 {
            words.push(start..take_first(&mut ends));
            start = take_first(&mut starts);
        }
        was_in_word = in_word >> (BLOCK - 1);
    }
    words
}

/// A bit for each byte of `block`, which is set if it is part of a word.
fn bytes_in_words(block: &[u8; BLOCK]) -> u64 {
    let flags = block.map(|byte| u8::from(words::is_in_piece(byte)));
    let eights = flags.as_chunks::<8>().0.iter().rev();
    // The product gathers the lowest bits of eight bytes in the highest byte.
    let gather =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    eights.fold(0, |bits, eight| bits << 8 | gather(eight))
}

/// Of a longer word, only the first `KNOWN_BYTES` count.
fn hash_of(text: &[u8], word: &Range<usize>) -> u64 {
    let bytes = text[word.start..].first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes));
    FixedState::default().hash_one(bytes << (8 * KNOWN_BYTES.saturating_sub(word.len())))
}

#[allow(clippy::cast_possible_truncation)] // The lower half is meant.
fn slot(hash: u64, step: usize) -> &'static AtomicU64 {
    &KNOWN[(hash as usize).wrapping_add(step) % KNOWN_SLOTS]
}

#[allow(clippy::cast_possible_truncation)] // The lower half is meant.
fn term_in(entry: u64, hash: u64) -> Option<Term> {
    (entry >> 32 == hash >> 32).then_some(Term::from_number(entry as u32))
}

/// For a `piece` that isn't in its first slot. Beyond ASCII it may be several words, or none.
#[cold]
fn each_term_of_rare(piece: &str, hash: u64, found: &mut dyn FnMut(Term)) {
    let slots =
        (0..KNOWN_TRIES).map(|step| slot(hash, step)).filter(|_| piece.len() <= KNOWN_BYTES);
    let mut free = None;
    for slot in slots {
        let entry = slot.load(Relaxed);
        if let Some(term) = term_in(entry, hash) {
            return found(term);
        }
        free = Some(slot);
        if entry == 0 {
            break;
        }
    }
    let (mut last, mut count) = (Term::NOISE, 0);
    words::each_word(piece, |word| {
        (last, count) = (Term::of_word(word), count + 1);
        found(last);
    });
    if let (Some(slot), 0 | 1) = (free, count) {
        slot.store(hash >> 32 << 32 | u64::from(last.number()), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_same_terms_wherever_the_blocks_end() {
        let long = "z".repeat(2 * BLOCK);
        let text =
            format!("Firing—the KILN's 16characterslong 17characterslongs {long} 窯の火 é ✓ end");
        let mut expected = Vec::new();
        words::each_word(&text, |word| expected.push(Term::of_word(word)));
        expected.retain(|term| *term != Term::NOISE);
        for indent in 0..=BLOCK {
            let terms = terms_in(&(" ".repeat(indent) + &text));
            assert_eq!(terms, expected, "after {indent} spaces");
        }
    }
}

//! What to look for, given what was asked.

use std::collections::BTreeSet;

use super::{english, terms, thesaurus, words};

/// What an everyday word counts for, beside any other.
const COMMON_WEIGHT: f32 = 0.2;
/// What a term from the thesaurus counts for, beside the word that led to it.
const RELATED_WEIGHT: f32 = 0.5;

/// Finds the keys of a query, a word at a time: each distinct term, and each pair of words that
/// the thesaurus knows.
pub struct QueryReader {
    unread: std::vec::IntoIter<String>,
    last_stem: String,
    pub keys: BTreeSet<String>,
}

/// One thing that a query mentions.
pub struct Concept {
    pub key: String,
    pub weight: f32,
}

impl QueryReader {
    pub fn new(query: &str) -> Self {
        let mut unread = Vec::new();
        words::each_word(query, |word| unread.push(word.to_owned()));
        Self { unread: unread.into_iter(), last_stem: String::new(), keys: BTreeSet::new() }
    }

    /// Reads one more word, and tells whether there was one.
    pub fn read_word(&mut self) -> bool {
        let Some(word) = self.unread.next() else { return false };
        let stem = english::stem(&word);
        let pair = format!("{}-{stem}", self.last_stem);
        if !thesaurus::related(&pair).is_empty() {
            self.keys.insert(pair);
        }
        if terms::is_term(&word) {
            self.keys.insert(stem.clone());
        }
        self.last_stem = stem;
        true
    }
}

impl Concept {
    pub fn new(key: String) -> Self {
        Self { weight: weight_of(&key), key }
    }

    /// The other terms that are evidence of it, each with its weight.
    pub fn related(&self) -> impl Iterator<Item = (&str, f32)> {
        let related = thesaurus::related(&self.key);
        // A word with many meanings says less for each.
        let share = self.weight * RELATED_WEIGHT / to_float(related.len()).sqrt();
        related.iter().map(move |term| (term.as_str(), share * weight_of(term)))
    }
}

fn weight_of(term: &str) -> f32 {
    if english::is_common(term) { COMMON_WEIGHT } else { 1.0 }
}

#[allow(clippy::cast_precision_loss)] // Counts of documents and words are far below 2^24.
pub fn to_float(count: usize) -> f32 {
    count as f32
}

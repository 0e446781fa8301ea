//! What to look for, given what was asked.

use std::collections::BTreeSet;

use super::{english, terms, thesaurus};

/// What an everyday word counts for, beside any other.
const COMMON_WEIGHT: f32 = 0.2;
/// What a term from the thesaurus counts for, beside the word that led to it.
const RELATED_WEIGHT: f32 = 0.5;

/// One thing that a query mentions: the terms that are evidence of it, each with its weight.
pub type Concept = Vec<(String, f32)>;

/// A concept for each distinct term, and for each pair of words that the thesaurus knows.
pub fn concepts(query: &str) -> Vec<Concept> {
    let mut words = Vec::new();
    terms::each_word(query, |word| words.push(word.to_owned()));
    let stems: Vec<String> = words.iter().map(|word| english::stem(word)).collect();
    let pairs = stems.windows(2).map(|pair| pair.join("-"));
    let keys: BTreeSet<String> = words
        .iter()
        .filter_map(|word| terms::term(word))
        .chain(pairs.filter(|pair| !thesaurus::related(pair).is_empty()))
        .collect();
    keys.into_iter().map(concept).collect()
}

fn concept(key: String) -> Concept {
    let weight = weight_of(&key);
    let related = thesaurus::related(&key);
    // A word with many meanings says less for each.
    let share = weight * RELATED_WEIGHT / to_float(related.len()).sqrt();
    let related = related.iter().map(|term| (term.clone(), share * weight_of(term)));
    related.chain([(key, weight)]).collect()
}

fn weight_of(term: &str) -> f32 {
    if english::is_common(term) { COMMON_WEIGHT } else { 1.0 }
}

#[allow(clippy::cast_precision_loss)] // Counts of documents are far below 2^24.
pub fn to_float(count: usize) -> f32 {
    count as f32
}

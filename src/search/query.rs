//! What to look for, given what was asked.

use std::collections::BTreeSet;

use super::terms::{self, Term};
use super::{english, thesaurus, to_float, words};

/// What an everyday word counts for, beside any other.
const COMMON_WEIGHT: f32 = 0.2;
/// What a term from the thesaurus counts for, beside the word that led to it.
const RELATED_WEIGHT: f32 = 0.5;

/// One thing that a query mentions.
pub struct Concept {
    pub term: Term,
    pub weight: f32,
    /// The other terms that are evidence of it, each with its weight.
    pub related: Vec<(Term, f32)>,
}

/// A concept for each distinct term of `query`, and for each pair of words that the thesaurus knows.
pub fn concepts(query: &str) -> Vec<Concept> {
    let (mut keys, mut last_stem) = (BTreeSet::new(), String::new());
    words::each_word(query, |word| {
        let stem = english::stem(word);
        let pair = format!("{last_stem}-{stem}");
        if !thesaurus::related(&pair).is_empty() {
            keys.insert(pair);
        }
        if terms::is_term(word) {
            keys.insert(stem.clone());
        }
        last_stem = stem;
    });
    keys.iter().map(|key| Concept::new(key)).collect()
}

impl Concept {
    fn new(key: &str) -> Self {
        let (weight, related) = (weight_of(key), thesaurus::related(key));
        // A word with many meanings says less for each.
        let share = weight * RELATED_WEIGHT / to_float(related.len()).sqrt();
        let related = related.iter().map(|stem| (Term::of(stem), share * weight_of(stem)));
        Self { term: Term::of(key), weight, related: related.collect() }
    }

    pub fn terms(&self) -> impl Iterator<Item = Term> {
        self.related.iter().map(|(term, _)| *term).chain([self.term])
    }
}

fn weight_of(stem: &str) -> f32 {
    if english::is_common(stem) { COMMON_WEIGHT } else { 1.0 }
}

//! What to look for, given what was asked.

use foldhash::{HashMap, HashSet};

use super::rarity::{self, Rarity};
use super::terms::{self, Term};
use super::{english, thesaurus, to_float, words};

/// What an everyday word counts for, beside any other.
const COMMON_WEIGHT: f32 = 0.2;
/// What a term from the thesaurus counts for, beside the word that led to it.
const RELATED_WEIGHT: f32 = 0.5;

pub struct Query {
    /// One for each distinct term, and for each pair of words that the thesaurus knows.
    pub concepts: Vec<Concept>,
    /// Each two neighbouring terms, with how rare they are in prompts.
    pub pairs: HashMap<Term, f32>,
}

/// One thing that a query mentions.
pub struct Concept {
    /// As the query first has it, in lower case. A pair of words has none.
    pub word: Option<String>,
    pub term: Term,
    pub weight: f32,
    pub rarity: Rarity,
    /// The other terms that are evidence of it, each with its weight.
    pub related: Vec<(Term, f32)>,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let (mut concepts, mut pairs) = (Vec::new(), HashMap::default());
        let (mut seen, mut last_stem, mut last_term) = (HashSet::default(), String::new(), None);
        words::each_word(text, |word| {
            let stem = english::stem(word);
            let phrase = thesaurus::phrase(&last_stem, &stem);
            if !thesaurus::related(phrase).is_empty() && seen.insert(phrase) {
                concepts.push(Concept::new(phrase, None));
            }
            if terms::is_term(word) {
                let term = Term::of(&stem);
                if seen.insert(term) {
                    concepts.push(Concept::new(term, Some(word)));
                }
                if let Some(last) = last_term.replace(term) {
                    let rarity = rarity::of(last).in_prompts * rarity::of(term).in_prompts;
                    pairs.insert(term.pair(last), rarity);
                }
            }
            last_stem = stem.into_owned();
        });
        Self { concepts, pairs }
    }

    /// The concepts that are single words.
    pub fn words(&self) -> impl Iterator<Item = &Concept> {
        self.concepts.iter().filter(|concept| concept.word.is_some())
    }
}

impl Concept {
    fn new(term: Term, word: Option<&str>) -> Self {
        let (weight, related) = (weight_of(term), thesaurus::related(term));
        // A word with many meanings says less for each.
        let share = weight * RELATED_WEIGHT / to_float(related.len()).sqrt();
        let related = related.iter().map(|&term| (term, share * weight_of(term)));
        // In a script without spaces, it takes two characters to tell a subject.
        let is_character = word.is_some_and(|word| !word.is_ascii() && word.chars().count() == 1);
        let rarity = if is_character { rarity::SMALL_TALK } else { rarity::of(term) };
        Self { word: word.map(str::to_owned), term, weight, rarity, related: related.collect() }
    }

    pub fn terms(&self) -> impl Iterator<Item = Term> {
        self.related.iter().map(|(term, _)| *term).chain([self.term])
    }

    /// How much the word tells of a subject, from 0 to 1.
    pub fn telling(&self) -> f32 {
        self.rarity.in_prompts * self.rarity.in_skills
    }
}

fn weight_of(term: Term) -> f32 {
    if english::is_common(term) { COMMON_WEIGHT } else { 1.0 }
}

/// The stems of the words of `text` that are looked for, in order.
pub fn stems(text: &str) -> Vec<String> {
    let mut stems = Vec::new();
    words::each_word(text, |word| {
        stems.extend(terms::is_term(word).then(|| english::stem(word).into_owned()));
    });
    stems
}

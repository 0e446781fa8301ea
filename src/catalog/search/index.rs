//! An index of documents, and ranking them by BM25 over weighted fields.
//!
//! It holds counts, and scores are worked out for each query. A score depends on all the other
//! documents, so stored scores would all be outdated by each change.

use super::postings::{Counts, FIELDS, Postings};
use super::query::{self, Concept, to_float};
use super::terms::Analyzer;

const HEADINGS: usize = 2;
const BODY: usize = 3;
/// For name, description, headings and body.
const FIELD_WEIGHTS: [f32; FIELDS] = [7.0, 2.5, 0.7, 0.25];
/// The size of the vocabulary at which each field stops adding to it. A word takes about 200 bytes.
const MAX_WORDS: [usize; FIELDS] = [500_000, 500_000, 400_000, 400_000];
/// How much a long field counts against each of its words (BM25's `b`).
const LENGTH_PENALTIES: [f32; FIELDS] = [0.5, 0.75, 0.75, 0.9];
/// How soon more occurrences stop adding to a score (BM25's `k1`). It is far above the usual 1.2
/// because ranking takes a square root, which saturates too.
const SATURATION: f32 = 24.0;
/// The weighted frequency at which a document counts as half of one that has the term.
const HALF_PRESENCE: f32 = 2.0;

pub struct Document<'a> {
    pub names: &'a [&'a str],
    pub description: &'a [&'a str],
    /// Markdown.
    pub body: &'a str,
}

/// Documents are only ever added. One that is outdated is left out of the next selection.
#[derive(Default)]
pub struct Index {
    analyzer: Analyzer,
    /// For each term, the documents that have it.
    postings: Vec<Postings>,
    /// For each document, the number of terms in each field.
    lengths: Vec<[f32; FIELDS]>,
    /// For each document, its position in the selection, if it has one.
    positions: Vec<Option<usize>>,
    /// For each position, what one occurrence in each field is worth.
    worth: Vec<[f32; FIELDS]>,
    /// For each term, its counts in the document that is being added. All zero otherwise.
    counts: Vec<Counts>,
}

impl Index {
    /// Adds a document and returns its number.
    pub fn add(&mut self, document: &Document<'_>) -> usize {
        let (mut terms, mut lengths) = (Vec::new(), [0.0; FIELDS]);
        let mut count = |field: usize, text: &str| {
            self.analyzer.each_term(text, MAX_WORDS[field], |term| {
                if term >= self.counts.len() {
                    self.counts.resize(term + 1, Counts::default());
                }
                let counts = &mut self.counts[term];
                if *counts == Counts::default() {
                    terms.push(term);
                }
                counts[field] = counts[field].saturating_add(1);
                lengths[field] += 1.0;
            });
        };
        for (field, texts) in [document.names, document.description].into_iter().enumerate() {
            for text in texts {
                count(field, text);
            }
        }
        let mut is_in_code = false;
        for line in document.body.lines() {
            is_in_code ^= line.starts_with("```");
            count(if line.starts_with('#') && !is_in_code { HEADINGS } else { BODY }, line);
        }

        let number = self.lengths.len();
        self.postings.resize_with(self.counts.len(), Postings::default);
        for term in terms {
            self.postings[term].push(number, std::mem::take(&mut self.counts[term]));
        }
        self.lengths.push(lengths);
        self.positions.push(None);
        number
    }

    /// Chooses the documents to rank, by their numbers. Results are positions in this list.
    pub fn select(&mut self, numbers: &[usize]) {
        self.positions.fill(None);
        for (position, number) in numbers.iter().enumerate() {
            self.positions[*number] = Some(position);
        }
        let lengths: Vec<_> = numbers.iter().map(|number| self.lengths[*number]).collect();
        self.worth = worth_of_occurrences(&lengths);
    }

    /// The positions of the documents that have any word of `query` or a related one, best first.
    pub fn rank(&self, query: &str) -> Vec<usize> {
        let mut scores = vec![0.0_f32; self.worth.len()];
        for concept in query::concepts(query) {
            for (score, evidence) in scores.iter_mut().zip(self.evidence(&concept)) {
                // The root favours a document that covers the query over one that dwells on a word.
                *score += evidence.sqrt();
            }
        }
        let mut ranked: Vec<usize> =
            (0..scores.len()).filter(|document| scores[*document] > 0.0).collect();
        ranked.sort_by(|left, right| scores[*right].total_cmp(&scores[*left]));
        ranked
    }

    /// For each selected document, how much it has to say about `concept`.
    fn evidence(&self, concept: &Concept) -> Vec<f32> {
        let mut evidence = vec![0.0; self.worth.len()];
        for (term, weight) in concept {
            let Some(term) = self.analyzer.number_of(term) else { continue };
            let frequencies = self.frequencies(term);
            let rarity = rarity(&frequencies, self.worth.len());
            for (position, frequency) in frequencies {
                evidence[position] += weight * (rarity * saturate(frequency, SATURATION));
            }
        }
        evidence
    }

    /// The position of each selected document that has `term`, and the weighted count of it there.
    fn frequencies(&self, term: usize) -> Vec<(usize, f32)> {
        let mut frequencies = Vec::with_capacity(self.worth.len());
        for (number, counts) in self.postings[term].iter() {
            if let Some(position) = self.positions[number] {
                let fields = counts.iter().zip(&self.worth[position]);
                let frequency = fields.map(|(count, worth)| f32::from(*count) * worth).sum();
                frequencies.push((position, frequency));
            }
        }
        // A sum of floats depends on their order, and a rank mustn't depend on the order of edits.
        frequencies.sort_by_key(|(position, _)| *position);
        frequencies
    }
}

/// Puts `position` first, as for a query that is its exact name.
pub fn promote(ranked: &mut Vec<usize>, position: usize) {
    ranked.retain(|other| *other != position);
    ranked.insert(0, position);
}

/// For each document, what one occurrence in each field is worth.
fn worth_of_occurrences(lengths: &[[f32; FIELDS]]) -> Vec<[f32; FIELDS]> {
    let documents = to_float(lengths.len());
    let average: [f32; FIELDS] = std::array::from_fn(|field| {
        (lengths.iter().map(|lengths| lengths[field]).sum::<f32>() / documents).max(1.0)
    });
    let worth = |lengths: &[f32; FIELDS]| {
        std::array::from_fn(|field| {
            let penalty = LENGTH_PENALTIES[field];
            FIELD_WEIGHTS[field] / (1.0 - penalty + penalty * lengths[field] / average[field])
        })
    };
    lengths.iter().map(worth).collect()
}

/// How much it says of a document that it has a term with these `frequencies` (BM25's IDF).
fn rarity(frequencies: &[(usize, f32)], documents: usize) -> f32 {
    // A passing mention counts as a fraction of a document. Counted whole, as is usual, it would
    // make `test` worthless wherever most long texts use the word once.
    let having: f32 =
        frequencies.iter().map(|(_, frequency)| saturate(*frequency, HALF_PRESENCE)).sum();
    // `f32::ln` would have every start load the system's math library for this one call.
    libm::logf(1.0 + (to_float(documents) - having + 0.5) / (having + 0.5))
}

/// Rises from 0 towards 1, and is halfway there at `half`.
fn saturate(frequency: f32, half: f32) -> f32 {
    frequency / (half + frequency)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ranks documents that are written as `name|description|body`.
    #[track_caller]
    fn check(documents: &[&str], query: &str, expected: &[usize]) {
        let mut index = Index::default();
        for document in documents {
            let fields: Vec<&str> = document.split('|').collect();
            index.add(&Document {
                names: &fields[..1],
                description: &fields[1..2],
                body: fields[2],
            });
        }
        index.select(&(0..documents.len()).collect::<Vec<_>>());
        assert_eq!(index.rank(query), expected, "{query}");
    }

    #[test]
    fn weighs_names_then_descriptions_then_headings_then_bodies() {
        let documents =
            ["x|x|# x\nkiln", "x|x|# kiln\nx", "x|kiln|# x\nx", "kiln|x|# x\nx", "x|x|# x\nx"];
        check(&documents, "kiln", &[3, 2, 1, 0]);
    }

    #[test]
    fn prefers_covering_the_query_to_repeating_a_word() {
        let documents = ["|kiln kiln kiln|", "|glaze glaze glaze|", "|kiln glaze x|"];
        check(&documents, "kiln kiln glaze", &[2, 0, 1]);
    }

    #[test]
    fn passing_mentions_leave_a_word_rare() {
        let documents = ["|glaze|x", "|glaze|x", "|kiln|x", "|x|kiln", "|x|kiln", "|x|kiln"];
        check(&documents, "kiln glaze", &[2, 0, 1, 3, 4, 5]);
    }

    #[test]
    fn everyday_words_count_for_less_but_still_match() {
        check(&["|yesterday|", "|kiln|"], "yesterday's kiln", &[1, 0]);
    }

    #[test]
    fn related_terms_rank_below_the_word_itself() {
        check(&["|latency|", "|sluggish|", "|kiln|"], "sluggishness", &[1, 0]);
    }

    #[test]
    fn the_thesaurus_leads_from_speech_to_jargon_only() {
        check(&["|sluggish|", "|performance|"], "latency", &[1]);
    }

    #[test]
    fn a_pair_of_words_counts_only_as_neighbours() {
        check(&["|authentication|"], "signing in", &[0]);
        check(&["|authentication|"], "signing it in", &[]);
    }

    #[test]
    fn finds_nothing_without_a_related_word() {
        for query in ["", "?", "what is it", "zebra", "slow"] {
            check(&["kiln|What it is|"], query, &[]);
            check(&[], query, &[]);
        }
    }
}

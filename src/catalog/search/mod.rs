//! Ranking by relevance, with no network and no model. `tests/search/evaluate.py` measures it.

mod builder;
mod english;
mod query;
mod terms;
mod thesaurus;

use std::collections::HashMap;

pub use self::builder::{Builder, Document};

pub struct Index {
    /// Positions in `hits`.
    terms: HashMap<Box<str>, usize>,
    hits: Vec<Box<[Hit]>>,
    documents: usize,
}

/// How well one term describes one document.
struct Hit {
    document: u32,
    score: f32,
}

impl Index {
    /// The positions of the documents that have any word of `query` or a related one, best first.
    pub fn rank(&self, query: &str) -> Vec<usize> {
        let mut scores = vec![0.0_f32; self.documents];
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

    /// For each document, how much it has to say about `concept`.
    fn evidence(&self, concept: &query::Concept) -> Vec<f32> {
        let mut evidence = vec![0.0; self.documents];
        for (term, weight) in concept {
            let Some(position) = self.terms.get(term.as_str()) else { continue };
            for hit in &self.hits[*position] {
                evidence[hit.document as usize] += weight * hit.score;
            }
        }
        evidence
    }
}

/// Puts `position` first, as for a query that is its exact name.
pub fn promote(ranked: &mut Vec<usize>, position: usize) {
    ranked.retain(|other| *other != position);
    ranked.insert(0, position);
}

#[allow(clippy::cast_precision_loss)] // Counts of documents are far below 2^24.
fn to_float(count: usize) -> f32 {
    count as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ranks documents that are written as `name|description|body`.
    #[track_caller]
    fn check(documents: &[&str], query: &str, expected: &[usize]) {
        let mut builder = Builder::default();
        for document in documents {
            let fields: Vec<&str> = document.split('|').collect();
            builder.add(&Document {
                names: &fields[..1],
                description: &fields[1..2],
                body: fields[2],
            });
        }
        assert_eq!(builder.finish().rank(query), expected, "{query}");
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

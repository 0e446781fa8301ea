//! Ranking documents for one query, by BM25 over weighted fields.
//!
//! Every figure, such as how rare a term is, is worked out for each query from the documents that
//! are given. So a document that the caller leaves out has no effect on the result.

use foldhash::HashMap;

use super::query::{self, Concept};
use super::scoring::{FITTING_SHARE, Scoring};
use super::terms::{Counts, DESCRIPTION, FIELDS, NAMES, Term, Terms};
use super::to_float;

/// For name, description, headings and body.
const FIELD_WEIGHTS: [f32; FIELDS] = [7.0, 2.5, 0.7, 0.25];
/// How much a long field counts against each of its words (BM25's `b`).
const LENGTH_PENALTIES: [f32; FIELDS] = [0.5, 0.75, 0.75, 0.9];
/// How soon more occurrences stop adding to a score (BM25's `k1`). It is far above the usual 1.2
/// because ranking takes a root, which saturates too.
const SATURATION: f32 = 24.0;
/// The weighted frequency at which a document counts as half of one that has the term.
const HALF_PRESENCE: f32 = 2.0;
/// The share of the best hit's score that another needs to be a strong match too.
const STRONG_SHARE: f32 = 0.7;

/// A document that has a word of the query, or a related one.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub position: usize,
    score: f32,
    /// Whether it would be a strong match if it were the best.
    fits: bool,
}

/// What one document has to say about a term.
struct Mention {
    position: usize,
    evidence: f32,
    is_in_name_or_description: bool,
}

impl Hit {
    /// Each of `count` documents in their own order, for a list that has no query.
    pub fn all(count: usize) -> Vec<Self> {
        (0..count).map(|position| Self { position, score: 0.0, fits: false }).collect()
    }
}

/// The positions in `documents` that match `query`: first those that fit and then the others, each
/// by score.
pub fn rank(documents: &[&Terms], query: &str) -> Vec<Hit> {
    let concepts = query::concepts(query);
    let mentions = mentions(documents, &concepts);
    let scoring = Scoring::new(concepts.len(), documents.len());
    let mut scores = vec![0.0; documents.len()];
    // For each document, the weight of the concepts that its name or description has.
    let mut stated_weights = scores.clone();
    let mut evidence = scores.clone();
    for concept in &concepts {
        for (term, weight) in &concept.related {
            for mention in &mentions[term] {
                evidence[mention.position] += weight * mention.evidence;
            }
        }
        for mention in &mentions[&concept.term] {
            evidence[mention.position] += concept.weight * mention.evidence;
            if mention.is_in_name_or_description {
                stated_weights[mention.position] += concept.weight;
            }
        }
        for (score, evidence) in scores.iter_mut().zip(&mut evidence) {
            if *evidence > 0.0 {
                *score += scoring.points(std::mem::take(evidence));
            }
        }
    }

    let total_weight: f32 = concepts.iter().map(|concept| concept.weight).sum();
    let sum = scores.iter().sum();
    let mut hits = Vec::new();
    for (position, &score) in scores.iter().enumerate().filter(|(_, score)| **score > 0.0) {
        let fits = scoring.is_above_chance(score, sum)
            || stated_weights[position] >= FITTING_SHARE * total_weight;
        hits.push(Hit { position, score, fits });
    }
    hits.sort_by(|a, b| b.fits.cmp(&a.fits).then(b.score.total_cmp(&a.score)));
    hits
}

/// For each term of the `concepts`, the documents that have it.
fn mentions(documents: &[&Terms], concepts: &[Concept]) -> HashMap<Term, Vec<Mention>> {
    let wanted = concepts.iter().flat_map(Concept::terms);
    let mut mentions: HashMap<Term, Vec<Mention>> = wanted.map(|term| (term, Vec::new())).collect();
    let documents_count = to_float(documents.len());
    let average_lengths: [f32; FIELDS] = std::array::from_fn(|field| {
        (documents.iter().map(|it| it.lengths[field]).sum::<f32>() / documents_count).max(1.0)
    });
    for (position, document) in documents.iter().enumerate() {
        for (term, counts) in &document.counts {
            if let Some(found) = mentions.get_mut(term) {
                found.push(Mention {
                    position,
                    // Until the rarity is known, this is the weighted count of the term.
                    evidence: weighted_count(*counts, document.lengths, average_lengths),
                    is_in_name_or_description: counts[NAMES] > 0 || counts[DESCRIPTION] > 0,
                });
            }
        }
    }
    for found in mentions.values_mut() {
        // A passing mention counts as a fraction of a document. Counted whole, as is usual, it
        // would make `test` worthless wherever most long texts use the word once.
        let having: f32 = found.iter().map(|it| saturate(it.evidence, HALF_PRESENCE)).sum();
        let rarity = ((documents_count - having + 0.5) / (having + 0.5)).ln_1p();
        for mention in found {
            mention.evidence = rarity * saturate(mention.evidence, SATURATION);
        }
    }
    mentions
}

fn weighted_count(counts: Counts, lengths: [f32; FIELDS], averages: [f32; FIELDS]) -> f32 {
    let in_field = |field: usize| {
        let penalty = LENGTH_PENALTIES[field];
        let worth =
            FIELD_WEIGHTS[field] / (1.0 - penalty + penalty * lengths[field] / averages[field]);
        f32::from(counts[field]) * worth
    };
    (0..FIELDS).map(in_field).sum()
}

/// Rises from 0 towards 1, and is halfway there at `half`.
fn saturate(frequency: f32, half: f32) -> f32 {
    frequency / (half + frequency)
}

/// Puts `position` first as a strong match, as for a query that is its exact name.
pub fn promote(hits: &mut Vec<Hit>, position: usize) {
    let score = hits.first().map_or(0.0, |best| best.score);
    hits.retain(|hit| hit.position != position);
    hits.insert(0, Hit { position, score, fits: true });
}

/// How many of `hits`, from the first on, are strong matches. That depends on the best of them,
/// so leave out first those that the caller won't be shown.
pub fn count_strong(hits: &[Hit]) -> usize {
    let Some(best) = hits.first() else { return 0 };
    hits.iter().take_while(|hit| hit.fits && hit.score >= STRONG_SHARE * best.score).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Document;

    /// Ranks documents that are written as `name|description|body`.
    fn hits(documents: &[&str], query: &str) -> Vec<Hit> {
        let terms = |document: &&str| {
            let fields: Vec<&str> = document.split('|').collect();
            Terms::of(&Document {
                names: &fields[..1],
                description: &fields[1..2],
                body: fields[2],
            })
        };
        let documents: Vec<Terms> = documents.iter().map(terms).collect();
        rank(&documents.iter().collect::<Vec<_>>(), query)
    }

    #[track_caller]
    fn check(documents: &[&str], query: &str, expected: &[usize]) {
        let positions: Vec<usize> = hits(documents, query).iter().map(|hit| hit.position).collect();
        assert_eq!(positions, expected, "{query}");
    }

    #[test]
    fn a_word_that_every_description_has_still_fits() {
        let documents = ["|kiln care|", "|kiln safety|", "|kiln repair|"];
        assert_eq!(count_strong(&hits(&documents, "kiln")), 3);
    }

    #[test]
    fn a_passing_mention_is_weak() {
        let documents = ["glaze|Mix a glaze|Let it dry before dinner", "kiln|Fire a kiln|Wait"];
        let hits = hits(&documents, "book a table for dinner");
        assert_eq!((hits.len(), count_strong(&hits)), (1, 0));
    }

    #[test]
    fn a_hit_far_behind_the_best_is_weak_until_that_is_left_out() {
        let hits = hits(&["kiln|kiln|", "glaze|for a kiln and much else|", "x|x|", "y|y|"], "kiln");
        assert_eq!(count_strong(&hits), 1);
        assert_eq!(count_strong(&hits[1..]), 1);
    }

    #[test]
    fn a_long_query_prefers_its_subject_to_many_passing_mentions() {
        let words =
            |count: usize| (0..count).map(|n| format!("w{n}")).collect::<Vec<_>>().join(" ");
        let rambling = format!("x|x|{}", words(5));
        let documents = [&rambling, "kiln|kiln|y y y y y"];
        check(&documents, &format!("kiln {}", words(5)), &[0, 1]);
        check(&documents, &format!("kiln {}", words(50)), &[1, 0]);
    }

    #[test]
    fn a_comment_in_a_code_block_is_no_heading() {
        check(&["x|x|# x\n```\n# kiln\n```", "x|x|```\n# x\n```\n# kiln"], "kiln", &[1, 0]);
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

//! Ranking the documents of an index for one query, in steps that are short however long it is.

use std::cmp::Reverse;

use super::index::Index;
use super::query::{Concept, QueryReader};
use super::scoring::{FITTING_SHARE, Scoring};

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

/// A ranking that is under way. The index's selection must stay as it is until the end.
pub struct Ranking {
    query: QueryReader,
    /// Known once the query is read.
    scoring: Option<Scoring>,
    /// For each document, its score so far.
    scores: Vec<f32>,
    /// For each document, the weight of the concepts that its name or description has.
    stated_weights: Vec<f32>,
    /// The weight of all concepts so far.
    total_weight: f32,
}

impl Hit {
    /// Each of `count` documents in their own order, for a list that has no query.
    pub fn all(count: usize) -> Vec<Self> {
        (0..count).map(|position| Self { position, score: 0.0, fits: false }).collect()
    }
}

impl Ranking {
    pub fn new(index: &Index, query: &str) -> Self {
        let zeros = vec![0.0; index.selected_count()];
        let query = QueryReader::new(query);
        Self {
            query,
            scoring: None,
            scores: zeros.clone(),
            stated_weights: zeros,
            total_weight: 0.0,
        }
    }

    /// Reads one word of the query or looks up one concept. After the last it returns the hits:
    /// first those that fit and then the others, each by score.
    pub fn step(&mut self, index: &Index) -> Option<Vec<Hit>> {
        if self.query.read_word() {
            return None;
        }
        let (concepts, documents) = (self.query.keys.len(), self.scores.len());
        let scoring = *self.scoring.get_or_insert_with(|| Scoring::new(concepts, documents));
        let Some(key) = self.query.keys.pop_first() else { return Some(self.hits(scoring)) };
        self.add(index, &Concept::new(key), scoring);
        None
    }

    fn add(&mut self, index: &Index, concept: &Concept, scoring: Scoring) {
        let mut evidence = vec![0.0; self.scores.len()];
        for (term, weight) in concept.related() {
            for mention in index.mentions(term) {
                evidence[mention.position] += weight * mention.evidence;
            }
        }
        for mention in index.mentions(&concept.key) {
            evidence[mention.position] += concept.weight * mention.evidence;
            if mention.is_in_name_or_description {
                self.stated_weights[mention.position] += concept.weight;
            }
        }
        self.total_weight += concept.weight;
        for (score, evidence) in self.scores.iter_mut().zip(evidence) {
            if evidence > 0.0 {
                *score += scoring.points(evidence);
            }
        }
    }

    fn hits(&self, scoring: Scoring) -> Vec<Hit> {
        let sum = self.scores.iter().sum();
        let mut hits = Vec::new();
        for (position, &score) in self.scores.iter().enumerate() {
            if score > 0.0 {
                let fits = scoring.is_above_chance(score, sum)
                    || self.stated_weights[position] >= FITTING_SHARE * self.total_weight;
                hits.push(Hit { position, score, fits });
            }
        }
        // Floats above zero are in the order of their bits, which are quicker to compare.
        hits.sort_by_key(|hit| Reverse(u64::from(hit.fits) << 32 | u64::from(hit.score.to_bits())));
        hits
    }
}

/// All steps of a ranking at once, for an index that is small.
pub fn rank(index: &Index, query: &str) -> Vec<Hit> {
    let mut ranking = Ranking::new(index, query);
    loop {
        if let Some(hits) = ranking.step(index) {
            return hits;
        }
    }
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
    use super::super::index::Document;
    use super::*;

    /// Ranks documents that are written as `name|description|body`.
    fn hits(documents: &[&str], query: &str) -> Vec<Hit> {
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
        rank(&index, query)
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

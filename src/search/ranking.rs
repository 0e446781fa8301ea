//! Putting documents in order for a query, and deciding which of them fit.
//!
//! One score has two bars. A model that searches wants a skill and can take a loose match. Most of
//! what a person types needs none, so a suggestion must pass a higher bar.

use super::query::Query;
use super::signals::Postings;
use super::terms::{DESCRIPTION, NAMES, Terms};
use super::{scoring, signals};

/// The score from which a match is strong.
const STRONG_SCORE: f32 = -1.8;
/// By how much a strong match may trail the best.
const STRONG_LAG: f32 = 3.0;
/// What it costs a row of a search to have none of the best row's BM25. The score tells better
/// whether a row fits at all, and BM25 which of several loose matches is the nearest.
const TRAILING_COST: f32 = 3.0;
/// A document with this share of a query in its name and description is a strong match, whatever
/// its score. One or two keywords can't score much.
const FITTING_SHARE: f32 = 0.6;
/// The score from which a skill is suggested.
pub const SUGGESTED_SCORE: f32 = -0.85;
/// What it costs a skill that it shares only one word with a prompt, unless that is its name. The score was
/// also fitted on searches, where one word is meant. In a prompt it is mostly chance.
const LONE_WORD_COST: f32 = 1.5;
/// By how much a suggestion may trail the best.
const SUGGESTED_LAG: f32 = 3.0;
const MAX_SUGGESTIONS: usize = 3;
const SHOWN_WORDS: usize = 12;

/// A document that has a word of the query, or a related one.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub position: usize,
    pub score: f32,
    /// Whether it would be a strong match if it were the best.
    fits: bool,
}

/// Where a document has the words of a query. The most telling come first.
#[derive(Debug, Default, serde::Serialize)]
pub struct Explanation {
    pub in_name: Vec<String>,
    pub in_description: Vec<String>,
    pub in_body: Vec<String>,
    pub lacking: Vec<String>,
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
    let hit = |measured: signals::Measured| {
        let score = scoring::score(&measured.signals);
        let is_passing_mention = measured.has_lone_word && measured.stated_share == 0.0;
        let fits = (score >= STRONG_SCORE && !is_passing_mention)
            || measured.stated_share >= FITTING_SHARE;
        let score = score - TRAILING_COST * (1.0 - measured.share_of_best());
        Hit { position: measured.position, score, fits }
    };
    let mut hits: Vec<Hit> =
        signals::measure(documents, &Query::new(query)).into_iter().map(hit).collect();
    hits.sort_by(|a, b| b.fits.cmp(&a.fits).then(b.score.total_cmp(&a.score)));
    hits
}

/// The positions in `documents` that `prompt` may call for, by score.
pub fn rank_for_prompt(documents: &[&Terms], prompt: &str) -> Vec<Hit> {
    let query = Query::new(prompt);
    rank_from_postings(&Postings::new(documents, [&query]), &query)
}

/// The same for one of the queries that `postings` were made for.
pub fn rank_from_postings(postings: &Postings<'_>, query: &Query) -> Vec<Hit> {
    // An author says in the name and description what a skill is for. Its body alone isn't enough.
    let mut all = postings.measure_stated(query);
    // A prompt such as "drop that" brings a skill only by its name.
    if query.words().count() == 1 {
        all.retain(signals::Measured::has_word_in_name);
    }
    let hit = |measured: signals::Measured| {
        let cost = if measured.has_lone_word { LONE_WORD_COST } else { 0.0 };
        Hit {
            position: measured.position,
            score: scoring::score(&measured.signals) - cost,
            fits: false,
        }
    };
    let mut hits: Vec<Hit> = all.into_iter().map(hit).collect();
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits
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
    hits.iter().take_while(|hit| hit.fits && hit.score >= best.score - STRONG_LAG).count()
}

/// How many of `hits`, from the first on, a prompt clearly calls for.
pub fn count_suggested(hits: &[Hit]) -> usize {
    let Some(best) = hits.first() else { return 0 };
    let bar = SUGGESTED_SCORE.max(best.score - SUGGESTED_LAG);
    hits.iter().take(MAX_SUGGESTIONS).take_while(|hit| hit.score >= bar).count()
}

/// A score as people are shown it: counted from the bar of a suggestion, and never rounded up to it.
pub fn score_above_bar(score: f32) -> f64 {
    (f64::from(score - SUGGESTED_SCORE) * 100.0).floor() / 100.0
}

/// The first words of a list in an [`Explanation`], with commas between them.
pub fn shown_words(words: &[String]) -> String {
    let more = if words.len() > SHOWN_WORDS { ", …" } else { "" };
    words[..words.len().min(SHOWN_WORDS)].join(", ") + more
}

pub fn explain(document: &Terms, query: &str) -> Explanation {
    let mut concepts = Query::new(query).concepts;
    concepts.sort_by(|a, b| b.telling().total_cmp(&a.telling()));
    let mut explanation = Explanation::default();
    for concept in concepts {
        let list = match document.counts().find(|(term, _)| *term == concept.term) {
            Some((_, counts)) if counts[NAMES] > 0 => &mut explanation.in_name,
            Some((_, counts)) if counts[DESCRIPTION] > 0 => &mut explanation.in_description,
            Some(_) => &mut explanation.in_body,
            None => &mut explanation.lacking,
        };
        list.extend(concept.word);
    }
    explanation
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

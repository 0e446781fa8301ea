//! Measuring how each document matches a query.
//!
//! Every figure about the catalog, such as how rare a term is in it, is worked out for each query
//! from the documents that are given. So a document that the caller leaves out has no effect.

use foldhash::HashMap;

use super::query::{Concept, Query};
use super::terms::{Counts, DESCRIPTION, FIELDS, NAMES, Term, Terms};
use super::{rarity, to_float};

/// For name, description, headings and body.
const FIELD_WEIGHTS: [f32; FIELDS] = [7.0, 2.5, 0.7, 0.25];
/// How much a long field counts against each of its words (BM25's `b`).
const LENGTH_PENALTIES: [f32; FIELDS] = [0.5, 0.75, 0.75, 0.9];
/// How soon more occurrences stop adding to a score (BM25's `k1`). It is far above the usual 1.2
/// because the evidence is then raised to a power below 1, which saturates too.
const SATURATION: f32 = 24.0;
/// The weighted count at which a document counts as half of one that has the term.
const HALF_PRESENCE: f32 = 2.0;
/// The weighted count at which a document covers half of a word.
const HALF_COVER: f32 = 0.5;
/// The power to which the evidence for each concept is raised, in a short query and in a long one.
/// A low one favours a document that covers the query over one that dwells on a word. But most
/// words of a long query are beside the point, and any long document covers many of them.
const POWERS: [f32; 2] = [0.5, 0.75];
/// The number of concepts up to which a query is short, and from which it is long.
const LENGTHS: [f32; 2] = [10.0, 40.0];

/// The signals in their order. More of one that starts with `+` is never worse.
pub const SIGNALS: [&str; 21] = [
    "+BM25 as a share of the best document's",
    "+BM25 above the average of the others",
    "+share of the name that the query has",
    "+share of the description that the query has",
    "+telling words in the name or description",
    "+share of the telling words in the name or description",
    "+share of the telling words anywhere",
    "+rarest word",
    "+second rarest word",
    "+telling words anywhere",
    "+BM25 against the best of the others",
    "+second most telling word in the name or description",
    "+terms from the thesaurus",
    "+words that are rare in the catalog",
    "+pairs of words in the name or description",
    "documents",
    "words of the query",
    "how telling its words are",
    "share of its telling words that no document has",
    "words of the document",
    "how rare the words of the name are",
];

/// How a document that has a word of the query, or a related one, matches it.
pub struct Measured {
    pub position: usize,
    pub signals: [f32; SIGNALS.len()],
    /// The share of the query in its name and description. Everyday words count for less.
    pub stated_share: f32,
    /// Whether all that it shares with the query is at most one word, which isn't its whole name.
    pub has_lone_word: bool,
}

impl Measured {
    /// Its BM25 as a share of the best document's.
    pub fn share_of_best(&self) -> f32 {
        self.signals[0]
    }

    pub fn has_word_in_name(&self) -> bool {
        self.signals[2] > 0.0
    }
}

/// What one document has to say about a term.
struct Mention {
    position: usize,
    counts: Counts,
    weighted_count: f32,
}

/// The documents that have a term.
#[derive(Default)]
struct Mentions {
    list: Vec<Mention>,
    /// BM25's inverse document frequency.
    rarity: f32,
}

/// What the words of the query add up to in one document.
#[derive(Clone, Default)]
struct Sums {
    in_name: f32,
    in_description: f32,
    stated_weight: f32,
    stated_telling: f32,
    covered_telling: f32,
    /// The two greatest values, since one word that matches is often chance and two seldom are.
    rarest: [f32; 2],
    stated: [f32; 2],
    related: f32,
    rare_here: f32,
}

/// For each term of some queries, the documents that have it. Making this takes one walk through
/// all terms of all documents, however many the queries are.
pub struct Postings<'a> {
    documents: &'a [&'a Terms],
    mentions: HashMap<Term, Mentions>,
}

impl<'a> Postings<'a> {
    pub fn new<'q>(
        documents: &'a [&'a Terms],
        queries: impl IntoIterator<Item = &'q Query>,
    ) -> Self {
        let concepts = queries.into_iter().flat_map(|query| &query.concepts);
        Self { documents, mentions: mentions(documents, concepts.flat_map(Concept::terms)) }
    }

    /// Measures only the documents that have a word of `query` in their name or description.
    pub(super) fn measure_stated(&self, query: &Query) -> Vec<Measured> {
        measure_some(self, query, |sums| sums.stated_weight > 0.0)
    }
}

pub fn measure(documents: &[&Terms], query: &Query) -> Vec<Measured> {
    measure_some(&Postings::new(documents, [query]), query, |_| true)
}

fn measure_some(
    Postings { documents, mentions }: &Postings<'_>,
    query: &Query,
    is_wanted: impl Fn(&Sums) -> bool,
) -> Vec<Measured> {
    let scores = bm25(documents.len(), query, mentions);
    let sums = sums(documents, query, mentions);

    let count = to_float(documents.len());
    let (best, total) = (scores.iter().copied().fold(0.0, f32::max), scores.iter().sum::<f32>());
    let second = scores.iter().copied().filter(|score| *score < best).fold(0.0, f32::max);
    let words = to_float(query.words().count()).max(1.0);
    let weight: f32 = query.concepts.iter().map(|concept| concept.weight).sum();
    let telling: f32 = query.words().map(Concept::telling).sum();
    let unknown = query.words().filter(|word| mentions[&word.term].list.is_empty());
    let unknown: f32 = unknown.map(Concept::telling).sum();
    let share = |part: f32, whole: f32| if whole > 0.0 { part / whole } else { 0.0 };

    let matching = (0..documents.len()).filter(|&it| scores[it] > 0.0 && is_wanted(&sums[it]));
    let measure_one = |position: usize| {
        let (document, score, sums) = (documents[position], scores[position], &sums[position]);
        let name: f32 = document.name.iter().map(|term| rarity::of(*term).in_prompts).sum();
        let pairs: f32 = document.pairs.iter().filter_map(|pair| query.pairs.get(pair)).sum();
        let signals = [
            score / best,
            (score - (total - score) / count).max(0.0).ln_1p(),
            share(sums.in_name, name),
            share(sums.in_description, document.description_rarity).sqrt(),
            sums.stated_telling.ln_1p(),
            share(sums.stated_telling, telling),
            share(sums.covered_telling, telling),
            sums.rarest[0],
            sums.rarest[1],
            sums.covered_telling.ln_1p(),
            (score / if score < best { best } else { second.max(best / 3.0) }).ln(),
            sums.stated[1],
            sums.related.ln_1p(),
            sums.rare_here.ln_1p(),
            pairs.ln_1p(),
            // Nothing was fitted on more documents than this.
            count.min(1000.0).ln(),
            words.ln(),
            telling / words,
            share(unknown, telling),
            document.lengths.iter().sum::<f32>().ln_1p(),
            name.ln_1p(),
        ];
        let has_lone_word =
            (sums.in_name == 0.0 || document.name.len() > 1) && sums.rarest[1] == 0.0;
        Measured { position, signals, stated_share: sums.stated_weight / weight, has_lone_word }
    };
    matching.map(measure_one).collect()
}

fn mentions(documents: &[&Terms], wanted: impl Iterator<Item = Term>) -> HashMap<Term, Mentions> {
    let mut mentions: HashMap<_, _> = wanted.map(|term| (term, Mentions::default())).collect();
    let count = to_float(documents.len());
    let average_lengths: [f32; FIELDS] = std::array::from_fn(|field| {
        (documents.iter().map(|it| it.lengths[field]).sum::<f32>() / count).max(1.0)
    });
    for (position, document) in documents.iter().enumerate() {
        document.counts().for_each(|(term, counts)| {
            if let Some(found) = mentions.get_mut(&term) {
                let weighted_count = weighted_count(counts, document.lengths, average_lengths);
                found.list.push(Mention { position, counts, weighted_count });
            }
        });
    }
    for found in mentions.values_mut() {
        // A passing mention counts as a fraction of a document. Counted whole, as is usual, it
        // would make `test` worthless wherever most long texts use the word once.
        let having = found.list.iter().map(|it| saturate(it.weighted_count, HALF_PRESENCE)).sum();
        found.rarity = rarity_among(count, having);
    }
    mentions
}

/// BM25 over weighted fields, for each of `count` documents.
fn bm25(count: usize, query: &Query, mentions: &HashMap<Term, Mentions>) -> Vec<f32> {
    let length = (to_float(query.concepts.len()) - LENGTHS[0]) / (LENGTHS[1] - LENGTHS[0]);
    let power = POWERS[0] + length.clamp(0.0, 1.0) * (POWERS[1] - POWERS[0]);
    let (mut scores, mut evidence) = (vec![0.0; count], vec![0.0_f32; count]);
    for concept in &query.concepts {
        for (term, weight) in concept.related.iter().chain([&(concept.term, concept.weight)]) {
            let Mentions { list, rarity } = &mentions[term];
            for mention in list {
                evidence[mention.position] +=
                    weight * rarity * saturate(mention.weighted_count, SATURATION);
            }
        }
        for (score, evidence) in scores.iter_mut().zip(&mut evidence) {
            if *evidence > 0.0 {
                *score += std::mem::take(evidence).powf(power);
            }
        }
    }
    scores
}

fn sums(documents: &[&Terms], query: &Query, mentions: &HashMap<Term, Mentions>) -> Vec<Sums> {
    let mut all = vec![Sums::default(); documents.len()];
    let greatest_rarity = rarity_among(to_float(documents.len()), 0.0);
    for word in query.words() {
        let (found, in_prompts) = (&mentions[&word.term], word.rarity.in_prompts);
        let rare_here = found.rarity / greatest_rarity;
        for &Mention { position, counts, weighted_count } in &found.list {
            let sums = &mut all[position];
            if counts[NAMES] > 0 && documents[position].name.contains(&word.term) {
                sums.in_name += in_prompts;
            }
            if counts[DESCRIPTION] > 0 {
                sums.in_description += in_prompts;
            }
            if counts[NAMES] > 0 || counts[DESCRIPTION] > 0 {
                sums.stated_weight += word.weight;
                sums.stated_telling += word.telling();
                keep_two(&mut sums.stated, word.telling());
            }
            let presence = saturate(weighted_count, HALF_PRESENCE);
            sums.covered_telling += word.telling() * saturate(weighted_count, HALF_COVER);
            keep_two(&mut sums.rarest, in_prompts * rare_here * presence);
            sums.rare_here += in_prompts * rare_here * rare_here * presence;
        }
    }
    for concept in &query.concepts {
        for (term, weight) in &concept.related {
            let found = &mentions[term];
            let worth = weight * concept.rarity.in_prompts * found.rarity / greatest_rarity;
            for mention in &found.list {
                all[mention.position].related +=
                    worth * saturate(mention.weighted_count, HALF_PRESENCE);
            }
        }
    }
    all
}

/// Keeps the two greatest values in `two`, the greater first.
fn keep_two(two: &mut [f32; 2], value: f32) {
    *two = [two[0].max(value), two[1].max(value.min(two[0]))];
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

fn rarity_among(count: f32, having: f32) -> f32 {
    ((count - having + 0.5) / (having + 0.5)).ln_1p()
}

/// Rises from 0 towards 1, and is halfway there at `half`.
fn saturate(count: f32, half: f32) -> f32 {
    count / (half + count)
}

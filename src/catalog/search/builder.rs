//! Scoring each term of each document: BM25 over weighted fields.

use super::terms::Analyzer;
use super::{Hit, Index, to_float};

/// Name, description, headings and body.
const FIELDS: usize = 4;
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

#[derive(Default)]
pub struct Builder {
    analyzer: Analyzer,
    /// For each term, the documents that have it, in order.
    postings: Vec<Vec<Posting>>,
    lengths: Vec<[f32; FIELDS]>,
}

#[derive(Clone, Copy)]
struct Posting {
    document: u32,
    counts: [u8; FIELDS],
}

impl Builder {
    pub fn add(&mut self, document: &Document<'_>) {
        self.lengths.push([0.0; FIELDS]);
        for (field, texts) in [document.names, document.description].into_iter().enumerate() {
            for text in texts {
                self.add_text(field, text);
            }
        }
        let mut is_in_code = false;
        for line in document.body.lines() {
            is_in_code ^= line.starts_with("```");
            self.add_text(if line.starts_with('#') && !is_in_code { 2 } else { 3 }, line);
        }
    }

    fn add_text(&mut self, field: usize, text: &str) {
        let Self { analyzer, postings, lengths } = self;
        let position = lengths.len() - 1;
        let Ok(document) = u32::try_from(position) else { return };
        analyzer.each_term(text, MAX_WORDS[field], |term| {
            if term >= postings.len() {
                postings.resize_with(term + 1, Vec::new);
            }
            let list = &mut postings[term];
            let mut posting = list
                .pop_if(|last| last.document == document)
                .unwrap_or(Posting { document, counts: [0; FIELDS] });
            posting.counts[field] = posting.counts[field].saturating_add(1);
            list.push(posting);
            lengths[position][field] += 1.0;
        });
    }

    pub fn finish(self) -> Index {
        let worth = worth_of_occurrences(&self.lengths);
        let hits = self.postings.into_iter().map(|postings| score(&postings, &worth)).collect();
        Index { terms: self.analyzer.into_terms(), hits, documents: worth.len() }
    }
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

/// Scores one term in each document that has it.
fn score(postings: &[Posting], worth: &[[f32; FIELDS]]) -> Box<[Hit]> {
    let frequency = |posting: &Posting| -> f32 {
        let fields = posting.counts.iter().zip(worth[posting.document as usize]);
        fields.map(|(count, worth)| f32::from(*count) * worth).sum()
    };
    let frequencies: Vec<f32> = postings.iter().map(frequency).collect();
    // A passing mention counts as a fraction of a document. Counted whole, as is usual, it would
    // make `test` worthless wherever most long texts use the word once.
    let having: f32 = frequencies.iter().map(|frequency| saturate(*frequency, HALF_PRESENCE)).sum();
    // `f32::ln` would have every start load the system's math library for this one call.
    let rarity = libm::logf(1.0 + (to_float(worth.len()) - having + 0.5) / (having + 0.5));
    let hit = |(posting, frequency): (&Posting, f32)| Hit {
        document: posting.document,
        score: rarity * saturate(frequency, SATURATION),
    };
    postings.iter().zip(frequencies).map(hit).collect()
}

/// Rises from 0 towards 1, and is halfway there at `half`.
fn saturate(frequency: f32, half: f32) -> f32 {
    frequency / (half + frequency)
}

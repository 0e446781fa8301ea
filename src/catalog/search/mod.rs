//! Ranking by relevance: BM25 over weighted fields, with no network and no model.

mod terms;

use std::collections::HashMap;

use self::terms::Analyzer;

/// Name, description, headings and body.
const FIELDS: usize = 4;
const FIELD_WEIGHTS: [f32; FIELDS] = [4.0, 3.0, 1.0, 0.3];
/// How much a long field counts against each of its words (BM25's `b`).
const LENGTH_PENALTIES: [f32; FIELDS] = [0.3, 0.5, 0.6, 0.75];
/// How soon more occurrences stop adding to a score (BM25's `k1`).
const SATURATION: f32 = 2.0;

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

pub struct Index {
    terms: HashMap<Box<str>, usize>,
    postings: Vec<Vec<Posting>>,
    /// For each document, what one occurrence in each field is worth.
    worth: Vec<[f32; FIELDS]>,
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
        analyzer.each_term(text, |term| {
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

    pub fn finish(mut self) -> Index {
        let documents = to_float(self.lengths.len());
        let average: [f32; FIELDS] = std::array::from_fn(|field| {
            (self.lengths.iter().map(|lengths| lengths[field]).sum::<f32>() / documents).max(1.0)
        });
        let worth = |lengths: &[f32; FIELDS]| {
            std::array::from_fn(|field| {
                let penalty = LENGTH_PENALTIES[field];
                FIELD_WEIGHTS[field] / (1.0 - penalty + penalty * lengths[field] / average[field])
            })
        };
        self.postings.iter_mut().for_each(Vec::shrink_to_fit);
        Index {
            terms: self.analyzer.into_terms(),
            postings: self.postings,
            worth: self.lengths.iter().map(worth).collect(),
        }
    }
}

impl Index {
    /// The positions of the documents that have any term of `query`, best first.
    pub fn rank(&self, query: &str) -> Vec<usize> {
        let mut scores = vec![0.0_f32; self.worth.len()];
        for term in terms::of_query(query) {
            let Some(postings) =
                self.terms.get(term.as_str()).and_then(|term| self.postings.get(*term))
            else {
                continue;
            };
            let (all, having) = (to_float(scores.len()), to_float(postings.len()));
            let rarity = (1.0 + (all - having + 0.5) / (having + 0.5)).ln();
            for posting in postings {
                let document = posting.document as usize;
                let frequency: f32 = posting
                    .counts
                    .iter()
                    .zip(self.worth[document])
                    .map(|(count, worth)| f32::from(*count) * worth)
                    .sum();
                scores[document] += rarity * frequency / (SATURATION + frequency);
            }
        }
        let mut ranked: Vec<usize> =
            (0..scores.len()).filter(|document| scores[*document] > 0.0).collect();
        ranked.sort_by(|left, right| scores[*right].total_cmp(&scores[*left]));
        ranked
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

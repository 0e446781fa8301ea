//! An index of documents, and what each has to say about a term, by BM25 over weighted fields.
//!
//! It holds counts, and scores are worked out for each query. A score depends on all the other
//! documents, so stored scores would all be outdated by each change.

use super::postings::{Counts, FIELDS, Postings};
use super::query::to_float;
use super::terms::{Analyzer, NOISE};

const NAMES: usize = 0;
const DESCRIPTION: usize = 1;
/// For name, description, headings and body.
const FIELD_WEIGHTS: [f32; FIELDS] = [7.0, 2.5, 0.7, 0.25];
/// The size of the vocabulary at which each field stops adding to it. A word takes about 150 bytes.
const MAX_WORDS: [usize; FIELDS] = [500_000, 500_000, 400_000, 400_000];
/// How much a long field counts against each of its words (BM25's `b`).
const LENGTH_PENALTIES: [f32; FIELDS] = [0.5, 0.75, 0.75, 0.9];
/// How soon more occurrences stop adding to a score (BM25's `k1`). It is far above the usual 1.2
/// because ranking takes a root, which saturates too.
const SATURATION: f32 = 24.0;
/// The weighted frequency at which a document counts as half of one that has the term.
const HALF_PRESENCE: f32 = 2.0;

pub struct Document<'a> {
    pub names: &'a [&'a str],
    pub description: &'a [&'a str],
    /// Markdown.
    pub body: &'a str,
}

/// What one selected document has to say about a term.
pub struct Mention {
    pub position: usize,
    pub evidence: f32,
    pub is_in_name_or_description: bool,
}

/// Documents are only ever added. One that is outdated is left out of the next selection.
#[derive(Default)]
pub struct Index {
    analyzer: Analyzer,
    postings: Postings,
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
        let (headings, body) = split_off_headings(document.body);
        let fields = [&document.names.join(" "), &document.description.join(" "), &headings, &body];
        let (mut terms, mut lengths) = (Vec::new(), [0.0; FIELDS]);
        for (field, text) in fields.into_iter().enumerate() {
            let mut words = self.analyzer.read(text, MAX_WORDS[field]);
            self.counts.resize(self.analyzer.highest_number() + 1, Counts::default());
            let (length, new_terms) = count(&mut words, field, &mut self.counts);
            lengths[field] = to_float(length);
            terms.extend_from_slice(new_terms);
        }

        let number = self.lengths.len();
        for term in terms {
            let counts = std::mem::take(&mut self.counts[term as usize]);
            if term != NOISE {
                self.postings.push(term, number, counts);
            }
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

    pub fn selected_count(&self) -> usize {
        self.worth.len()
    }

    /// The selected documents that have `term`.
    pub fn mentions(&self, term: &str) -> Vec<Mention> {
        let Some(term) = self.analyzer.number_of(term) else { return Vec::new() };
        let mut mentions = Vec::new();
        for (number, counts) in self.postings.of(term) {
            if let Some(position) = self.positions[number] {
                let fields = counts.iter().zip(&self.worth[position]);
                mentions.push(Mention {
                    position,
                    // Until the rarity is known, this is the weighted count of the term.
                    evidence: fields.map(|(count, worth)| f32::from(*count) * worth).sum(),
                    is_in_name_or_description: counts[NAMES] > 0 || counts[DESCRIPTION] > 0,
                });
            }
        }
        // A sum of floats depends on their order, and a rank mustn't depend on the order of edits.
        mentions.sort_by_key(|mention| mention.position);
        // A passing mention counts as a fraction of a document. Counted whole, as is usual, it
        // would make `test` worthless wherever most long texts use the word once.
        let having = mentions.iter().map(|mention| saturate(mention.evidence, HALF_PRESENCE)).sum();
        let rarity = rarity(having, self.worth.len());
        for mention in &mut mentions {
            mention.evidence = rarity * saturate(mention.evidence, SATURATION);
        }
        mentions
    }
}

/// The headings of a Markdown text, and all the rest.
fn split_off_headings(markdown: &str) -> (String, String) {
    let (mut headings, mut rest) = (String::new(), String::with_capacity(markdown.len()));
    let mut fences = lines_starting_with(markdown, "\n```").peekable();
    let (mut copied, mut is_in_code) = (0, false);
    for start in lines_starting_with(markdown, "\n#") {
        while fences.next_if(|fence| *fence < start).is_some() {
            is_in_code = !is_in_code;
        }
        if !is_in_code {
            let line = markdown[start..].lines().next().unwrap_or_default();
            rest.push_str(&markdown[copied..start]);
            headings.push_str(line);
            copied = start + line.len();
        }
    }
    rest.push_str(&markdown[copied..]);
    (headings, rest)
}

/// The offset of each line with a certain start. `pattern` is a line break and that start.
fn lines_starting_with(text: &str, pattern: &str) -> impl Iterator<Item = usize> {
    let first = if text.starts_with(&pattern[1..]) { Some(0) } else { None };
    let later = memchr::memmem::find_iter(text.as_bytes(), pattern).map(|offset| offset + 1);
    first.into_iter().chain(later)
}

/// Adds the terms of one field to `counts`. It returns how many aren't noise, and those that had no
/// count before.
fn count<'a>(terms: &'a mut [u32], field: usize, counts: &mut [Counts]) -> (usize, &'a [u32]) {
    let (mut length, mut new) = (0, 0);
    for position in 0..terms.len() {
        let term = terms[position];
        length += usize::from(term != NOISE);
        let counts = &mut counts[term as usize];
        // The processor would often guess wrong at an `if` here.
        terms[new] = term;
        new += usize::from(*counts == Counts::default());
        counts[field] = counts[field].saturating_add(1);
    }
    (length, &terms[..new])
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

/// How much it says of a document that it has a term which `having` of all have (BM25's IDF).
fn rarity(having: f32, documents: usize) -> f32 {
    // `f32::ln` would have every start load the system's math library for this one call.
    libm::logf(1.0 + (to_float(documents) - having + 0.5) / (having + 0.5))
}

/// Rises from 0 towards 1, and is halfway there at `half`.
fn saturate(frequency: f32, half: f32) -> f32 {
    frequency / (half + frequency)
}

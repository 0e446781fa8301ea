//! Ranking text by relevance, with no network and no model. The scripts in `tests/search/` measure it.
//!
//! Each document is read once into its [`Terms`], and those are the whole index. A query goes
//! through the terms of the documents that it is given, so callers who see different documents
//! share the index, and an edit changes only its own document. Many queries share one such walk
//! through their [`Postings`].

mod counting;
mod english;
pub mod prompt;
mod query;
mod ranking;
mod rarity;
mod scoring;
mod signals;
mod terms;
mod thesaurus;
mod words;

pub use self::query::{Query, stems};
pub use self::ranking::{
    Explanation, Hit, SUGGESTED_SCORE, count_strong, count_suggested, explain, promote, rank,
    rank_for_prompt, rank_from_postings, score_above_bar, shown_words,
};
pub use self::signals::{Postings, SIGNALS, measure};
pub use self::terms::{Document, Terms};

#[allow(clippy::cast_precision_loss)] // Counts of documents and words are far below 2^24.
fn to_float(count: usize) -> f32 {
    count as f32
}

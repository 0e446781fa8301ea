//! Ranking by relevance, with no network and no model. The scripts in `tests/search/` measure it.

mod english;
mod index;
mod postings;
mod query;
mod ranking;
mod scoring;
mod searcher;
mod terms;
mod thesaurus;
mod words;

pub use self::index::{Document, Index};
pub use self::ranking::{Hit, count_strong, promote, rank};
pub use self::searcher::{Corpus, DocumentKey, Ranked, Searcher};

//! Ranking by relevance, with no network and no model. `tests/search/evaluate.py` measures it.

mod english;
mod index;
mod postings;
mod query;
mod searcher;
mod terms;
mod thesaurus;

pub use self::index::{Document, Index, promote};
pub use self::searcher::{Corpus, DocumentKey, Ranked, Searcher};

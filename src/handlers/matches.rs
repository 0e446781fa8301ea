//! What a list says of a search: which rows are strong matches, and what to do if none is.

use serde::Serialize;

use crate::search::{Hit, count_strong};
use crate::util::text;

/// The line above the first weak row in a page's text.
pub const WEAK_HEADING: &str = "Weak matches:";
/// Search compares words, so it finds nothing across languages.
pub const LANGUAGE_ADVICE: &str =
    "if the catalog is written in another language than the query, search once in that";

/// The outcome of a search. The strong matches are the first rows.
#[derive(Clone, Copy)]
pub struct Matches {
    pub strong: usize,
    /// What the caller should do if there are none.
    advice: &'static str,
}

/// A row, with its `match` if it is from a search.
#[derive(Serialize)]
pub struct MarkedRow<'a, Row> {
    #[serde(flatten)]
    row: &'a Row,
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    strength: Option<&'static str>,
}

impl Matches {
    /// `hits` has one for each row of the list. Without a query there are no matches to tell of.
    pub fn of(query: Option<&str>, hits: &[Hit], advice: &'static str) -> Option<Self> {
        query.map(|_| Self { strong: count_strong(hits), advice })
    }

    pub fn summary(self, total: usize, noun: &str) -> String {
        let Self { strong, advice } = self;
        let found = text::count(total, noun);
        if strong > 0 {
            format!("{found} for the query, best first; {strong} strong, {} weak", total - strong)
        } else if total > 0 {
            format!("Nothing clearly fits the query, so {advice}. {found} with a weak match")
        } else {
            format!("Nothing clearly fits the query, so {advice}")
        }
    }
}

impl<'a, Row> MarkedRow<'a, Row> {
    pub fn new(row: &'a Row, position: usize, matches: Option<Matches>) -> Self {
        let strength = matches.map(|it| if position < it.strong { "strong" } else { "weak" });
        Self { row, strength }
    }
}

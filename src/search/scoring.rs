//! How evidence adds up to a score, and what score shows that a document fits.
//!
//! The numbers were tuned on the queries that `docs/search.md` names.

use super::to_float;

/// Up to this many concepts, a query is short. From `LONG_QUERY` on it is long, and in between
/// each pair of values below blends from the first to the second.
const SHORT_QUERY: f32 = 10.0;
const LONG_QUERY: f32 = 40.0;
/// The power to which the evidence for each concept is raised. A low one favours a document that
/// covers the query over one that dwells on a word. But most words of a long query are beside the
/// point, and any long document covers many of them.
const POWERS: [f32; 2] = [0.5, 0.75];
/// How many times the average score a document can get by chance.
const CHANCE_FACTORS: [f32; 2] = [0.9, 1.4];
/// By how much a score must pass that, before this is scaled to the catalog.
const MARGINS: [f32; 2] = [0.34, 0.41];
/// Beyond this many concepts the margin grows, since so does the luck of the luckiest document.
const VERY_LONG_QUERY: f32 = 100.0;
/// A document with this share of the query in its name and description fits, whatever its score.
/// One or two words can't score much, and in a catalog about one subject no word of it is rare.
pub const FITTING_SHARE: f32 = 0.6;

/// The rules for one query on one catalog.
#[derive(Clone, Copy)]
pub struct Scoring {
    power: f32,
    chance_factor: f32,
    margin: f32,
    documents: f32,
}

impl Scoring {
    pub fn new(concepts: usize, documents: usize) -> Self {
        let (concepts, documents) = (to_float(concepts), to_float(documents));
        let length = ((concepts - SHORT_QUERY) / (LONG_QUERY - SHORT_QUERY)).clamp(0.0, 1.0);
        let blend = |[short, long]: [f32; 2]| short + length * (long - short);
        let power = blend(POWERS);
        // In a larger catalog, a word can be rarer and more documents can be lucky.
        let for_catalog = documents.ln_1p().powf(1.5 * power);
        let for_length = (concepts / VERY_LONG_QUERY).max(1.0).powf(0.4);
        let margin = blend(MARGINS) * for_catalog * for_length;
        Self { power, chance_factor: blend(CHANCE_FACTORS), margin, documents }
    }

    /// What a document's evidence for one concept adds to its score.
    pub fn points(self, evidence: f32) -> f32 {
        // Most queries are short, and a square root is far quicker.
        if self.power <= 0.5 { evidence.sqrt() } else { evidence.powf(self.power) }
    }

    /// Whether `score` is clearly more than chance, given the `sum` of all documents' scores.
    pub fn is_above_chance(self, score: f32, sum: f32) -> bool {
        let average_of_others = (sum - score) / self.documents;
        score >= self.chance_factor * average_of_others + self.margin
    }
}

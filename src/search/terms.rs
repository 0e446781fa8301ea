//! Reading a document into the terms that are matched.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::counting::{Counter, each_term};
use super::{english, rarity, to_float};

/// Name, description, headings and body.
pub const FIELDS: usize = 4;
pub const NAMES: usize = 0;
pub const DESCRIPTION: usize = 1;
const HEADINGS: usize = 2;
const BODY: usize = 3;

const MAX_WORD_BYTES: usize = 40;

thread_local! {
    static COUNTER: RefCell<Counter> = RefCell::new(Counter::new());
}

/// How a sentence of a description starts that says what the document is not for.
const DENIALS: [&str; 8] =
    ["do not ", "don't ", "don’t ", "not for ", "not when ", "not to ", "never use ", "does not "];

pub struct Document<'a> {
    /// Its own name first, then other names and what it is filed under.
    pub names: &'a [&'a str],
    pub description: &'a [&'a str],
    /// Markdown.
    pub body: &'a str,
}

/// The hash of a word's stem. With hashes, documents need no dictionary in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term([u8; 4]);

/// How often a term occurs in each field of a document.
pub type Counts = [u8; FIELDS];

/// All that search needs to know of one document.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    /// The terms that are in more than the body.
    prominent: Box<[(Term, Counts)]>,
    /// The others, which are most of the index's memory, each with its count.
    only_in_body: Box<[(Term, u8)]>,
    /// The number of terms in each field.
    pub(super) lengths: [f32; FIELDS],
    /// The distinct terms of its own name.
    pub(super) name: Box<[Term]>,
    /// Each two neighbouring terms of its names and description, as one term.
    pub(super) pairs: Box<[Term]>,
    /// The sum of how rare the distinct terms of its description are in prompts.
    pub(super) description_rarity: f32,
}

impl Term {
    /// Stands for a word that is no term.
    pub const NOISE: Self = Self([0; 4]);

    #[allow(clippy::cast_possible_truncation)] // Any bits of a hash will do.
    pub fn of(stem: &str) -> Self {
        Self::from_number(FixedState::default().hash_one(stem) as u32)
    }

    /// `word` is in lower case.
    pub fn of_word(word: &str) -> Self {
        if is_term(word) { Self::of(&english::stem(word)) } else { Self::NOISE }
    }

    pub fn from_number(number: u32) -> Self {
        Self(number.to_le_bytes())
    }

    pub fn number(self) -> u32 {
        u32::from_le_bytes(self.0)
    }

    /// Stands for two neighbours in either order, so `deploy a model` is `model deployment`.
    pub fn pair(self, other: Self) -> Self {
        Self::from_number(self.number().wrapping_add(other.number()))
    }
}

impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u32(self.number());
    }
}

impl Terms {
    pub fn of(document: &Document<'_>) -> Self {
        COUNTER.with_borrow_mut(|counter| {
            let (mut name, mut pairs, mut terms) = (None, Vec::new(), Vec::new());
            let names = document.names.iter().map(|name| (*name, NAMES));
            let sentences = document.description.iter().flat_map(|text| sentences(text));
            // What a skill says that it isn't for is no more its subject than a word of its body.
            let sentences =
                sentences.map(|it| (it, if is_denial(it) { BODY } else { DESCRIPTION }));
            for (text, field) in names.chain(sentences) {
                terms.clear();
                each_term(text, |term| {
                    counter.add(term, field);
                    terms.extend((field != BODY && term != Term::NOISE).then_some(term));
                });
                pairs.extend(terms.windows(2).map(|two| two[0].pair(two[1])));
                name.get_or_insert_with(|| distinct(terms.clone()));
            }
            let (headings, rest) = split_headings(document.body);
            each_term(&headings, |term| counter.add(term, HEADINGS));
            each_term(&rest, |term| counter.add(term, BODY));

            let (counts, lengths) = counter.finish();
            // Those came last, but for the few of a denial.
            let end =
                counts.iter().rposition(|(_, it)| it[..BODY] != [0; BODY]).map_or(0, |it| it + 1);
            let (prominent, only_in_body) = counts.split_at(end);
            let described = prominent.iter().filter(|(_, counts)| counts[DESCRIPTION] > 0);
            Self {
                prominent: prominent.into(),
                only_in_body: only_in_body.iter().map(|(term, it)| (*term, it[BODY])).collect(),
                lengths: lengths.map(|length| to_float(length as usize)),
                name: name.unwrap_or_default(),
                pairs: distinct(pairs),
                description_rarity: described.map(|(term, _)| rarity::of(*term).in_prompts).sum(),
            }
        })
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = (Term, Counts)> {
        let only_in_body = self.only_in_body.iter().map(|&(term, count)| (term, [0, 0, 0, count]));
        self.prominent.iter().copied().chain(only_in_body)
    }
}

/// The headings of `markdown`, and the rest. A `#` in a block of code starts a comment.
fn split_headings(markdown: &str) -> (String, String) {
    let (mut headings, mut rest) = (String::new(), String::with_capacity(markdown.len()));
    let (mut start, mut copied, mut is_in_code) = (0, 0, false);
    let ends = memchr::memchr_iter(b'\n', markdown.as_bytes()).map(|end| end + 1);
    for end in ends.chain([markdown.len()]) {
        let line = &markdown.as_bytes()[start..end];
        is_in_code ^= line.starts_with(b"```");
        if line.starts_with(b"#") && !is_in_code {
            rest.push_str(&markdown[copied..start]);
            headings.push_str(&markdown[start..end]);
            copied = end;
        }
        start = end;
    }
    (headings, rest + &markdown[copied..])
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split(". ").flat_map(str::lines)
}

fn is_denial(sentence: &str) -> bool {
    let starts_with = |start: &&str| {
        sentence.trim_start().get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
    };
    DENIALS.iter().any(starts_with)
}

fn distinct(mut terms: Vec<Term>) -> Box<[Term]> {
    terms.sort_unstable_by_key(|term| term.number());
    terms.dedup();
    terms.into()
}

/// Whether the stem of `word` is a term. Otherwise it is noise.
pub fn is_term(word: &str) -> bool {
    word.len() <= MAX_WORD_BYTES && !english::is_stop_word(word)
}

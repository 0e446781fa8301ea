//! Reading a document into the terms that are matched.

use std::cell::RefCell;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::{english, rarity, words};

/// Name, description, headings and body.
pub const FIELDS: usize = 4;
pub const NAMES: usize = 0;
pub const DESCRIPTION: usize = 1;
const HEADINGS: usize = 2;
const BODY: usize = 3;

const MAX_WORD_BYTES: usize = 40;
/// A document keeps this many distinct terms, those that come first. Long skills have about 2,000.
const MAX_TERMS: usize = 10_000;
/// A thread forgets the words that it knows when they are more than this.
const MAX_KNOWN_WORDS: usize = 200_000;

thread_local! {
    static READER: RefCell<Reader> = RefCell::default();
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

/// How often a term occurs in each field of a document.
pub type Counts = [u8; FIELDS];

/// All that search needs to know of one document.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub(super) counts: Box<[(Term, Counts)]>,
    /// The number of terms in each field.
    pub(super) lengths: [f32; FIELDS],
    /// The distinct terms of its own name.
    pub(super) name: Box<[Term]>,
    /// Each two neighbouring terms of its names and description, as one term.
    pub(super) pairs: Box<[Term]>,
    /// The sum of how rare the distinct terms of its description are in prompts.
    pub(super) description_rarity: f32,
}

/// Counts the terms of one document after another. It remembers each word, since stemming is slow.
#[derive(Default)]
struct Reader {
    /// By the hash of a word in ASCII, the place of its term in `counts`. A stop word has none.
    words: HashMap<u64, Option<u32>>,
    places: HashMap<Term, u32>,
    /// Each known term, with its counts in the current document.
    counts: Vec<(Term, Counts)>,
    /// The places of the current document's terms.
    found: Vec<u32>,
    /// The terms of the name or sentence that is being read, in order.
    sentence: Vec<Term>,
    lengths: [f32; FIELDS],
}

impl Term {
    #[allow(clippy::cast_possible_truncation)] // Any bits of a hash will do.
    pub fn of(stem: &str) -> Self {
        Self(FixedState::default().hash_one(stem) as u32)
    }

    /// Stands for two neighbours in either order, so `deploy a model` is `model deployment`.
    pub fn pair(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Terms {
    pub fn of(document: &Document<'_>) -> Self {
        READER.with_borrow_mut(|reader| {
            let (mut name, mut pairs) = (None, Vec::new());
            let names = document.names.iter().map(|name| (*name, NAMES));
            let sentences = document.description.iter().flat_map(|text| sentences(text));
            // What a skill says that it isn't for is no more its subject than a word of its body.
            let sentences =
                sentences.map(|it| (it, if is_denial(it) { BODY } else { DESCRIPTION }));
            for (text, field) in names.chain(sentences) {
                reader.read(text, field);
                let terms = std::mem::take(&mut reader.sentence);
                pairs.extend(terms.windows(2).map(|two| two[0].pair(two[1])));
                name.get_or_insert(terms);
            }
            let mut is_in_code = false;
            for line in document.body.lines() {
                is_in_code ^= line.starts_with("```");
                reader
                    .read(line, if line.starts_with('#') && !is_in_code { HEADINGS } else { BODY });
            }
            let (counts, lengths) = reader.finish();
            let described = counts.iter().filter(|(_, counts)| counts[DESCRIPTION] > 0);
            Self {
                description_rarity: described.map(|(term, _)| rarity::of(*term).in_prompts).sum(),
                name: distinct(name.unwrap_or_default()),
                pairs: distinct(pairs),
                counts,
                lengths,
            }
        })
    }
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
    terms.sort_unstable();
    terms.dedup();
    terms.into()
}

impl Reader {
    fn read(&mut self, text: &str, field: usize) {
        for piece in words::pieces(text) {
            let hash = FixedState::default().hash_one(piece);
            if let Some(&place) = self.words.get(&hash) {
                self.count(place, field);
                continue;
            }
            words::each_word(piece, |word| {
                let place = self.place_of(word);
                self.count(place, field);
                if piece.is_ascii() {
                    self.words.insert(hash, place);
                }
            });
        }
    }

    fn place_of(&mut self, word: &str) -> Option<u32> {
        let term = is_term(word).then(|| Term::of(&english::stem(word)))?;
        let next = u32::try_from(self.counts.len()).ok()?;
        Some(*self.places.entry(term).or_insert_with(|| {
            self.counts.push((term, Counts::default()));
            next
        }))
    }

    fn count(&mut self, place: Option<u32>, field: usize) {
        let Some(place) = place else { return };
        let (term, counts) = &mut self.counts[place as usize];
        if field <= DESCRIPTION {
            self.sentence.push(*term);
        }
        if *counts == Counts::default() {
            self.found.push(place);
        }
        counts[field] = counts[field].saturating_add(1);
        self.lengths[field] += 1.0;
    }

    fn finish(&mut self) -> (Box<[(Term, Counts)]>, [f32; FIELDS]) {
        let take = |place: u32| {
            let (term, counts) = &mut self.counts[place as usize];
            (*term, std::mem::take(counts))
        };
        let mut counts: Vec<_> = self.found.drain(..).map(take).collect();
        counts.truncate(MAX_TERMS);
        let lengths = std::mem::take(&mut self.lengths);
        if self.words.len().max(self.counts.len()) > MAX_KNOWN_WORDS {
            *self = Self::default();
        }
        (counts.into(), lengths)
    }
}

/// Whether the stem of `word` is a term. Otherwise it is noise.
pub fn is_term(word: &str) -> bool {
    word.len() <= MAX_WORD_BYTES && !english::is_stop_word(word)
}

//! Keeping an index in step with a snapshot. Only the documents that changed are indexed again.

use std::rc::Rc;

use super::index::{Document, Index, promote};
use crate::platform::clock::Moment;

/// An index is started afresh when it holds more outdated documents than this and than current ones.
const MAX_OUTDATED: usize = 256;

/// Identifies one version of a document: a reading of a file, and which of its rows is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DocumentKey {
    pub serial: u64,
    pub row: usize,
}

/// A snapshot that can be searched.
pub trait Corpus {
    fn keys(&self) -> &[DocumentKey];

    /// Passes the document at `position` to `add`.
    fn read(&self, position: usize, add: impl FnOnce(&Document<'_>));

    /// The positions of the documents whose exact name is `query`.
    fn named_by(&self, query: &str) -> Vec<usize>;
}

/// The result of a search: positions in the list of the snapshot `among`, best first.
pub struct Ranked<C> {
    pub among: Rc<C>,
    pub positions: Vec<usize>,
}

pub struct Searcher<C> {
    index: Index,
    /// The number in `index` of each document that was added.
    numbers: foldhash::HashMap<DocumentKey, usize>,
    /// The snapshot that `index` ranks, and when the request that it was taken for was read.
    indexed: Option<(Rc<C>, Moment)>,
    update: Option<Update<C>>,
}

struct Update<C> {
    snapshot: Rc<C>,
    received: Moment,
    /// The numbers in the index of the snapshot's documents so far.
    numbers: Vec<usize>,
}

impl<C: Corpus> Searcher<C> {
    pub fn new() -> Self {
        Self {
            index: Index::default(),
            numbers: foldhash::HashMap::default(),
            indexed: None,
            update: None,
        }
    }

    pub fn is_updating(&self) -> bool {
        self.update.is_some()
    }

    /// Searches `current`, or else an earlier snapshot that is fresh enough for a request read at
    /// `received`. Without the latter, a search might never catch up with files that keep changing.
    pub fn search(&self, current: &Rc<C>, received: Moment, query: &str) -> Option<Ranked<C>> {
        let (snapshot, taken_for) = self.indexed.as_ref()?;
        if !Rc::ptr_eq(snapshot, current) && !received.since(*taken_for).is_zero() {
            return None;
        }
        let mut positions = self.index.rank(query);
        for exact in snapshot.named_by(query.trim()).into_iter().rev() {
            promote(&mut positions, exact);
        }
        Some(Ranked { among: Rc::clone(snapshot), positions })
    }

    pub fn start_update(&mut self, snapshot: Rc<C>, received: Moment) {
        let current = snapshot.keys().iter().filter(|key| self.numbers.contains_key(key)).count();
        if self.numbers.len() - current > current.max(MAX_OUTDATED) {
            *self = Self::new();
        }
        let numbers = Vec::with_capacity(snapshot.keys().len());
        self.update = Some(Update { snapshot, received, numbers });
    }

    /// Indexes the next document that is new, if an update is under way.
    pub fn step(&mut self) {
        let Some(Update { snapshot, received, numbers }) = &mut self.update else { return };
        while let Some(key) = snapshot.keys().get(numbers.len()) {
            let Some(known) = self.numbers.get(key) else {
                return snapshot.read(numbers.len(), |document| {
                    self.numbers.insert(*key, self.index.add(document));
                });
            };
            numbers.push(*known);
        }
        self.index.select(numbers);
        self.indexed = Some((Rc::clone(snapshot), *received));
        self.update = None;
    }
}

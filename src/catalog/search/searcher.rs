//! Keeping an index in step with a snapshot. Only the documents that changed are indexed again.
//! Indexing and ranking both proceed in steps.

use std::rc::Rc;

use super::index::{Document, Index};
use super::ranking::{Hit, Ranking, promote};
use crate::platform::clock::{Clock, Moment, TimeSlice};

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

/// The result of a search: hits in the list of the snapshot `among`, best first.
pub struct Ranked<C> {
    pub among: Rc<C>,
    pub hits: Vec<Hit>,
}

pub struct Searcher<C> {
    index: Index,
    /// The number in `index` of each document that was added.
    numbers: foldhash::HashMap<DocumentKey, usize>,
    /// The snapshot that `index` ranks.
    indexed: Option<Snapshot<C>>,
    /// The next snapshot, and the numbers in the index of its documents so far.
    update: Option<(Snapshot<C>, Vec<usize>)>,
    /// The query that is being ranked. Others wait for it.
    ranking: Option<(String, Ranking)>,
    /// The last result, for the caller who comes back for it.
    answer: Option<Answer<C>>,
}

struct Snapshot<C> {
    corpus: Rc<C>,
    /// When the request that it was taken for was read.
    taken_for: Moment,
}

struct Answer<C> {
    query: String,
    snapshot: Snapshot<C>,
    hits: Vec<Hit>,
}

impl<C> Snapshot<C> {
    /// Whether it is `current`, or else fresh enough for a request read at `received`. Without the
    /// latter, a search might never catch up with files that keep changing.
    fn is_good_for(&self, current: &Rc<C>, received: Moment) -> bool {
        Rc::ptr_eq(&self.corpus, current) || received.since(self.taken_for).is_zero()
    }
}

impl<C: Corpus> Searcher<C> {
    pub fn new() -> Self {
        Self {
            index: Index::default(),
            numbers: foldhash::HashMap::default(),
            indexed: None,
            update: None,
            ranking: None,
            answer: None,
        }
    }

    /// Whether [`Self::step`] has anything to do.
    pub fn is_updating(&self) -> bool {
        self.update.is_some() || self.ranking.is_some()
    }

    /// The result for a request read at `received`, or `None` if it needs more steps. The caller
    /// who starts some work gives it one slice. Those who find work under way only wait.
    pub fn search(
        &mut self,
        current: &Rc<C>,
        received: Moment,
        query: &str,
        clock: Clock,
    ) -> Option<Ranked<C>> {
        let answer = self.answer_for(current, received, query);
        if answer.is_some() || self.ranking.is_some() {
            return answer;
        }
        let slice = TimeSlice::start(clock);
        if !self.indexed.as_ref().is_some_and(|indexed| indexed.is_good_for(current, received)) {
            if self.update.is_some() {
                return None;
            }
            self.start_update(Snapshot { corpus: Rc::clone(current), taken_for: received });
            while self.update.is_some() {
                if slice.is_over() {
                    return None;
                }
                self.step_update();
            }
        }
        self.ranking = Some((query.to_owned(), Ranking::new(&self.index, query)));
        while self.ranking.is_some() && !slice.is_over() {
            self.step_ranking();
        }
        self.answer_for(current, received, query)
    }

    /// Does a small piece of the work. A ranking comes first, since an update ends by changing
    /// which documents the index ranks.
    pub fn step(&mut self) {
        if self.ranking.is_some() {
            self.step_ranking();
        } else {
            self.step_update();
        }
    }

    fn answer_for(&self, current: &Rc<C>, received: Moment, query: &str) -> Option<Ranked<C>> {
        let Answer { query: answered, snapshot, hits } = self.answer.as_ref()?;
        if answered != query || !snapshot.is_good_for(current, received) {
            return None;
        }
        Some(Ranked { among: Rc::clone(&snapshot.corpus), hits: hits.clone() })
    }

    fn step_ranking(&mut self) {
        let (Some((query, ranking)), Some(indexed)) = (&mut self.ranking, &self.indexed) else {
            return;
        };
        let Some(mut hits) = ranking.step(&self.index) else { return };
        for exact in indexed.corpus.named_by(query.trim()).into_iter().rev() {
            promote(&mut hits, exact);
        }
        let snapshot = Snapshot { corpus: Rc::clone(&indexed.corpus), ..*indexed };
        self.answer = Some(Answer { query: std::mem::take(query), snapshot, hits });
        self.ranking = None;
    }

    fn start_update(&mut self, snapshot: Snapshot<C>) {
        let keys = snapshot.corpus.keys();
        let current = keys.iter().filter(|key| self.numbers.contains_key(key)).count();
        if self.numbers.len() - current > current.max(MAX_OUTDATED) {
            *self = Self::new();
        }
        let numbers = Vec::with_capacity(keys.len());
        self.update = Some((snapshot, numbers));
    }

    /// Indexes the next document that is new, if an update is under way.
    fn step_update(&mut self) {
        let Some((snapshot, numbers)) = &mut self.update else { return };
        while let Some(key) = snapshot.corpus.keys().get(numbers.len()) {
            let Some(known) = self.numbers.get(key) else {
                return snapshot.corpus.read(numbers.len(), |document| {
                    self.numbers.insert(*key, self.index.add(document));
                });
            };
            numbers.push(*known);
        }
        self.index.select(numbers);
        self.indexed = self.update.take().map(|(snapshot, _)| snapshot);
    }
}

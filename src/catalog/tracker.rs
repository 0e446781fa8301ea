//! Keeping a snapshot of skills, agents or pitfalls as fresh as the requests for it need.
//!
//! An update waits for the layout, looks for changes once, and then works in steps until it has a
//! new snapshot. That snapshot is good for every request read before the start. So a request waits
//! for two updates at most, however often the files change.

use std::rc::Rc;
use std::time::Duration;

use super::discovery::{Layout, LayoutSearch};
use super::tree::{Changes, Format, Root, Tree};
use crate::platform::clock::Moment;

/// One kind of catalog content: where it is found, and how its documents make a snapshot.
pub trait Collection: Format + Default + Sized {
    type Snapshot;

    fn roots(layout: &Layout) -> Vec<Root<Self::Origin>>;

    /// Applies edits to `snapshot` itself if that is quicker than a new one, and tells whether it did.
    fn patch(&mut self, _: &Tree<Self>, _: &Changes, _snapshot: &mut Rc<Self::Snapshot>) -> bool {
        false
    }

    fn start_snapshot(&mut self, tree: &Tree<Self>);

    /// Does a small piece of the work, and returns the snapshot after the last.
    fn build_snapshot(
        &mut self,
        tree: &Tree<Self>,
        layout: &Rc<Layout>,
        now: Moment,
    ) -> Option<Self::Snapshot>;
}

/// How fresh a request needs its snapshot.
#[derive(Clone, Copy)]
pub struct Freshness {
    /// When the request was read. Each change that an event reported by then must show.
    pub received: Moment,
    /// How much older the last search for the folders may be.
    pub max_layout_age: Duration,
    /// How much older the last look for changes without an event may be.
    pub max_poll_age: Duration,
}

pub struct Tracker<C: Collection> {
    tree: Tree<C>,
    collection: C,
    layout: Option<Rc<Layout>>,
    snapshot: Option<Rc<C::Snapshot>>,
    /// What `snapshot` reflects. `None` if it is good for no request.
    covered: Option<Coverage>,
    update: Option<Update>,
}

/// When events were last read, the layout last found, and the rest last polled.
#[derive(Clone, Copy)]
struct Coverage {
    events: Moment,
    layout: Moment,
    poll: Moment,
}

struct Update {
    /// What the snapshot will reflect.
    covers: Option<Coverage>,
    /// The search for the layout while it is under way, and the request that started the update.
    awaited: Option<(Rc<LayoutSearch>, Freshness)>,
    has_new_layout: bool,
    is_building: bool,
}

impl<C: Collection> Tracker<C> {
    pub fn new(may_watch: bool) -> Self {
        Self {
            tree: Tree::new(may_watch),
            collection: C::default(),
            layout: None,
            snapshot: None,
            covered: None,
            update: None,
        }
    }

    pub fn is_watched(&self) -> bool {
        self.tree.is_watched()
    }

    pub fn is_updating(&self) -> bool {
        self.update.is_some()
    }

    /// Makes the next request wait for an update that starts after this call.
    pub fn invalidate(&mut self) {
        self.covered = None;
        if let Some(update) = &mut self.update {
            update.covers = None;
        }
    }

    /// The last snapshot, however old, unless it was invalidated.
    pub fn latest(&self) -> Option<&Rc<C::Snapshot>> {
        self.covered.and(self.snapshot.as_ref())
    }

    /// The snapshot, if it is fresh enough.
    pub fn get(&self, wanted: Freshness) -> Option<Rc<C::Snapshot>> {
        let covered = self.covered?;
        if wanted.received.since(covered.events).is_zero()
            && wanted.received.since(covered.layout) <= wanted.max_layout_age
            && !covered.needs_poll(wanted)
        {
            self.snapshot.clone()
        } else {
            None
        }
    }

    /// Starts an update. If no event came and no poll is due, that is all of it.
    pub fn start_update(&mut self, wanted: Freshness, search: &Rc<LayoutSearch>, now: Moment) {
        self.update = Some(Update {
            covers: Some(Coverage { events: now, layout: search.started_at, poll: now }),
            awaited: Some((Rc::clone(search), wanted)),
            has_new_layout: false,
            is_building: false,
        });
        self.step(now);
    }

    /// Marks what the update has to read, now that it has the layout.
    fn look_for_changes(&mut self, wanted: Freshness, layout: Rc<Layout>) {
        let Some(update) = &mut self.update else { return };
        update.awaited = None;
        update.has_new_layout =
            !self.layout.as_ref().is_some_and(|known| Rc::ptr_eq(known, &layout));
        self.tree.read_events();
        match self.covered {
            Some(covered) if !update.has_new_layout && !covered.needs_poll(wanted) => {
                if let Some(covers) = &mut update.covers {
                    covers.poll = covered.poll;
                }
            }
            _ => {
                if update.has_new_layout {
                    // Links may now lead where they mustn't, or the reverse.
                    self.tree.mark_all_dirty();
                } else {
                    self.tree.poll();
                }
                self.tree.set_roots(C::roots(&layout), layout.root());
                self.layout = Some(layout);
            }
        }
    }

    /// Does a small piece of the update, if there is one.
    pub fn step(&mut self, now: Moment) {
        if let Some(Update { awaited: Some((search, wanted)), .. }) = &self.update {
            search.step();
            let Some(layout) = search.layout() else { return };
            self.look_for_changes(*wanted, layout);
        }
        let (Some(update), Some(layout)) = (&mut self.update, &self.layout) else { return };
        if self.tree.has_work() {
            return self.tree.step(&layout.boundary, now);
        }
        if update.is_building {
            let Some(snapshot) = self.collection.build_snapshot(&self.tree, layout, now) else {
                return;
            };
            self.snapshot = Some(Rc::new(snapshot));
        } else {
            let changes = self.tree.take_changes();
            let is_current = match &mut self.snapshot {
                Some(snapshot) if !update.has_new_layout && !changes.is_reshaped => {
                    changes.edited.is_empty()
                        || self.collection.patch(&self.tree, &changes, snapshot)
                }
                _ => false,
            };
            if !is_current {
                update.is_building = true;
                return self.collection.start_snapshot(&self.tree);
            }
        }
        self.covered = update.covers;
        self.update = None;
    }
}

impl Coverage {
    fn needs_poll(self, wanted: Freshness) -> bool {
        wanted.received.since(self.poll) > wanted.max_poll_age
    }
}

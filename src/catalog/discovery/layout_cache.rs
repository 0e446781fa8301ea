//! The layout as it was last found, which all kinds of content share.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::finder::Finder;
use super::layout::Layout;
use super::primary;
use crate::platform::clock::Moment;
use crate::platform::stamp::Stamp;
use crate::project::Project;
use crate::settings::Settings;

const STAMPS_PER_STEP: usize = 32;

pub struct LayoutCache {
    project: Rc<Project>,
    settings: Rc<Settings>,
    last: Option<Rc<LayoutSearch>>,
}

/// One search for the layout. Each of those who wait for it takes it a step further.
pub struct LayoutSearch {
    pub started_at: Moment,
    project: Rc<Project>,
    settings: Rc<Settings>,
    progress: RefCell<Progress>,
}

struct Progress {
    /// The result of an earlier search, until this one is done.
    found: Option<Rc<Found>>,
    stage: Stage,
}

enum Stage {
    /// Checking whether the earlier result still holds, from the stamp at this position on.
    Check(usize),
    /// Finding the rest of the layout, given its primary part.
    Find(Box<(Layout, Finder)>),
    Done,
}

/// A layout, and all that it was made from.
struct Found {
    layout: Rc<Layout>,
    settings: Rc<Settings>,
    primary: Layout,
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    is_settled: bool,
}

impl LayoutCache {
    pub fn new(project: Rc<Project>, settings: Rc<Settings>) -> Self {
        Self { project, settings, last: None }
    }

    pub fn use_settings(&mut self, settings: Rc<Settings>) {
        self.settings = settings;
    }

    /// A search that started at most `max_age` before `received`.
    pub fn get(&mut self, received: Moment, max_age: Duration, now: Moment) -> &Rc<LayoutSearch> {
        let current = match self.last.take() {
            Some(last)
                if Rc::ptr_eq(&last.settings, &self.settings)
                    && received.since(last.started_at) <= max_age =>
            {
                last
            }
            last => {
                let earlier = last.and_then(|last| last.progress.borrow().found.clone());
                Rc::new(self.start(earlier, now))
            }
        };
        self.last.insert(current)
    }

    fn start(&self, earlier: Option<Rc<Found>>, now: Moment) -> LayoutSearch {
        let primary = primary::find(&self.project, &self.settings);
        let may_still_hold = earlier.as_ref().is_some_and(|found| {
            found.is_settled
                && Rc::ptr_eq(&found.settings, &self.settings)
                && found.primary == primary
        });
        let search = LayoutSearch {
            started_at: now,
            project: Rc::clone(&self.project),
            settings: Rc::clone(&self.settings),
            progress: RefCell::new(Progress { found: earlier, stage: Stage::Check(0) }),
        };
        if may_still_hold {
            // Most projects have so few stamps that this ends the search.
            search.step();
        } else {
            search.progress.borrow_mut().stage = search.find_rest(primary);
        }
        search
    }
}

impl LayoutSearch {
    /// The layout, once it is found. An unchanged layout keeps its address, which is how its users
    /// know that it is unchanged.
    pub fn layout(&self) -> Option<Rc<Layout>> {
        match &*self.progress.borrow() {
            Progress { found: Some(found), stage: Stage::Done } => Some(Rc::clone(&found.layout)),
            _ => None,
        }
    }

    /// Does a small piece of the search, unless it is done.
    pub fn step(&self) {
        let progress = &mut *self.progress.borrow_mut();
        let stage = std::mem::replace(&mut progress.stage, Stage::Done);
        match (stage, &progress.found) {
            (Stage::Check(start), Some(found)) => progress.stage = self.check(found, start),
            (Stage::Find(mut work), earlier) => {
                if work.1.step(&self.project, &self.settings) {
                    progress.stage = Stage::Find(work);
                } else {
                    let (primary, finder) = *work;
                    progress.found = Some(Rc::new(self.finish(primary, finder, earlier.as_ref())));
                }
            }
            (Stage::Check(_) | Stage::Done, _) => {}
        }
    }

    fn check(&self, found: &Found, start: usize) -> Stage {
        let end = found.stamps.len().min(start + STAMPS_PER_STEP);
        if found.stamps[start..end].iter().any(|(path, stamp)| Stamp::of(path) != *stamp) {
            self.find_rest(found.primary.clone())
        } else if end < found.stamps.len() {
            Stage::Check(end)
        } else {
            Stage::Done
        }
    }

    fn find_rest(&self, primary: Layout) -> Stage {
        let finder = Finder::new(primary.clone(), &self.project, &self.settings, self.started_at);
        Stage::Find(Box::new((primary, finder)))
    }

    fn finish(&self, primary: Layout, finder: Finder, earlier: Option<&Rc<Found>>) -> Found {
        let draft = finder.draft;
        let layout = match earlier {
            Some(earlier) if *earlier.layout == draft.layout => Rc::clone(&earlier.layout),
            _ => Rc::new(draft.layout),
        };
        Found {
            layout,
            settings: Rc::clone(&self.settings),
            primary,
            stamps: draft.stamps.into_iter().collect(),
            is_settled: draft.is_settled,
        }
    }
}

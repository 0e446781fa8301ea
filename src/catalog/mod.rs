//! A project's skills, agents and pitfalls, kept current as their files change.
//! Knows nothing of JSON-RPC or clients.

pub mod agents;
mod boundary;
pub mod frontmatter;
mod layout;
pub mod pitfalls;
pub mod search;
pub mod skills;
mod walk;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

pub use boundary::ReadError;

use self::agents::Roster;
use self::layout::Layout;
use self::pitfalls::{PitfallFiles, Pitfalls};
use self::skills::Skills;
use crate::platform::clock::{Clock, Moment, TimeSlice};
use crate::platform::watch::Watcher;
use crate::settings::{Project, Settings};

/// How often to look for what no notification reports: new skills folders, and where there are
/// no notifications, any change at all.
const LOOK_INTERVAL: Duration = Duration::from_millis(700);

/// Reads nothing until it is first asked.
struct CatalogState {
    project: Rc<Project>,
    settings: Rc<Settings>,
    /// The layout, and when it was last compared with the disk.
    layout: Option<(Rc<Layout>, Moment)>,
    scan: Option<Scan>,
    roster: Option<Rc<Roster>>,
}

pub struct Catalog {
    state: RefCell<CatalogState>,
    clock: Clock,
}

/// The catalog has work to do before it can answer. Ask again after [`Catalog::work`].
#[derive(Debug)]
pub struct NotReady;

/// The catalog as one caller sees it.
#[derive(Clone, Copy)]
pub struct CatalogView<'a> {
    catalog: &'a Catalog,
    received: Moment,
}

/// The result of a search: positions in a list of `among`, best first.
pub struct Ranked<T> {
    pub among: Rc<T>,
    pub positions: Vec<usize>,
}

#[allow(clippy::unused_self)]
impl Catalog {
    pub fn new(project: Rc<Project>, settings: Rc<Settings>, clock: Clock) -> Self {
        Self { state: RefCell::new(CatalogState::new(project, settings)), clock }
    }

    pub fn use_settings(&mut self, settings: Rc<Settings>) {
        self.state.get_mut().use_settings(settings);
    }

    /// The view for a request that was read at `received`.
    pub fn view(&self, received: Moment) -> CatalogView<'_> {
        CatalogView { catalog: self, received }
    }

    /// Does one slice of the work that views have asked for, and tells whether more remains.
    pub fn work(&self, _slice: &TimeSlice) -> bool {
        false
    }

    /// Whether [`Self::work`] has anything to do.
    pub fn has_work(&self) -> bool {
        false
    }

    /// Works until `read` has its answer. For commands, which have no event loop to hold up.
    pub fn wait_for<T>(&self, mut read: impl FnMut(CatalogView<'_>) -> Result<T, NotReady>) -> T {
        let view = self.view((self.clock)());
        loop {
            if let Ok(answer) = read(view) {
                return answer;
            }
            self.work(&TimeSlice::start(self.clock));
        }
    }
}

#[allow(clippy::unnecessary_wraps)]
impl CatalogView<'_> {
    pub fn skills(&self) -> Result<Rc<Skills>, NotReady> {
        Ok(self.catalog.state.borrow_mut().skills(self.received))
    }

    /// The skills as they were on disk when the request came, for a name that `skills` lacks.
    pub fn skills_now(&self) -> Result<Rc<Skills>, NotReady> {
        Ok(self.catalog.state.borrow_mut().skills_now(self.received))
    }

    /// The skills, of which the one with this address, or its absence, is as on disk now.
    pub fn skill_at(&self, _address: &str) -> Result<Rc<Skills>, NotReady> {
        self.skills_now()
    }

    pub fn agents(&self) -> Result<Rc<Roster>, NotReady> {
        Ok(self.catalog.state.borrow_mut().roster(self.received))
    }

    /// The universal pitfalls, then those of `domain`.
    pub fn pitfalls(&self, domain: Option<&str>) -> Result<Rc<Pitfalls>, NotReady> {
        let files = self.catalog.state.borrow_mut().pitfalls(self.received);
        let (all, problems) = files.read(domain);
        Ok(Rc::new(Pitfalls { all, problems, domains: files.domains() }))
    }

    pub fn search_skills(&self, query: &str) -> Result<Ranked<Skills>, NotReady> {
        let among = self.skills()?;
        Ok(Ranked { positions: among.search(query), among })
    }

    pub fn search_agents(&self, query: &str) -> Result<Ranked<Roster>, NotReady> {
        let among = self.agents()?;
        Ok(Ranked { positions: among.search(query), among })
    }
}

struct Scan {
    skills: Rc<Skills>,
    watcher: Watcher,
    looked_at: Moment,
}

impl CatalogState {
    pub fn new(project: Rc<Project>, settings: Rc<Settings>) -> Self {
        Self { project, settings, layout: None, scan: None, roster: None }
    }

    pub fn use_settings(&mut self, settings: Rc<Settings>) {
        self.settings = settings;
        self.layout = None;
    }

    /// The skills, at most [`LOOK_INTERVAL`] out of date.
    pub fn skills(&mut self, now: Moment) -> Rc<Skills> {
        let layout = self.layout(now);
        let Some(scan) = &mut self.scan else { return self.scan(layout, now) };
        let changed = scan.watcher.changed();
        // Without notifications a look is a whole scan, which a large catalog can afford less often.
        let thousands = if changed.is_none() { scan.skills.all().len() / 1_000 } else { 0 };
        let interval = LOOK_INTERVAL * u32::try_from(thousands).unwrap_or(1).max(1);
        let is_time_to_look = now.since(scan.looked_at) >= interval;
        let is_stale = !scan.skills.has_layout(&layout)
            || changed.unwrap_or(is_time_to_look)
            || (is_time_to_look && scan.skills.has_changed_links());
        if is_stale {
            return self.scan(layout, now);
        }
        if is_time_to_look {
            scan.looked_at = now;
        }
        Rc::clone(&scan.skills)
    }

    /// The skills as they are this instant, for when a name wasn't found among the known ones.
    pub fn skills_now(&mut self, now: Moment) -> Rc<Skills> {
        self.layout = None;
        if let Some(scan) = &mut self.scan {
            scan.looked_at = Moment::default();
        }
        self.skills(now)
    }

    pub fn roster(&mut self, now: Moment) -> Rc<Roster> {
        let layout = self.layout(now);
        let current = self.roster.take().filter(|roster| !roster.is_stale(&layout));
        Rc::clone(self.roster.insert(current.unwrap_or_else(|| Rc::new(Roster::read(layout, now)))))
    }

    pub fn pitfalls(&mut self, now: Moment) -> PitfallFiles {
        PitfallFiles::new(self.layout(now))
    }

    fn layout(&mut self, now: Moment) -> Rc<Layout> {
        if let Some((layout, checked_at)) = &self.layout
            && now.since(*checked_at) < LOOK_INTERVAL
        {
            return Rc::clone(layout);
        }
        let found = Layout::find(&self.project, &self.settings);
        // An unchanged layout keeps its address, which is how its users know that it is unchanged.
        let known =
            self.scan.as_ref().map(|scan| scan.skills.layout()).filter(|known| ***known == found);
        let layout = known.map_or_else(|| Rc::new(found), Rc::clone);
        self.layout = Some((Rc::clone(&layout), now));
        layout
    }

    fn scan(&mut self, layout: Rc<Layout>, now: Moment) -> Rc<Skills> {
        let (previous, mut watcher) = match self.scan.take() {
            Some(scan) => (Some(scan.skills), scan.watcher),
            None => (None, Watcher::start()),
        };
        let skills = Rc::new(Skills::scan(layout, previous.as_deref(), &mut watcher, now));
        self.scan = Some(Scan { skills: Rc::clone(&skills), watcher, looked_at: now });
        skills
    }
}

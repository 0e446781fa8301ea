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

use std::rc::Rc;
use std::time::Duration;

pub use boundary::ReadError;

use self::agents::Roster;
use self::layout::Layout;
use self::pitfalls::Pitfalls;
use self::skills::Skills;
use crate::settings::{Project, Settings};
use crate::sys::clock::Moment;
use crate::sys::watch::Watcher;

/// How often to look for what no notification reports: new skills folders, and where there are
/// no notifications, any change at all.
const LOOK_INTERVAL: Duration = Duration::from_millis(700);

/// Reads nothing until it is first asked.
pub struct Catalog {
    project: Rc<Project>,
    settings: Rc<Settings>,
    /// The layout, and when it was last compared with the disk.
    layout: Option<(Rc<Layout>, Moment)>,
    scan: Option<Scan>,
    roster: Option<Rc<Roster>>,
}

struct Scan {
    skills: Rc<Skills>,
    watcher: Watcher,
    looked_at: Moment,
}

impl Catalog {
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

    pub fn pitfalls(&mut self, now: Moment) -> Pitfalls {
        Pitfalls::new(self.layout(now))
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

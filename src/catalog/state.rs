//! All that the catalog keeps, how fresh each part of it must be, and the work that is under way.

use std::rc::Rc;
use std::time::Duration;

use super::agents::{AgentCollection, Agents};
use super::clients::ClientCatalogs;
use super::commands::{CommandCollection, Commands};
use super::discovery::LayoutCache;
use super::not_ready::NotReady;
use super::pitfalls::{PitfallCollection, PitfallFiles};
use super::search::{Corpus, Ranked, Searcher};
use super::skills::{SkillCollection, Skills};
use super::tracker::{Collection, Freshness, Tracker};
use crate::platform::clock::{Clock, Moment, TimeSlice};
use crate::project::Project;
use crate::settings::{Settings, SkillRules};

/// How often to look for what no event reports: new skills folders, the targets of links, and
/// where there are no events, any change to a skill.
const POLL_INTERVAL: Duration = Duration::from_millis(700);

pub struct State {
    clock: Clock,
    layouts: LayoutCache,
    skills: Tracker<SkillCollection>,
    commands: Tracker<CommandCollection>,
    agents: Tracker<AgentCollection>,
    pitfalls: Tracker<PitfallCollection>,
    has_exclusions: bool,
    pub clients: ClientCatalogs,
}

impl State {
    /// Without `may_watch` it works as on a system that reports no changes.
    pub fn new(
        project: Rc<Project>,
        settings: Rc<Settings>,
        clock: Clock,
        may_watch: bool,
    ) -> Self {
        Self {
            clock,
            has_exclusions: !settings.policy.skillgate.skills.exclude.is_empty(),
            layouts: LayoutCache::new(project, settings),
            skills: Tracker::new(may_watch),
            commands: Tracker::new(may_watch),
            agents: Tracker::new(may_watch),
            pitfalls: Tracker::new(may_watch),
            clients: ClientCatalogs::default(),
        }
    }

    pub fn use_settings(&mut self, settings: Rc<Settings>) {
        self.has_exclusions = !settings.policy.skillgate.skills.exclude.is_empty();
        self.layouts.use_settings(settings);
        self.skills.invalidate();
        self.commands.invalidate();
        self.agents.invalidate();
        self.pitfalls.invalidate();
    }

    /// Whether anything may be hidden from a caller with `rules`. If not, its agents, commands and
    /// pitfalls needn't wait for the skills.
    pub fn can_hide(&self, rules: Option<&Rc<SkillRules>>) -> bool {
        rules.is_some() || self.has_exclusions
    }

    pub fn has_work(&self) -> bool {
        self.skills.is_updating()
            || self.commands.is_updating()
            || self.agents.is_updating()
            || self.pitfalls.is_updating()
            || self.clients.is_updating()
    }

    /// The parts take turns, so that a long job doesn't hold up a short one.
    pub fn work(&mut self, slice: &TimeSlice) {
        let now = (self.clock)();
        while self.has_work() {
            self.skills.step(now);
            self.commands.step(now);
            self.agents.step(now);
            self.pitfalls.step(now);
            self.clients.step();
            if slice.is_over() {
                break;
            }
        }
    }

    pub fn skills(&mut self, received: Moment) -> Result<Rc<Skills>, NotReady> {
        let wanted = self.usual_for_skills(received);
        let skills = snapshot(&mut self.skills, wanted, &mut self.layouts, self.clock)?;
        if !skills.has_modified {
            return Ok(skills);
        }
        snapshot(&mut self.skills, with_current_lock(wanted), &mut self.layouts, self.clock)
    }

    pub fn skills_now(&mut self, received: Moment) -> Result<Rc<Skills>, NotReady> {
        let wanted =
            Freshness { received, max_layout_age: Duration::ZERO, max_poll_age: Duration::ZERO };
        snapshot(&mut self.skills, wanted, &mut self.layouts, self.clock)
    }

    pub fn skill_at(&mut self, address: &str, received: Moment) -> Result<Rc<Skills>, NotReady> {
        if !self.skills.is_watched()
            && let Some(latest) = self.skills.latest().cloned()
            && latest.at_address(address).is_some_and(|skill| skill.file.is_file())
        {
            // The caller reads that skill from disk. A poll of the others starts if one is due,
            // but this request doesn't wait for it.
            return Ok(self.skills(received).unwrap_or(latest));
        }
        self.skills_now(received)
    }

    pub fn commands(&mut self, received: Moment) -> Result<Rc<Commands>, NotReady> {
        let wanted = polled_for_each_request(received);
        snapshot(&mut self.commands, wanted, &mut self.layouts, self.clock)
    }

    /// The agents as a client with `rules` sees them.
    pub fn agents_under(
        &mut self,
        rules: Option<&Rc<SkillRules>>,
        received: Moment,
    ) -> Result<Rc<Agents>, NotReady> {
        let agents = self.agents(received)?;
        if !self.can_hide(rules) {
            return Ok(agents);
        }
        let skills = self.skills(received)?;
        Ok(self.clients.of(rules).agents(&agents, &skills))
    }

    fn agents(&mut self, received: Moment) -> Result<Rc<Agents>, NotReady> {
        let wanted = polled_for_each_request(received);
        let agents = snapshot(&mut self.agents, wanted, &mut self.layouts, self.clock)?;
        if agents.modified.is_empty() {
            return Ok(agents);
        }
        snapshot(&mut self.agents, with_current_lock(wanted), &mut self.layouts, self.clock)
    }

    pub fn pitfall_files(&mut self, received: Moment) -> Result<Rc<PitfallFiles>, NotReady> {
        let wanted = polled_for_each_request(received);
        snapshot(&mut self.pitfalls, wanted, &mut self.layouts, self.clock)
    }

    pub fn search_skills(
        &mut self,
        query: &str,
        rules: Option<&Rc<SkillRules>>,
        received: Moment,
    ) -> Result<Ranked<Skills>, NotReady> {
        let skills = self.skills(received)?;
        let client = self.clients.of(rules);
        let skills = client.skills(&skills);
        search(&mut client.skill_index, &skills, query, received, self.clock)
    }

    pub fn search_agents(
        &mut self,
        query: &str,
        rules: Option<&Rc<SkillRules>>,
        received: Moment,
    ) -> Result<Ranked<Agents>, NotReady> {
        let agents = self.agents_under(rules, received)?;
        search(&mut self.clients.of(rules).agent_index, &agents, query, received, self.clock)
    }

    fn usual_for_skills(&self, received: Moment) -> Freshness {
        let mut max_poll_age = POLL_INTERVAL;
        // Without events a poll reads every folder, which a large catalog can afford less often.
        if !self.skills.is_watched()
            && let Some(skills) = self.skills.latest()
        {
            max_poll_age *= u32::try_from(skills.all().len() / 1_000).unwrap_or(1).max(1);
        }
        Freshness { received, max_layout_age: POLL_INTERVAL, max_poll_age }
    }
}

/// Commands, agents and pitfalls have few files, and a spawn must see them as they are.
fn polled_for_each_request(received: Moment) -> Freshness {
    Freshness { received, max_layout_age: POLL_INTERVAL, max_poll_age: Duration::ZERO }
}

/// Pinned files also go when their source is updated or removed, which the earlier lock can't tell.
fn with_current_lock(wanted: Freshness) -> Freshness {
    Freshness { max_layout_age: Duration::ZERO, ..wanted }
}

/// A tracker's snapshot. The caller who starts an update gives it one slice, which is enough for
/// most. Those who find one under way only wait, so many callers cost no more than one.
fn snapshot<C: Collection>(
    tracker: &mut Tracker<C>,
    wanted: Freshness,
    layouts: &mut LayoutCache,
    clock: Clock,
) -> Result<Rc<C::Snapshot>, NotReady> {
    if let Some(snapshot) = tracker.get(wanted) {
        return Ok(snapshot);
    }
    if tracker.is_updating() {
        return Err(NotReady);
    }
    let now = clock();
    tracker.start_update(wanted, layouts.get(wanted.received, wanted.max_layout_age, now), now);
    if tracker.is_updating() {
        let slice = TimeSlice::start(clock);
        while tracker.is_updating() && !slice.is_over() {
            tracker.step(now);
        }
    }
    tracker.get(wanted).ok_or(NotReady)
}

fn search<C: Corpus>(
    searcher: &mut Searcher<C>,
    current: &Rc<C>,
    query: &str,
    received: Moment,
    clock: Clock,
) -> Result<Ranked<C>, NotReady> {
    searcher.search(current, received, query, clock).ok_or(NotReady)
}

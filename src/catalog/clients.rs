//! What the catalog keeps for the clients that see only some of the skills.

use std::rc::{Rc, Weak};

use super::agents::Agents;
use super::search::Searcher;
use super::skills::Skills;
use crate::settings::{Client, Settings, SkillRules};

/// One for each set of rules that a caller has had. Clients with the same rules share it.
#[derive(Default)]
pub struct ClientCatalogs(Vec<ClientCatalog>);

pub struct ClientCatalog {
    rules: Rc<SkillRules>,
    /// The snapshot of all skills that was last asked about, and what the rules leave of it.
    skills: Option<(Weak<Skills>, Rc<Skills>)>,
    /// The same for the agents, which also depend on the skills that are left.
    agents: Option<(Weak<Agents>, Weak<Skills>, Rc<Agents>)>,
    /// A score depends on all documents in an index, so a shared one would tell of hidden skills.
    pub skill_index: Searcher<Skills>,
    pub agent_index: Searcher<Agents>,
}

impl ClientCatalogs {
    pub fn of(&mut self, rules: &Rc<SkillRules>) -> &mut ClientCatalog {
        let known = self.0.iter().position(|catalog| Rc::ptr_eq(&catalog.rules, rules));
        let known = known.or_else(|| self.0.iter().position(|catalog| catalog.rules == *rules));
        let position = known.unwrap_or_else(|| {
            self.0.push(ClientCatalog::new(Rc::clone(rules)));
            self.0.len() - 1
        });
        // Settings that were loaded again have equal rules at another address.
        self.0[position].rules = Rc::clone(rules);
        &mut self.0[position]
    }

    /// Forgets what was kept for rules that no client has any more.
    pub fn use_settings(&mut self, settings: &Settings) {
        let in_use = || settings.policy.clients.values().filter_map(Client::skill_rules);
        self.0.retain(|catalog| in_use().any(|rules| *rules == catalog.rules));
    }

    pub fn is_updating(&self) -> bool {
        self.0.iter().any(|it| it.skill_index.is_updating() || it.agent_index.is_updating())
    }

    /// Does a small piece of the work on each index.
    pub fn step(&mut self) {
        for catalog in &mut self.0 {
            catalog.skill_index.step();
            catalog.agent_index.step();
        }
    }
}

impl ClientCatalog {
    fn new(rules: Rc<SkillRules>) -> Self {
        let (skill_index, agent_index) = (Searcher::new(), Searcher::new());
        Self { rules, skills: None, agents: None, skill_index, agent_index }
    }

    pub fn skills(&mut self, all: &Rc<Skills>) -> Rc<Skills> {
        if let Some((source, skills)) = &self.skills
            && is_same(source, all)
        {
            return Rc::clone(skills);
        }
        let skills = Rc::new(all.under_rules(&self.rules));
        self.skills = Some((Rc::downgrade(all), Rc::clone(&skills)));
        skills
    }

    pub fn agents(&mut self, all: &Rc<Agents>, all_skills: &Rc<Skills>) -> Rc<Agents> {
        let skills = self.skills(all_skills);
        if let Some((source, source_skills, agents)) = &self.agents
            && is_same(source, all)
            && is_same(source_skills, &skills)
        {
            return Rc::clone(agents);
        }
        let agents = Rc::new(all.naming_only(&skills));
        self.agents = Some((Rc::downgrade(all), Rc::downgrade(&skills), Rc::clone(&agents)));
        agents
    }
}

fn is_same<T>(earlier: &Weak<T>, current: &Rc<T>) -> bool {
    earlier.as_ptr() == Rc::as_ptr(current)
}

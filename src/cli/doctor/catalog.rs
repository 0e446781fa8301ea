//! Reading every skill, agent and pitfall, and checking the names by which they refer to others.

use std::rc::Rc;

use crate::catalog::Catalog;
use crate::catalog::agents::{Roster, Tier};
use crate::catalog::skills::Skills;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::settings::personas::{self, Casting};
use crate::settings::{Project, Settings, split};
use crate::util::text;

pub fn problems(project: &Rc<Project>, settings: &Rc<Settings>) -> Vec<Diagnostic> {
    let catalog = Catalog::new(Rc::clone(project), Rc::clone(settings), Moment::now);
    let (skills, roster, pitfalls) = (
        catalog.wait_for(|view| view.skills()),
        catalog.wait_for(|view| view.agents()),
        catalog.wait_for(|view| view.pitfalls(None)),
    );
    let mut problems = [skills.problems.as_slice(), &roster.problems].concat();
    problems.extend(skills.all().iter().flat_map(|skill| skill.header.problems.clone()));
    problems.extend(pitfalls.problems.clone());
    problems.extend(
        pitfalls.domains.iter().flat_map(|domain| {
            catalog.wait_for(|view| view.pitfalls(Some(domain))).problems.clone()
        }),
    );
    problems.extend(missing_skills(&roster, &skills));
    problems.extend(missing_personas(project, settings, &roster));
    problems
}

fn missing_skills(roster: &Roster, skills: &Skills) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for agent in &roster.agents {
        let is_missing = |name: &&String| skills.find_for_agent(name, &agent.domain).is_none();
        for name in agent.skills.iter().filter(is_missing) {
            let nearest = text::nearest(name, skills.all().iter().map(|skill| skill.slug.as_str()));
            let fix = match nearest.first() {
                Some(nearest) => {
                    format!("add it, or correct the name (the nearest is `{nearest}`)")
                }
                None => "add it, or correct the name".to_owned(),
            };
            let message = format!("`{}` names the skill `{name}`, which doesn't exist", agent.name);
            problems.push(Diagnostic::new(&agent.source, message, fix).at(agent.line));
        }
    }
    problems
}

fn missing_personas(project: &Project, settings: &Settings, roster: &Roster) -> Vec<Diagnostic> {
    let casting = Casting { files: Vec::new(), from_skill: None, requested: &[] };
    let (cast, mut problems) = personas::cast(project, settings, &casting);
    let is_missing =
        |id: &&String| roster.of_tier(Tier::Persona).all(|persona| persona.name != **id);
    problems.extend(cast.iter().filter(is_missing).map(|id| {
        let message = format!("no persona file has the id `{id}`");
        let lists = ["personas.override", "personas.default", "personas.specialists.auto_include"];
        let list =
            lists.into_iter().find(|list| settings.names(list).contains(id)).unwrap_or("personas");
        settings.problem(&split(list), message, "add one to agents/personas, or correct the id")
    }));
    problems
}

//! Reading every skill, agent and pitfall, and checking the names by which they refer to others.

use super::findings::Collector;
use super::skill_format;
use crate::catalog::agents::{Agents, Tier};
use crate::catalog::skills::Skills;
use crate::catalog::{Catalog, Precedence};
use crate::error::Diagnostic;
use crate::project::Project;
use crate::review::Rule;
use crate::settings::personas::{self, CastInputs};
use crate::settings::{Settings, split_key};
use crate::util::text;

pub fn check(catalog: &Catalog, project: &Project, settings: &Settings, findings: &mut Collector) {
    let (skills, agents, pitfalls) = (
        catalog.wait_for(|view| view.skills()),
        catalog.wait_for(|view| view.agents()),
        catalog.wait_for(|view| view.pitfalls(None)),
    );
    let mut diagnostics = [skills.diagnostics.as_slice(), &agents.diagnostics].concat();
    diagnostics.extend(skills.all().iter().flat_map(|skill| skill.header.diagnostics.clone()));
    diagnostics.extend(catalog.wait_for(|view| view.commands()).diagnostics.clone());
    diagnostics.extend(pitfalls.diagnostics.clone());
    diagnostics.extend(pitfalls.domains.iter().flat_map(|domain| {
        catalog.wait_for(|view| view.pitfalls(Some(domain))).diagnostics.clone()
    }));
    findings.under(Rule::CatalogFile).add_warnings(diagnostics);
    for skill in skills.all() {
        let Ok(text) = skills.text(skill) else { continue };
        let faults = skill_format::check(skill, &text);
        if skill.precedence == Precedence::Pinned {
            // No host reads such a file by itself, and only its source can change it.
            findings.under(Rule::SkillFormat).add_notes(faults);
        } else {
            findings.under(Rule::SkillFormat).add_warnings(faults);
        }
    }
    let unknown = [missing_skills(&agents, &skills), missing_personas(project, settings, &agents)];
    findings.under(Rule::UnknownName).add_warnings(unknown.concat());
}

fn missing_skills(agents: &Agents, skills: &Skills) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for agent in &agents.agents {
        for name in &agent.skills {
            if agent.find_skill(name, skills).is_some() {
                continue;
            }
            let nearest = text::nearest(name, skills.all().iter().map(|skill| skill.slug.as_str()));
            let fix = match nearest.first() {
                Some(nearest) => {
                    format!("add it, or correct the name (the nearest is `{nearest}`)")
                }
                None => "add it, or correct the name".to_owned(),
            };
            let message = format!("`{}` names the skill `{name}`, which doesn't exist", agent.name);
            diagnostics.push(Diagnostic::new(&agent.source, message, fix).at(agent.line));
        }
    }
    diagnostics
}

fn missing_personas(project: &Project, settings: &Settings, agents: &Agents) -> Vec<Diagnostic> {
    let inputs = CastInputs { files: Vec::new(), from_skill: None, requested: &[] };
    let (cast, mut diagnostics) = personas::cast(project, settings, &inputs);
    for id in &cast {
        if agents.of_tier(Tier::Persona).any(|persona| persona.name == *id) {
            continue;
        }
        let message = format!("no persona file has the id `{id}`");
        let lists = ["personas.override", "personas.default", "personas.specialists.auto_include"];
        let list =
            lists.into_iter().find(|list| settings.names(list).contains(id)).unwrap_or("personas");
        let fix = "add one to agents/personas, or correct the id";
        diagnostics.push(settings.diagnostic_at(&split_key(list), message, fix));
    }
    diagnostics
}

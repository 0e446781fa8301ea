//! `list_agents`.

use super::page::{Listing, Page};
use super::reply::Draft;
use super::{Answer, Context};
use crate::catalog::agents::{Agent, Roster, Tier};
use crate::catalog::skills::{Filter, Skill, Skills};
use crate::document;
use crate::error::CallError;
use crate::gates::Admitted;
use crate::settings::personas::{self, Casting};
use crate::util::text::quote;

const MAX_CAST: usize = 256;

pub fn run(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let roster = context.catalog.wait_for(|view| view.agents());
    let mut rows = match call.text("query") {
        Some(query) => context
            .catalog
            .wait_for(|view| view.search_agents(query))
            .positions
            .into_iter()
            .map(|position| &roster.agents[position])
            .collect::<Vec<_>>(),
        None => roster.agents.iter().collect(),
    };
    let wanted =
        call.text("skill").map(|name| (name, context.catalog.wait_for(|view| view.skills())));
    let skill =
        wanted.as_ref().and_then(|(name, skills)| skills.find(name, Filter::default()).ok());

    let casting = Casting {
        files: roster.of_tier(Tier::Persona).map(|agent| (&*agent.name, &*agent.source)).collect(),
        from_skill: skill.and_then(|skill| skill.header.personas.as_deref()),
        requested: &document::names(&call.arguments()["personas"]),
    };
    let (mut cast, problems) = personas::cast(&context.project, &context.settings, &casting);
    cast.retain(|id| id.len() <= crate::catalog::frontmatter::MAX_NAME_BYTES);
    cast.truncate(MAX_CAST);

    let of_files = roster.problems.iter().filter(|_| call.text("query").is_none());
    let mut draft = Draft::about(&context.project, problems.iter().chain(of_files));
    warn_of_missing_personas(&mut draft, &cast, &roster);
    if let Some((name, skills)) = &wanted {
        let is_cast = |agent: &Agent| agent.tier == Tier::Persona && cast.contains(&agent.name);
        rows.retain(|agent| is_cast(agent) || uses(agent, name, skill, skills));
        if skill.is_none() {
            draft.warn(&format!("`{}` doesn't name exactly one skill", quote(name)));
        }
    }
    let listing =
        Listing { tool: "list_agents", noun: "agent", line: |agent: &&Agent| line(agent) };
    let page = Page::cut(&listing, &rows, draft, context, call)?;
    Ok(page.answer(call, "archetypes", &[("cast", &cast)]))
}

/// Whether `agent` lists the skill that the caller calls `name`, by that name or another.
fn uses(agent: &Agent, name: &str, skill: Option<&Skill>, skills: &Skills) -> bool {
    agent.skills.iter().any(|listed| {
        let meant = skills.find_for_agent(listed, &agent.domain);
        listed == name || meant.zip(skill).is_some_and(|(meant, skill)| meant.id == skill.id)
    })
}

fn warn_of_missing_personas(draft: &mut Draft, cast: &[String], roster: &Roster) {
    let is_missing = |id: &&String| !roster.of_tier(Tier::Persona).any(|agent| agent.name == **id);
    let missing: Vec<&str> = cast.iter().filter(is_missing).map(String::as_str).collect();
    if !missing.is_empty() {
        draft.warn(&format!("these personas of the cast have no file: {}", missing.join(", ")));
    }
}

fn line(Agent { tier, domain, name, description, skills, source, .. }: &Agent) -> String {
    let kind = format!("{tier:?} {domain}").to_lowercase();
    let skills =
        if skills.is_empty() { String::new() } else { format!("; skills: {}", skills.join(", ")) };
    format!("- {name} ({}; {}{skills}): {description}", kind.trim_end(), source.display())
}

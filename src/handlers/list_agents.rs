//! `list_agents`.

use std::borrow::Cow;
use std::rc::Rc;

use serde::Deserialize;

use super::context::{ReadContext, ReadResult};
use super::reply::page::{Matches, ToolList};
use super::reply::{Reply, ReplyBuilder};
use crate::catalog::agents::{Agent, Agents, Tier};
use crate::catalog::frontmatter::MAX_NAME_BYTES;
use crate::catalog::skills::{Filter, Skill, Skills};
use crate::error::Diagnostic;
use crate::gates::Admitted;
use crate::platform::path::PathExt;
use crate::search::Hit;
use crate::settings::personas::{self, CastInputs};
use crate::sources::place;
use crate::util::text::{self, quote};

/// The cast is the list of personas in force.
const MAX_CAST: usize = 256;

#[derive(Deserialize)]
pub struct ListAgentsArgs {
    query: Option<String>,
    skill: Option<String>,
    #[serde(default)]
    personas: Vec<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

pub fn run(
    context: &ReadContext<'_>,
    call: &mut Admitted,
    args: &ListAgentsArgs,
) -> ReadResult<Rc<Reply>> {
    let agents = context.catalog.agents();
    let mut hits = args
        .query
        .as_ref()
        .map_or_else(|| Hit::all(agents.agents.len()), |query| agents.search(query));
    let skill_filter = args.skill.as_ref().map(|name| (name, context.catalog.skills()));
    let skill = skill_filter.as_ref().and_then(|(name, skills)| find_in_any_case(skills, name));

    let (cast, mut diagnostics) = find_cast(context, &agents, skill, &args.personas);
    if args.query.is_none() {
        diagnostics.extend(agents.diagnostics.iter().cloned());
    } else {
        diagnostics.extend(agents.source_diagnostics().cloned());
    }
    if !agents.modified.is_empty() {
        call.add_subject("modified", &place::stable_paths(&agents.modified));
    }
    let mut reply = ReplyBuilder::with_warnings(context, &diagnostics);
    warn_of_missing_personas(&mut reply, &cast, &agents);
    if let Some((name, skills)) = &skill_filter {
        let is_in_cast = |agent: &Agent| agent.tier == Tier::Persona && cast.contains(&agent.name);
        hits.retain(|hit| {
            let agent = &agents.agents[hit.position];
            is_in_cast(agent) || uses_skill(agent, name, skill, skills)
        });
        if skill.is_none() {
            reply.warn(&format!("`{}` doesn't name exactly one skill", quote(name)));
        }
    }
    let rows: Vec<Cow<'_, Agent>> =
        hits.iter().map(|hit| shown(context, &agents.agents[hit.position])).collect();
    let list = ToolList {
        tool: "list_agents",
        key: "archetypes",
        noun: "agent",
        row_text: |agent: &Cow<'_, Agent>| row_text(agent),
        matches: Matches::of(args.query.as_deref(), &hits, "go on without an agent"),
        cursor: args.cursor.as_deref(),
        limit: args.limit,
        extra_lists: &[("cast", &cast)],
    };
    list.reply(&rows, reply, call, context.page_bytes(call))
}

/// `agent` as the caller may see it.
fn shown<'a>(context: &ReadContext<'_>, agent: &'a Agent) -> Cow<'a, Agent> {
    match context.shortened_path(&agent.source) {
        Some(source) => Cow::Owned(Agent { source, ..agent.clone() }),
        None => Cow::Borrowed(agent),
    }
}

fn find_in_any_case<'a>(skills: &'a Skills, name: &str) -> Option<&'a Skill> {
    if let Ok(skill) = skills.find(name, Filter::default()) {
        return Some(skill);
    }
    let mut spellings = skills.all().iter().flat_map(|skill| [&skill.id, &skill.slug]);
    let spelling = spellings.find(|spelling| text::is_same_folded(spelling, name))?;
    Some(skills.find(spelling, Filter::default()).ok()?)
}

fn find_cast(
    context: &ReadContext<'_>,
    agents: &Agents,
    skill: Option<&Skill>,
    requested: &[String],
) -> (Vec<String>, Vec<Diagnostic>) {
    let cast_inputs = CastInputs {
        files: agents.of_tier(Tier::Persona).map(|agent| (&*agent.name, &*agent.source)).collect(),
        from_skill: skill.and_then(|skill| skill.header.personas.as_deref()),
        requested,
    };
    let (mut cast, diagnostics) = personas::cast(context.project, context.settings, &cast_inputs);
    cast.retain(|id| id.len() <= MAX_NAME_BYTES);
    cast.truncate(MAX_CAST);
    (cast, diagnostics)
}

/// Whether `agent` lists the skill that the caller calls `name`, by that name or another.
fn uses_skill(agent: &Agent, name: &str, skill: Option<&Skill>, skills: &Skills) -> bool {
    agent.skills.iter().any(|listed| match (agent.find_skill(listed, skills), skill) {
        (Some(listed_skill), Some(skill)) if listed_skill.id == skill.id => true,
        _ => text::is_same_folded(listed, name),
    })
}

fn warn_of_missing_personas(reply: &mut ReplyBuilder, cast: &[String], agents: &Agents) {
    let mut missing: Vec<&str> = cast.iter().map(String::as_str).collect();
    missing.retain(|id| agents.of_tier(Tier::Persona).all(|persona| persona.name != *id));
    if !missing.is_empty() {
        reply.warn(&format!("these personas of the cast have no file: {}", missing.join(", ")));
    }
}

fn row_text(agent: &Agent) -> String {
    let Agent { id, tier, domain, description, skills, source, .. } = agent;
    let kind = format!("{tier:?} {domain}").to_lowercase();
    let skills =
        if skills.is_empty() { String::new() } else { format!("; skills: {}", skills.join(", ")) };
    format!("- {id} ({}; {}{skills}): {description}", kind.trim_end(), source.text())
}

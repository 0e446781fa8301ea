//! Each skill and subagent as an MCP prompt, which IDEs show as a slash command.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::params::ListParams;
use super::skill_uri;
use crate::catalog::agents::{Agent, Agents, Tier};
use crate::catalog::skills::{Skill, Skills, address_part};
use crate::error::CallError;
use crate::gates::{Admitted, acl};
use crate::handlers::context::{ReadContext, ReadResult};
use crate::handlers::lookup;
use crate::handlers::page::Page;
use crate::settings::Permission;

const NOT_FOUND_HINT: &str = "`prompts/list` has the prompts.";

#[derive(Deserialize)]
pub struct GetPromptParams {
    name: String,
    #[serde(default)]
    arguments: PromptArguments,
}

#[derive(Default, Deserialize)]
struct PromptArguments {
    #[serde(default)]
    task: String,
}

struct Prompt<'a> {
    name: String,
    source: PromptSource<'a>,
}

#[derive(Clone, Copy)]
enum PromptSource<'a> {
    Skill(&'a Skill),
    Subagent(&'a Agent),
}

pub fn list(
    context: &ReadContext<'_>,
    call: &mut Admitted,
    params: &ListParams,
) -> ReadResult<Value> {
    let (skills, agents) = (context.catalog.skills()?, context.catalog.agents()?);
    let mut prompts = all_prompts(&skills, &agents);
    prompts.retain(|prompt| match prompt.source {
        PromptSource::Skill(_) => call.may(Permission::ListSkills),
        PromptSource::Subagent(_) => call.may(Permission::ListAgents),
    });
    let task = json!({"name": "task", "description": "What to do with it.", "required": false});
    let page = Page::for_mcp(&prompts, params.cursor.as_deref())?;
    let entries = page.rows.iter().map(|prompt| json!({"name": prompt.name, "description": prompt.description(), "arguments": [task]}));
    Ok(page.mcp_result("prompts", entries))
}

pub fn get(
    context: &ReadContext<'_>,
    call: &mut Admitted,
    params: &GetPromptParams,
) -> ReadResult<Value> {
    let (skills, agents) = (context.catalog.skills()?, context.catalog.agents()?);
    let name = &params.name;
    let prompt = all_prompts(&skills, &agents).into_iter().find(|prompt| prompt.name == *name);
    let prompt = prompt.ok_or_else(|| lookup::not_found(name, NOT_FOUND_HINT))?;
    let mut text = match prompt.source {
        PromptSource::Skill(skill) => {
            call.add_subject("skill", &skill.id);
            skill_text(context, &skills, skill)?
        }
        PromptSource::Subagent(agent) => {
            if !call.may(Permission::ListAgents) {
                return Err(acl::not_permitted(Permission::ListAgents, "<id>").into());
            }
            agents
                .instructions(agent)
                .map_err(|error| lookup::unreadable(context.project, name, error, NOT_FOUND_HINT))?
        }
    };
    let task = &params.arguments.task;
    if !task.trim().is_empty() {
        text = format!("{text}\n\n## Task\n\n{task}");
    }
    let message = json!({"role": "user", "content": {"type": "text", "text": text}});
    Ok(json!({"description": prompt.description(), "messages": [message]}))
}

fn skill_text(
    context: &ReadContext<'_>,
    skills: &Skills,
    skill: &Skill,
) -> Result<String, CallError> {
    let contents = lookup::open_skill(context, skills, skill)?;
    let supporting_files = skill_uri::file_paths(&contents).skip(1);
    let uris: Vec<String> = supporting_files.map(|path| skill_uri::uri(skill, path)).collect();
    if uris.is_empty() {
        return Ok(contents.text);
    }
    Ok(format!("{}\n\nSupporting files: {}", contents.text, uris.join(", ")))
}

/// Every prompt, each with a name of its own that doesn't depend on the caller's permissions.
fn all_prompts<'a>(skills: &'a Skills, agents: &'a Agents) -> Vec<Prompt<'a>> {
    let mut taken = HashSet::new();
    let mut prompts = Vec::new();
    for skill in skills.all() {
        let long = skill.address.replace('/', "-");
        let short = skill_uri::name(skill);
        let is_shared = skills.with_slug(short).any(|other| other.id != skill.id);
        let name = take_name(&mut taken, if is_shared { &long } else { short }, &long);
        prompts.push(Prompt { name, source: PromptSource::Skill(skill) });
    }
    for agent in agents.of_tier(Tier::Subagent) {
        let short = address_part(&agent.name);
        let name = take_name(&mut taken, &short, &format!("agent-{short}"));
        prompts.push(Prompt { name, source: PromptSource::Subagent(agent) });
    }
    prompts
}

/// Takes the first free name of `short`, `long`, `long-2`, `long-3` and so on.
fn take_name(taken: &mut HashSet<String>, short: &str, long: &str) -> String {
    let mut name = if taken.contains(short) { long.to_owned() } else { short.to_owned() };
    let mut number = 2;
    while taken.contains(&name) {
        name = format!("{long}-{number}");
        number += 1;
    }
    taken.insert(name.clone());
    name
}

impl Prompt<'_> {
    fn description(&self) -> &str {
        match self.source {
            PromptSource::Skill(skill) => &skill.header.description,
            PromptSource::Subagent(agent) => &agent.description,
        }
    }
}

//! Each skill and subagent as an MCP prompt, which IDEs show as a slash command.

use std::collections::HashSet;

use serde_json::json;

use super::files;
use crate::catalog::agents::{Agent, Roster, Tier};
use crate::catalog::skills::{Skill, Skills, address_part};
use crate::error::CallError;
use crate::gates::{Admitted, acl};
use crate::handlers::get_skill::lookup;
use crate::handlers::{Answer, Context};

#[derive(Clone, Copy)]
enum Source<'a> {
    Skill(&'a Skill),
    Subagent(&'a Agent),
}

pub fn list(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let (skills, roster) = (
        context.catalog.wait_for(|view| view.skills()),
        context.catalog.wait_for(|view| view.agents()),
    );
    let mut prompts = named(&skills, &roster);
    prompts.retain(|(_, source)| match source {
        Source::Skill(_) => call.may("list_skills"),
        Source::Subagent(_) => call.may("list_agents"),
    });
    let task = json!({"name": "task", "description": "What to do with it.", "required": false});
    super::paged(call, "prompts", &prompts, |(name, source)| {
        Some(json!({"name": name, "description": source.description(), "arguments": [task]}))
    })
}

pub fn get(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let (skills, roster) = (
        context.catalog.wait_for(|view| view.skills()),
        context.catalog.wait_for(|view| view.agents()),
    );
    let name = call.text("name").unwrap_or_default().to_owned();
    let unknown = "`prompts/list` has the prompts.";
    let found = named(&skills, &roster).into_iter().find(|(known, _)| *known == name);
    let (_, source) = found.ok_or_else(|| lookup::missing(&name, unknown))?;
    let mut parts = match source {
        Source::Skill(skill) => {
            call.concerns("skill", &skill.id);
            let contents = lookup::open(&context.project, &skills, skill, call.now())?;
            let uris: Vec<String> =
                files::paths(&contents).skip(1).map(|path| files::uri(skill, path)).collect();
            let note = (!uris.is_empty()).then(|| format!("Supporting files: {}", uris.join(", ")));
            [contents.text].into_iter().chain(note).collect()
        }
        Source::Subagent(_) if !call.may("list_agents") => {
            return Err(acl::missing("list_agents", "<id>"));
        }
        Source::Subagent(agent) => {
            let unreadable = |error| lookup::unreadable(&context.project, &name, error, unknown);
            vec![roster.instructions(agent).map_err(unreadable)?]
        }
    };
    let task =
        call.arguments()["arguments"]["task"].as_str().filter(|task| !task.trim().is_empty());
    parts.extend(task.map(|task| format!("## Task\n\n{task}")));
    let message = json!({"role": "user", "content": {"type": "text", "text": parts.join("\n\n")}});
    Ok(Answer::View(json!({"description": source.description(), "messages": [message]})))
}

/// Every prompt under a name of its own, which doesn't depend on who asks.
fn named<'a>(skills: &'a Skills, roster: &'a Roster) -> Vec<(String, Source<'a>)> {
    let of_skills = skills.all().iter().map(|skill| {
        let long = skill.address.replace('/', "-");
        let is_shared = skills.with_slug(files::name(skill)).any(|other| other.id != skill.id);
        let short = if is_shared { long.clone() } else { files::name(skill).to_owned() };
        (short, long, Source::Skill(skill))
    });
    let of_agents = roster.of_tier(Tier::Subagent).map(|agent| {
        let short = address_part(&agent.name);
        (short.clone(), format!("agent-{short}"), Source::Subagent(agent))
    });
    let mut taken = HashSet::new();
    let name = |(short, long, source): (String, String, _)| {
        let numbered = (2..taken.len() + 3).map(|number| format!("{long}-{number}"));
        let mut candidates = [short, long.clone()].into_iter().chain(numbered);
        Some((candidates.find(|name| taken.insert(name.clone()))?, source))
    };
    of_skills.chain(of_agents).filter_map(name).collect()
}

impl<'a> Source<'a> {
    fn description(self) -> &'a str {
        match self {
            Self::Skill(skill) => &skill.header.description,
            Self::Subagent(agent) => &agent.description,
        }
    }
}

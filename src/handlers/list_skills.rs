//! `list_skills`.

use std::collections::BTreeSet;

use super::page::{Listing, Page};
use super::reply::Draft;
use super::{Answer, Context};
use crate::catalog::skills::{Filter, Skill};
use crate::error::CallError;
use crate::gates::Admitted;

pub fn run(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let skills = context.catalog.wait_for(|view| view.skills());
    let filter = Filter { tier: call.text("tier"), domain: call.text("domain") };
    let mut rows = match call.text("query") {
        Some(query) => context
            .catalog
            .wait_for(|view| view.search_skills(query))
            .positions
            .into_iter()
            .map(|position| &skills.all()[position])
            .collect::<Vec<_>>(),
        None => skills.all().iter().collect(),
    };
    rows.retain(|skill| filter.admits(skill));

    // A search is answered for a task, and the faults of other skills have no bearing on that.
    let problems = skills.problems.iter().filter(|_| call.text("query").is_none());
    let mut draft = Draft::about(&context.project, problems);
    if rows.is_empty() {
        let domains: BTreeSet<&str> = skills
            .all()
            .iter()
            .map(|skill| skill.domain.as_str())
            .filter(|domain| !domain.is_empty())
            .collect();
        draft.warn_of_unknown_domain(filter.domain, &Vec::from_iter(domains));
    } else {
        draft.next_actions.push("read a skill with get_skill, passing its id as `slug`".to_owned());
    }
    let listing =
        Listing { tool: "list_skills", noun: "skill", line: |skill: &&Skill| line(skill) };
    Ok(Page::cut(&listing, &rows, draft, context, call)?.answer(call, "skills", &[]))
}

fn line(Skill { id, tier, slug, header, .. }: &Skill) -> String {
    let name = if header.name == *slug { String::new() } else { format!(" \"{}\"", header.name) };
    format!("- {id}{name} ({}): {}", tier.name(), header.description)
}

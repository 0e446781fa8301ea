//! `list_skills`.

use super::page::{Listing, Page};
use super::reply::Draft;
use super::{Answer, Context};
use crate::catalog::skills::{Filter, Skill};
use crate::failure::Failure;
use crate::gates::Admitted;

pub fn run(context: &mut Context, call: &mut Admitted) -> Result<Answer, Failure> {
    let skills = context.catalog.skills(call.now());
    let filter = Filter { tier: call.text("tier"), domain: call.text("domain") };
    let mut rows = match call.text("query") {
        Some(query) => skills.search(query),
        None => skills.all().iter().collect(),
    };
    rows.retain(|skill| filter.admits(skill));

    let mut draft = Draft::about(&context.project, &skills.problems);
    if !rows.is_empty() {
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

//! `list_skills`.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde::Deserialize;

use super::context::{ReadContext, ReadResult};
use super::lookup;
use super::reply::page::{Matches, ToolList};
use super::reply::{Reply, ReplyBuilder};
use crate::catalog::skills::{Filter, Skill, Skills};
use crate::gates::Admitted;
use crate::search::Hit;

#[derive(Deserialize)]
pub struct ListSkillsArgs {
    query: Option<String>,
    tier: Option<String>,
    domain: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

pub fn run(
    context: &ReadContext<'_>,
    call: &mut Admitted,
    args: &ListSkillsArgs,
) -> ReadResult<Rc<Reply>> {
    let skills = context.catalog.skills();
    let mut hits = args
        .query
        .as_ref()
        .map_or_else(|| Hit::all(skills.all().len()), |query| skills.search(query));
    let filter = Filter { tier: args.tier.as_deref(), domain: args.domain.as_deref() };
    hits.retain(|hit| filter.admits(&skills.all()[hit.position]));
    let rows: Vec<&Skill> = hits.iter().map(|hit| &*skills.all()[hit.position]).collect();
    let matches = Matches::of(args.query.as_deref(), &hits, "go on without a skill");

    lookup::record_modified(call, skills.modified().map(|skill| &*skill.id));
    let mut reply = if args.query.is_some() {
        // A search is answered for a task, and the faults of other skills have no bearing on that.
        // A pinned skill that can't be searched may be the very one for the task.
        ReplyBuilder::with_warnings(context, skills.source_diagnostics())
    } else {
        ReplyBuilder::with_warnings(context, &skills.diagnostics)
    };
    if rows.is_empty() {
        reply.warn_of_unknown_domain(filter.domain, &domains(&skills));
    } else if matches.is_none_or(|matches| matches.strong > 0) {
        reply.next_actions.push("read a skill with get_skill, passing its id as `slug`".to_owned());
    }
    let list = ToolList {
        tool: "list_skills",
        key: "skills",
        noun: "skill",
        row_text: |skill: &&Skill| row_text(skill),
        matches,
        cursor: args.cursor.as_deref(),
        limit: args.limit,
        extra_lists: &[],
    };
    list.reply(&rows, reply, call, context.page_bytes(call))
}

fn domains(skills: &Skills) -> Vec<&str> {
    let mut domains: BTreeSet<&str> = skills.all().iter().map(|skill| &*skill.domain).collect();
    domains.remove("");
    domains.into_iter().collect()
}

fn row_text(skill: &Skill) -> String {
    let Skill { id, tier, slug, header, .. } = skill;
    let name = if header.name == *slug { String::new() } else { format!(" \"{}\"", header.name) };
    format!("- {id}{name} ({}): {}", tier.name(), header.description)
}

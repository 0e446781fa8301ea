//! `list_pitfalls`.

use std::fmt::Write as _;
use std::rc::Rc;

use serde::Deserialize;

use super::context::{ReadContext, ReadResult};
use super::reply::page::{Matches, ToolList};
use super::reply::{Reply, ReplyBuilder};
use crate::catalog::pitfalls::Pitfall;
use crate::gates::Admitted;
use crate::search::Hit;
use crate::util::text;

#[derive(Deserialize)]
pub struct ListPitfallsArgs {
    domain: Option<String>,
    agent: Option<String>,
    query: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

pub fn run(
    context: &ReadContext<'_>,
    call: &mut Admitted,
    args: &ListPitfallsArgs,
) -> ReadResult<Rc<Reply>> {
    let found = context.catalog.pitfalls(args.domain.as_deref());
    let mut hits = match &args.query {
        Some(query) => found.search(query),
        None => Hit::all(found.all.len()),
    };
    if let Some(agent) = &args.agent {
        hits.retain(|hit| found.all[hit.position].concerns(agent));
    }
    let rows: Vec<&Pitfall> = hits.iter().map(|hit| &found.all[hit.position]).collect();
    let matches = Matches::of(args.query.as_deref(), &hits, "go on with the task");
    let found_nothing = matches.map_or(rows.len(), |matches| matches.strong) == 0;

    let mut reply = ReplyBuilder::with_warnings(context, &found.diagnostics);
    let domains: Vec<&str> = found.domains.iter().map(String::as_str).collect();
    reply.warn_of_unknown_domain(args.domain.as_deref(), &domains);
    if found_nothing && args.domain.is_none() && !domains.is_empty() {
        let domains = domains.join(", ");
        let domains = text::clip(&domains, 500);
        reply.next_actions.push(format!("pass `domain` for the pitfalls of one of {domains}"));
    }
    let list = ToolList {
        tool: "list_pitfalls",
        key: "pitfalls",
        noun: "pitfall",
        row_text: |pitfall: &&Pitfall| row_text(pitfall),
        matches,
        cursor: args.cursor.as_deref(),
        limit: args.limit,
        extra_lists: &[],
    };
    list.reply(&rows, reply, call, context.page_bytes(call))
}

fn row_text(pitfall: &Pitfall) -> String {
    let scope = if pitfall.domain.is_empty() { pitfall.scope } else { &pitfall.domain };
    let mut text = format!("- {} ({scope}): {}", pitfall.id, pitfall.rule);
    for (label, detail) in [("When", &pitfall.when_to_use), ("Agents", &pitfall.agents.join(", "))]
    {
        if !detail.is_empty() {
            let _ = write!(text, "\n  {label}: {detail}");
        }
    }
    text
}

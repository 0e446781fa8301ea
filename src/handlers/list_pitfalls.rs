//! `list_pitfalls`.

use super::page::{Listing, Page};
use super::reply::Draft;
use super::{Answer, Context};
use crate::catalog::pitfalls::{self, Pitfall};
use crate::error::CallError;
use crate::gates::Admitted;

pub fn run(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let files = context.catalog.wait_for(|view| view.pitfalls(call.text("domain")));
    let (all, problems) = (&files.all, &files.problems);
    let mut rows = match call.text("query") {
        Some(query) => pitfalls::search(all, query),
        None => all.iter().collect(),
    };
    rows.retain(|pitfall| call.text("agent").is_none_or(|agent| pitfall.concerns(agent)));

    let mut draft = Draft::about(&context.project, problems);
    let domains = &files.domains;
    draft.warn_of_unknown_domain(
        call.text("domain"),
        &domains.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let listing = Listing {
        tool: "list_pitfalls",
        noun: "pitfall",
        line: |pitfall: &&Pitfall| line(pitfall),
    };
    Ok(Page::cut(&listing, &rows, draft, context, call)?.answer(call, "pitfalls", &[]))
}

fn line(Pitfall { id, rule, when_to_use, agents, scope, domain }: &Pitfall) -> String {
    let details = [("When", when_to_use), ("Agents", &agents.join(", "))]
        .iter()
        .filter(|(_, detail)| !detail.is_empty())
        .map(|(label, detail)| format!("\n  {label}: {detail}"))
        .collect::<Vec<_>>();
    let scope = if domain.is_empty() { scope } else { domain.as_str() };
    format!("- {id} ({scope}): {rule}{}", details.concat())
}

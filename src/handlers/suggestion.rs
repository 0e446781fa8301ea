//! `list_skills` with a `prompt`: the few skills that what a person typed clearly calls for.

use std::rc::Rc;

use serde::Serialize;

use super::context::ReadContext;
use super::list_skills::{READ_ADVICE, row_text};
use super::lookup;
use super::reply::{Reply, ReplyBuilder};
use crate::catalog::skills::{Filter, Skill};
use crate::gates::{Admitted, Audience};
use crate::search::{self, Explanation, Hit};
use crate::util::text;

/// How many of the skills that aren't suggested are explained.
const RUNNERS_UP: usize = 3;

#[derive(Serialize)]
struct Body<'a> {
    skills: &'a [&'a Skill],
    total: usize,
    next_cursor: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<&'a [Candidate<'a>]>,
}

#[derive(Serialize)]
struct Candidate<'a> {
    id: &'a str,
    suggested: bool,
    score: f64,
    #[serde(flatten)]
    words: Explanation,
}

pub fn reply(
    context: &ReadContext<'_>,
    call: &mut Admitted,
    prompt: &str,
    filter: Filter<'_>,
    limit: Option<usize>,
) -> Rc<Reply> {
    // A suggestion is for a model, whoever asks.
    let skills = context.catalog.for_model().skills();
    let skill_of = |hit: &Hit| &*skills.all()[hit.position];
    let mut hits = skills.candidates_for(prompt);
    hits.retain(|hit| filter.admits(skill_of(hit)));
    let count = search::count_suggested(&hits).min(limit.unwrap_or(usize::MAX));
    let rows: Vec<&Skill> = hits[..count].iter().map(skill_of).collect();

    lookup::record_modified(call, skills.modified().map(|skill| &*skill.id));
    let mut reply = ReplyBuilder::with_warnings(context, skills.source_diagnostics());
    reply.summary = match count {
        0 if search::prompt::is_command(prompt) => "A slash command gets no skill".to_owned(),
        0 => "The prompt calls for no skill".to_owned(),
        _ => format!("The prompt calls for {}", text::count(count, "skill")),
    };
    reply.next_actions.extend((count > 0).then(|| READ_ADVICE.to_owned()));

    let explain = |(rank, hit): (usize, &Hit)| Candidate {
        id: &skill_of(hit).id,
        suggested: rank < count,
        score: search::score_above_bar(hit.score),
        words: skill_of(hit).explain(prompt),
    };
    let explanation: Option<Vec<_>> = (call.audience() == Audience::Author)
        .then(|| hits.iter().take(count + RUNNERS_UP).enumerate().map(explain).collect());
    let explanation = explanation.as_deref();
    let mut lines: Vec<String> = rows.iter().map(|skill| row_text(skill)).collect();
    lines.extend(explanation.into_iter().flatten().map(Candidate::text));
    let body = Body { skills: &rows, total: count, next_cursor: "", explanation };
    reply.finish_with_lines(call.audience(), body, lines)
}

impl Candidate<'_> {
    fn text(&self) -> String {
        let verdict = match (self.suggested, self.score < 0.0) {
            (true, _) => "suggested",
            (false, true) => "runner-up, below the bar of 0",
            (false, false) => "runner-up, behind better ones",
        };
        let mut lines = vec![format!("\n{}: {:+.2}, {verdict}", self.id, self.score)];
        let Explanation { in_name, in_description, in_body, lacking } = &self.words;
        let places = ["in its name", "in its description", "in its body", "it lacks"];
        for (place, words) in places.into_iter().zip([in_name, in_description, in_body, lacking]) {
            let shown = search::shown_words(words);
            lines.extend((!words.is_empty()).then(|| format!("  {place}: {shown}")));
        }
        lines.join("\n")
    }
}

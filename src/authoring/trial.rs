//! Deciding cases as real prompts are decided, and saying why one fails.

use std::collections::HashMap;
use std::sync::Arc;

use super::cases::{Case, SeverityOf};
use super::named;
use crate::catalog::judge_prompts;
use crate::catalog::skills::Skill;
use crate::error::Diagnostic;
use crate::review::{self, Finding, Rule, Severity};
use crate::search::{self, Explanation, Hit};
use crate::util::text;

const SHOWN_PROMPT_BYTES: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Passed,
    Failed,
    PassedOver,
}

pub struct Verdict {
    pub case: Case,
    pub fate: Fate,
    /// What the prompt brings, best first.
    pub suggested: Vec<Arc<Skill>>,
    /// Where the skill of a failed case has the prompt's words.
    pub words: Option<Explanation>,
    /// Why it failed or was passed over. The message of a failure has a line for each fact.
    pub finding: Option<Finding>,
    pub is_accepted: bool,
}

/// What one prompt does in a catalog.
struct Outcome<'a> {
    suggested: Vec<(&'a Arc<Skill>, f32)>,
    /// The score of the case's skill, if it is a candidate at all.
    score: Option<f32>,
    is_in_catalog: bool,
}

/// Runs `cases` against `skills`, which are those that a model may choose from.
pub fn run(skills: &[Arc<Skill>], cases: Vec<Case>, severity_of: SeverityOf<'_>) -> Vec<Verdict> {
    let positions: HashMap<&str, usize> =
        skills.iter().enumerate().map(|(position, skill)| (&*skill.id, position)).collect();
    let prompts: Vec<&str> = cases.iter().map(|case| &*case.prompt).collect();
    let judged = judge_prompts(skills, &prompts, |number, hits| {
        let case = &cases[number];
        let position = positions.get(&*case.skill.id).copied();
        let scored = |hit: &Hit| (&skills[hit.position], hit.score);
        let outcome = Outcome {
            suggested: hits[..search::count_suggested(hits)].iter().map(scored).collect(),
            score: hits.iter().find(|hit| Some(hit.position) == position).map(|hit| hit.score),
            is_in_catalog: position.is_some(),
        };
        let skill = position.map_or(&case.skill, |position| &skills[position]);
        let suggested: Vec<_> = outcome.suggested.iter().map(|it| Arc::clone(it.0)).collect();
        let finding = |rule, severity, message: String, fix: &str| {
            let diagnostic = Diagnostic::new(&case.file, message, fix).at(case.line);
            Some(Finding::new(rule, severity, diagnostic))
        };
        if let Some((why, fix)) = why_passed_over(case) {
            let note = finding(
                Rule::PassedOver,
                Severity::Note,
                format!("a case is passed over, as {why}"),
                fix,
            );
            return (Fate::PassedOver, suggested, None, note);
        }
        if suggested.iter().any(|it| it.id == skill.id) == case.should_come {
            return (Fate::Passed, suggested, None, None);
        }
        // The words of a secret must not be shown one by one either.
        let prompt = review::for_display(&search::prompt::cut(&case.prompt));
        let words = skill.explain(&prompt);
        let (message, fix) = if case.should_come {
            explain_miss(skill, &prompt, &words, &outcome)
        } else {
            explain_intrusion(skill, &prompt, &words, &outcome)
        };
        (
            Fate::Failed,
            suggested,
            Some(words),
            finding(Rule::TestCase, severity_of(&case.owner), message, fix),
        )
    });
    let verdict = |(case, (fate, suggested, words, finding))| Verdict {
        case,
        fate,
        suggested,
        words,
        finding,
        is_accepted: false,
    };
    cases.into_iter().zip(judged).map(verdict).collect()
}

/// The cause and the fix, for a case that was written to grade an answer and expects no suggestion.
fn why_passed_over(case: &Case) -> Option<(&'static str, &'static str)> {
    if case.should_come && search::prompt::is_command(&case.prompt) {
        Some(("a slash command gets no suggestion", "to test one, write the request in words"))
    } else if !case.is_stated && !case.skill.header.model_invocable {
        Some(("only a user may start its skill", "nothing needs doing if that is meant"))
    } else {
        None
    }
}

fn explain_miss(
    skill: &Skill,
    prompt: &str,
    words: &Explanation,
    outcome: &Outcome<'_>,
) -> (String, &'static str) {
    let mut fix = "put the words that tell the task in its `description` or `when_to_use`";
    let why = match outcome.score {
        _ if !skill.header.model_invocable => {
            fix = "let a model invoke the skill, or remove the case";
            "only a user may start it".to_owned()
        }
        _ if !outcome.is_in_catalog => {
            fix = "keep the skill, or remove the case";
            "a model is no longer offered it".to_owned()
        }
        _ if skill.header.is_modified => {
            fix = "run `skillgate source sync`";
            "it differs from the lock".to_owned()
        }
        None => "its name and description have too little of the prompt".to_owned(),
        Some(score) if score < search::SUGGESTED_SCORE => {
            format!("it scores {}, below the bar of 0", shown_score(score))
        }
        Some(score) => format!("it scores {}, behind better ones", shown_score(score)),
    };
    let mut lines = vec![format!("{} doesn't bring {}", shown_prompt(prompt), named(skill)), why];
    lines.extend(listed("it lacks:", &words.lacking));
    lines.extend(listed("only its body has:", &words.in_body));
    for (other, score) in &outcome.suggested {
        let cause = cause(*score, &other.explain(prompt));
        lines.push(format!("in its place came {}, which {cause}", named(other)));
    }
    lines.extend(outcome.suggested.is_empty().then(|| "nothing came in its place".to_owned()));
    (lines.join("\n"), fix)
}

fn explain_intrusion(
    skill: &Skill,
    prompt: &str,
    words: &Explanation,
    outcome: &Outcome<'_>,
) -> (String, &'static str) {
    let mut lines =
        vec![format!("{} brings {}, and shouldn't", shown_prompt(prompt), named(skill))];
    lines.extend(outcome.score.map(|score| format!("it {}", cause(score, words))));
    lines.extend(listed("it lacks:", &words.lacking));
    let fix = if words.in_description.is_empty() {
        "its name is what fits, so choose a more particular one, or remove the case"
    } else {
        "narrow its `description`, or move those words to a sentence that starts with \"Not for\""
    };
    (lines.join("\n"), fix)
}

/// Why a skill is suggested, as in "scores +1.20, for pdf, form".
fn cause(score: f32, words: &Explanation) -> String {
    let stated = [&*words.in_name, &*words.in_description].concat();
    let stated = listed(", for", &stated).unwrap_or_default();
    format!("scores {}{stated}", shown_score(score))
}

fn listed(label: &str, words: &[String]) -> Option<String> {
    (!words.is_empty()).then(|| format!("{label} {}", search::shown_words(words)))
}

fn shown_score(score: f32) -> String {
    format!("{:+.2}", search::score_above_bar(score))
}

/// The start of `prompt`, on one line and in quotes. Its secrets must have been masked.
pub fn shown_prompt(prompt: &str) -> String {
    let line = text::collapse_white_space(prompt);
    format!("\"{}\"", text::escape_controls(&text::clip(&line, SHOWN_PROMPT_BYTES)))
}

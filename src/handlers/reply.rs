//! A handler's result: the fields that all share, and the same for reading.

use std::fmt::Write as _;
use std::rc::Rc;

use serde::Serialize;

use super::Answer;
use crate::error::Diagnostic;
use crate::gates::Audience;
use crate::settings::{NO_ROOT_HINT, Project};
use crate::util::redact;
use crate::util::text;
use crate::util::text::quote;

const MAX_WARNINGS: usize = 20;
const MAX_LINE_BYTES: usize = 1_024;

/// Already serialized, so that sending a kept one again is a copy.
pub struct Reply {
    /// A JSON object.
    pub structured: String,
    /// A JSON string that says the same to a reader. Empty for [`Audience::Program`].
    pub text: String,
    pub is_error: bool,
}

/// The common fields of a result.
#[derive(Default, Serialize)]
pub struct Draft {
    pub summary: String,
    pub next_actions: Vec<String>,
    warnings: Vec<String>,
    #[serde(skip)]
    pub is_error: bool,
}

#[derive(Serialize)]
struct Whole<'a, Body> {
    status: &'static str,
    #[serde(flatten)]
    common: &'a Draft,
    #[serde(flatten)]
    body: Body,
}

impl Draft {
    /// A draft that warns of `problems` in the catalog, and of there being no project.
    pub fn about<'a>(
        project: &Project,
        problems: impl IntoIterator<Item = &'a Diagnostic>,
    ) -> Self {
        let mut draft = Self::default();
        if project.root.is_none() {
            draft.warn(NO_ROOT_HINT);
        }
        let mut problems = problems.into_iter();
        for problem in problems.by_ref().take(MAX_WARNINGS) {
            draft.warn(&project.shorten(problem).to_string());
        }
        if let more @ 1.. = problems.count() {
            draft.warn(&format!("{more} more warnings; `skillgate doctor` lists them all"));
        }
        draft
    }

    pub fn warn(&mut self, warning: &str) {
        self.warnings.push(one_line(warning));
    }

    pub fn warn_of_unknown_domain(&mut self, wanted: Option<&str>, known: &[&str]) {
        if let Some(wanted) = wanted.filter(|wanted| !known.contains(wanted)) {
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            self.warn(&format!("there is no domain `{}`; the domains are: {known}", quote(wanted)));
        }
    }

    /// The warnings and next actions, for a reader.
    pub fn notes(&self) -> String {
        let warnings = self.warnings.iter().map(|warning| ("Warning", warning));
        let actions = self.next_actions.iter().map(|action| ("Next", action));
        warnings.chain(actions).fold(String::new(), |mut notes, (label, note)| {
            let _ = write!(notes, "\n{label}: {note}");
            notes
        })
    }

    /// Drops warnings from the end until they take at most `bytes`.
    pub fn limit_warnings(&mut self, bytes: usize) {
        while self.warnings.len() > 1
            && self.warnings.iter().map(String::len).sum::<usize>() > bytes
        {
            self.warnings.pop();
        }
    }

    /// Completes the result with `body`. `text` is called only if somebody will read it.
    pub fn finish(
        mut self,
        audience: Audience,
        body: impl Serialize,
        text: impl FnOnce(&Self) -> String,
    ) -> Rc<Reply> {
        self.summary = one_line(&self.summary);
        let status = match (self.is_error, self.warnings.is_empty()) {
            (true, _) => "error",
            (false, false) => "warning",
            (false, true) => "success",
        };
        Rc::new(Reply {
            structured: to_json(&Whole { status, common: &self, body }),
            text: if audience == Audience::Program { String::new() } else { to_json(&text(&self)) },
            is_error: self.is_error,
        })
    }

    /// As [`Self::finish`], for a text that is the summary, `lines` and the notes.
    pub fn with_lines(
        self,
        audience: Audience,
        body: impl Serialize,
        lines: impl IntoIterator<Item = String>,
    ) -> Answer {
        Answer::Reply(self.finish(audience, body, |draft| {
            let lines = [draft.summary.clone()].into_iter().chain(lines);
            lines.collect::<Vec<_>>().join("\n") + &draft.notes()
        }))
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("results have text keys and UTF-8 paths")
}

fn one_line(line: &str) -> String {
    text::clip(&text::escape_controls(&redact::text(line)), MAX_LINE_BYTES).into_owned()
}

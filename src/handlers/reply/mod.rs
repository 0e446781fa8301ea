//! The result of one of the seven handlers, and the fields that all such results share.

pub mod cache;
pub mod fit;
pub mod page;
pub mod skill_page;

use std::fmt::Write as _;
use std::rc::Rc;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::context::ReadContext;
use crate::error::Diagnostic;
use crate::gates::Audience;
use crate::project::NO_ROOT_HINT;
use crate::util::redact;
use crate::util::text::{self, quote};

const MAX_WARNINGS: usize = 20;
const MAX_LINE_BYTES: usize = 1_024;
/// How much more a warning takes as a line of text than as JSON.
const WARNING_LABEL_BYTES: usize = 8;
/// The first words of a page that isn't the last. A model that skims may never reach its end.
const MORE_FOLLOWS: &str = "More follows on the next page.";

/// Both parts are JSON already, so that sending a cached reply again is only a copy.
pub struct Reply {
    /// A JSON object.
    pub structured: Box<RawValue>,
    /// A JSON string that says the same to a reader. It is `""` for [`Audience::Program`].
    pub text: Box<RawValue>,
    pub is_error: bool,
}

/// Collects the fields that every result has.
#[derive(Default, Serialize)]
pub struct ReplyBuilder {
    pub summary: String,
    pub next_actions: Vec<String>,
    warnings: Vec<String>,
    #[serde(skip)]
    pub is_error: bool,
    #[serde(skip)]
    has_next_page: bool,
}

#[derive(Serialize)]
struct Structured<'a, Body> {
    status: &'static str,
    #[serde(flatten)]
    common: &'a ReplyBuilder,
    #[serde(flatten)]
    body: Body,
}

impl ReplyBuilder {
    /// Starts with a warning for each of `diagnostics`, and one if there is no project.
    pub fn with_warnings<'a>(
        context: &ReadContext<'_>,
        diagnostics: impl IntoIterator<Item = &'a Diagnostic>,
    ) -> Self {
        let mut reply = Self::default();
        if context.project.root.is_none() {
            reply.warn(NO_ROOT_HINT);
        }
        let mut diagnostics = diagnostics.into_iter();
        for diagnostic in diagnostics.by_ref().take(MAX_WARNINGS) {
            reply.warn(&context.describe(diagnostic));
        }
        let left_out = diagnostics.count();
        if left_out > 0 {
            reply.warn(&format!("{left_out} more warnings; `skillgate doctor` lists them all"));
        }
        reply
    }

    pub fn warn(&mut self, warning: &str) {
        self.warnings.push(one_line(warning));
    }

    /// Adds a warning that stays when others don't fit the page.
    pub fn warn_first(&mut self, warning: &str) {
        self.warnings.insert(0, one_line(warning));
    }

    pub fn warn_of_unknown_domain(&mut self, wanted: Option<&str>, known: &[&str]) {
        if let Some(wanted) = wanted
            && !known.iter().any(|domain| text::is_same_folded(domain, wanted))
        {
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            self.warn(&format!("there is no domain `{}`; the domains are: {known}", quote(wanted)));
        }
    }

    /// The warnings and next actions as text, each on a new line.
    pub fn notes(&self) -> String {
        let mut notes = String::new();
        for warning in &self.warnings {
            let _ = write!(notes, "\nWarning: {warning}");
        }
        for action in &self.next_actions {
            let _ = write!(notes, "\nNext: {action}");
        }
        notes
    }

    /// Drops warnings from the end until they take about `bytes`, and says how many went.
    pub fn limit_warnings(&mut self, bytes: usize) {
        let count = self.warnings.len();
        while self.warnings.len() > 1 && json_size(&self.warnings) > bytes {
            self.warnings.pop();
        }
        if self.warnings.len() < count {
            self.warn(&format!("{} more warnings don't fit the page", count - self.warnings.len()));
        }
    }

    /// The most bytes that these fields take so far, as JSON or as text.
    pub fn size(&self) -> usize {
        json_size(self) + self.warnings.len() * WARNING_LABEL_BYTES
    }

    /// Notes that `next_call` gets a further page. Call it once the summary is written.
    pub fn more_follows(&mut self, next_call: String, audience: Audience) {
        self.next_actions.push(next_call);
        if audience == Audience::Model {
            self.has_next_page = true;
            self.summary = format!("{MORE_FOLLOWS} {}", self.summary);
        }
    }

    /// What goes above a text that doesn't start with the summary. It is empty for a last page.
    pub fn notice_of_more(&self) -> String {
        if !self.has_next_page {
            return String::new();
        }
        format!("{MORE_FOLLOWS} The last line of this one says how to get it.\n---\n")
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
        let text = if audience == Audience::Program { String::new() } else { text(&self) };
        Rc::new(Reply {
            structured: to_json(&Structured { status, common: &self, body }),
            text: to_json(&text),
            is_error: self.is_error,
        })
    }

    /// As [`Self::finish`], for a text that is the summary, `lines` and the notes.
    pub fn finish_with_lines(
        self,
        audience: Audience,
        body: impl Serialize,
        lines: impl IntoIterator<Item = String>,
    ) -> Rc<Reply> {
        self.finish(audience, body, |reply| {
            let mut text = reply.summary.clone();
            for line in lines {
                text.push('\n');
                text.push_str(&line);
            }
            text + &reply.notes()
        })
    }
}

/// How many bytes `value` takes as JSON.
pub fn json_size(value: &impl Serialize) -> usize {
    to_json(value).get().len()
}

fn to_json(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("results have text keys and UTF-8 paths")
}

fn one_line(line: &str) -> String {
    text::clip(&text::escape_controls(&redact::text(line)), MAX_LINE_BYTES).into_owned()
}

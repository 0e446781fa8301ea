//! Cutting a list into pages.

use serde::Serialize;
use serde_json::Value;

use super::reply::{Draft, to_json};
use super::{Answer, Context};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::util::text;

const MAX_ROWS: usize = 1_000;
/// Room for the summary and for the words around the next call.
const FRAME_BYTES: usize = 400;

/// The rows of a list that one result holds.
pub struct Page<'rows, Row> {
    pub rows: &'rows [Row],
    pub position: Position,
    draft: Draft,
    line: fn(&Row) -> String,
}

#[derive(Serialize)]
pub struct Position {
    total: usize,
    next_cursor: String,
}

/// What a list is of, and how a row reads.
pub struct Listing<Row> {
    pub tool: &'static str,
    pub noun: &'static str,
    pub line: fn(&Row) -> String,
}

impl<'rows, Row: Serialize> Page<'rows, Row> {
    /// The page of `all` that the call's `cursor` and `limit` ask for.
    pub fn cut(
        listing: &Listing<Row>,
        all: &'rows [Row],
        mut draft: Draft,
        context: &Context,
        call: &Admitted,
    ) -> Result<Self, CallError> {
        let start = start(call)?.min(all.len());
        let mut rows = &all[start..all.len().min(start + call.number("limit").unwrap_or(MAX_ROWS))];
        let page_bytes = context.page_bytes(call.audience());
        if page_bytes < usize::MAX {
            draft.limit_warnings(page_bytes / 4);
            let frame = FRAME_BYTES + draft.notes().len() + to_json(call.arguments()).len();
            let mut room = page_bytes.saturating_sub(frame);
            let fits = |row: &&Row| {
                let size = to_json(row).len().max((listing.line)(row).len()) + 1;
                room.checked_sub(size).map(|left| room = left).is_some()
            };
            // A page holds at least one row, or it would never end.
            rows = &rows[..rows.iter().take_while(fits).count().max(1).min(rows.len())];
        }
        let (end, total) = (start + rows.len(), all.len());
        draft.summary = text::count(total, listing.noun);
        if call.text("query").is_some() {
            draft.summary += " for the query, best first";
        }
        if (1..total).contains(&rows.len()) {
            draft.summary = format!("{}; this page has {} to {end}", draft.summary, start + 1);
        }
        let next_cursor = if end < total { end.to_string() } else { String::new() };
        if end < total {
            draft.next_actions.push(next_call(listing.tool, call, "cursor", next_cursor.as_str()));
        }
        Ok(Self { rows, position: Position { total, next_cursor }, draft, line: listing.line })
    }

    /// The result, with the rows under `key` and `more` fields after them.
    pub fn answer(self, call: &Admitted, key: &str, more: &[(&str, &[String])]) -> Answer {
        #[derive(Serialize)]
        struct Body<'a, Row> {
            #[serde(flatten)]
            rows: std::collections::BTreeMap<&'a str, &'a [Row]>,
            #[serde(flatten)]
            more: std::collections::BTreeMap<&'a str, &'a [String]>,
            #[serde(flatten)]
            position: Position,
        }
        let named = more.iter().filter(|(_, names)| !names.is_empty());
        let lines = (self.rows.iter().map(self.line))
            .chain(named.map(|(key, names)| format!("{key}: {}", names.join(", "))));
        let body = Body {
            rows: [(key, self.rows)].into(),
            more: more.iter().copied().collect(),
            position: self.position,
        };
        self.draft.with_lines(call.audience(), body, lines)
    }
}

/// Where in a list the call's `cursor` points.
pub fn start(call: &Admitted) -> Result<usize, CallError> {
    call.text("cursor").map_or(Ok(0), |cursor| cursor.parse().map_err(|_| stale_cursor()))
}

pub fn stale_cursor() -> CallError {
    CallError::invalid("cursor", "must be the cursor that the previous page gave")
}

/// The call that gets the next page, spelled out.
pub fn next_call(tool: &str, call: &Admitted, argument: &str, value: impl Into<Value>) -> String {
    let mut arguments = call.arguments().clone();
    arguments[argument] = value.into();
    text::clip(&format!("for the next page, call {tool} with {arguments}"), 16_384).into_owned()
}

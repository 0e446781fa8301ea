//! `get_audit_log`.

use serde_json::{Value, json};

use super::page::{next_call, stale_cursor};
use super::reply::Draft;
use super::{Answer, Context};
use crate::audit::read::{self, Error, Page, Query, Source};
use crate::error::{CallError, ErrorKind};
use crate::gates::Admitted;
use crate::platform::env;
use crate::util::text;

const USUAL_LIMIT: usize = 100;
/// Another tool's lines can be long, and a page is held in memory.
const MAX_PAGE_BYTES: usize = 2 << 20;
/// Room for the summary, the warnings and the next call.
const FRAME_BYTES: usize = 800;

pub fn run(context: &mut Context, call: &mut Admitted) -> Result<Answer, CallError> {
    let invalid_time = || CallError::invalid("since", "must be a time like 2030-01-31T09:00:00Z");
    let query = Query {
        limit: call.number("limit").unwrap_or(USUAL_LIMIT),
        max_bytes: context
            .page_bytes(call.audience())
            .min(MAX_PAGE_BYTES)
            .saturating_sub(FRAME_BYTES),
        cursor: call.text("cursor").map(str::parse).transpose().map_err(|()| stale_cursor())?,
        action: call.text("action_filter"),
        since: (call.text("since").map(|time| read::parse_time(time).ok_or_else(invalid_time)))
            .transpose()?,
    };
    let mut draft = Draft::default();
    let framework_log = context.environment.path(env::AUDIT_LOG_PATH);
    let page = match (call.text("source"), &framework_log) {
        (Some("framework"), Some(path)) => read_page(&Source::Foreign(path), &query)?,
        (Some("framework"), None) => {
            draft.warn(&format!("{} names no framework log", env::AUDIT_LOG_PATH.name()));
            Page::default()
        }
        _ => read_page(&Source::Own(&context.project.state_dir), &query)?,
    };

    draft.summary = format!("{}, newest first", text::count(page.events.len(), "event"));
    if page.skipped_lines > 0 {
        draft.warn(&format!("skipped {} with no event", text::count(page.skipped_lines, "line")));
    }
    let next_cursor = page.next.map(|cursor| cursor.to_string()).unwrap_or_default();
    if page.next.is_some() {
        draft.next_actions.push(next_call("get_audit_log", call, "cursor", next_cursor.as_str()));
    }
    let mut body = json!({
        "events": [],
        "total_returned": page.events.len(),
        "truncated": page.next.is_some(),
        "next_cursor": next_cursor,
    });
    body["events"] = page.events.into();
    let lines = body["events"].as_array().into_iter().flatten().map(Value::to_string);
    Ok(draft.with_lines(call.audience(), &body, lines))
}

fn read_page(source: &Source<'_>, query: &Query<'_>) -> Result<Page, CallError> {
    read::newest(source, query).map_err(|error| match error {
        Error::StaleCursor => stale_cursor(),
        Error::Io(error) => {
            CallError::new(ErrorKind::Internal, format!("The log can't be read: {error}"))
        }
    })
}

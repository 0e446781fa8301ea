//! Cutting a list into pages, for tools and for MCP's list methods.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde_json::{Value, json};

use super::reply::{Reply, ReplyBuilder, json_size};
use crate::error::CallError;
use crate::gates::Admitted;
use crate::util::text;

const MAX_TOOL_ROWS: usize = 1_000;
/// Room for the summary and for the words around the next call.
const RESERVED_BYTES: usize = 400;

/// The part of a list that one result holds.
pub struct Page<'a, Row> {
    pub rows: &'a [Row],
    /// The position of the first row in the whole list.
    start: usize,
    total: usize,
}

/// A tool's list: what it is of, how it was asked for, and how a row reads as text.
pub struct ToolList<'a, Row> {
    pub tool: &'static str,
    /// The key of the rows in the result.
    pub key: &'static str,
    pub noun: &'static str,
    pub row_text: fn(&Row) -> String,
    pub is_search: bool,
    pub cursor: Option<&'a str>,
    pub limit: Option<usize>,
    /// Lists of names that follow the rows, each with its key.
    pub extra_lists: &'a [(&'a str, &'a [String])],
}

#[derive(Serialize)]
struct ToolListBody<'a, Row> {
    #[serde(flatten)]
    rows: BTreeMap<&'a str, &'a [Row]>,
    #[serde(flatten)]
    extra_lists: BTreeMap<&'a str, &'a [String]>,
    total: usize,
    next_cursor: String,
}

impl<'a, Row> Page<'a, Row> {
    /// At most `max_rows` of `all`, from where `cursor` points.
    fn at(all: &'a [Row], cursor: Option<&str>, max_rows: usize) -> Result<Self, CallError> {
        let start: usize = match cursor {
            Some(cursor) => cursor.parse().map_err(|_| invalid_cursor())?,
            None => 0,
        };
        let start = start.min(all.len());
        let end = all.len().min(start + max_rows);
        Ok(Self { rows: &all[start..end], start, total: all.len() })
    }

    /// A page of one of MCP's list methods.
    pub fn for_mcp(all: &'a [Row], cursor: Option<&str>) -> Result<Self, CallError> {
        // Clients give up after 100 pages, and each page is a call under the rate limit.
        Self::at(all, cursor, all.len().div_ceil(50).max(1_000))
    }

    /// The result of an MCP list method, with this page's rows given as `entries`.
    pub fn mcp_result(&self, key: &str, entries: impl IntoIterator<Item = Value>) -> Value {
        let mut result = json!({});
        result[key] = entries.into_iter().collect();
        if let Some(cursor) = self.next_cursor() {
            result["nextCursor"] = cursor.into();
        }
        result
    }

    fn end(&self) -> usize {
        self.start + self.rows.len()
    }

    fn next_cursor(&self) -> Option<String> {
        if self.end() < self.total { Some(self.end().to_string()) } else { None }
    }

    /// Drops rows from the end until they fit in `room`. One always stays, or paging would never end.
    fn shrink_to(&mut self, room: usize, size_of: impl Fn(&Row) -> usize) {
        let mut used = 0;
        for (index, row) in self.rows.iter().enumerate() {
            used += size_of(row);
            if used > room {
                self.rows = &self.rows[..index.max(1)];
                return;
            }
        }
    }
}

impl<Row: Serialize> ToolList<'_, Row> {
    /// The reply with the page of `all` that was asked for, in at most `page_bytes`.
    pub fn reply(
        &self,
        all: &[Row],
        mut reply: ReplyBuilder,
        call: &Admitted,
        page_bytes: usize,
    ) -> Result<Rc<Reply>, CallError> {
        let mut page = Page::at(all, self.cursor, self.limit.unwrap_or(MAX_TOOL_ROWS))?;
        if page_bytes < usize::MAX {
            reply.limit_warnings(page_bytes / 4);
            let reserved =
                RESERVED_BYTES + reply.notes().len() + json_size(call.arguments_as_json());
            let size_of = |row: &Row| json_size(row).max((self.row_text)(row).len()) + 1;
            page.shrink_to(page_bytes.saturating_sub(reserved), size_of);
        }

        reply.summary = text::count(page.total, self.noun);
        if self.is_search {
            reply.summary += " for the query, best first";
        }
        if (1..page.total).contains(&page.rows.len()) {
            reply.summary =
                format!("{}; this page has {} to {}", reply.summary, page.start + 1, page.end());
        }
        let next_cursor = page.next_cursor();
        if let Some(cursor) = &next_cursor {
            reply.next_actions.push(next_page_call(self.tool, call, "cursor", cursor.as_str()));
        }

        let body = ToolListBody {
            rows: [(self.key, page.rows)].into(),
            extra_lists: self.extra_lists.iter().copied().collect(),
            total: page.total,
            next_cursor: next_cursor.unwrap_or_default(),
        };
        let extra_lines = self.extra_lists.iter().filter(|(_, names)| !names.is_empty());
        let extra_lines = extra_lines.map(|(key, names)| format!("{key}: {}", names.join(", ")));
        let lines = page.rows.iter().map(self.row_text).chain(extra_lines);
        Ok(reply.finish_with_lines(call.audience(), body, lines))
    }
}

pub fn invalid_cursor() -> CallError {
    CallError::invalid("cursor", "must be the cursor that the previous page gave")
}

/// The call that gets the next page, spelled out: this one, with `argument` set to `value`.
pub fn next_page_call(
    tool: &str,
    call: &Admitted,
    argument: &str,
    value: impl Into<Value>,
) -> String {
    let mut arguments = call.arguments_as_json().clone();
    arguments[argument] = value.into();
    text::clip(&format!("for the next page, call {tool} with {arguments}"), 16_384).into_owned()
}

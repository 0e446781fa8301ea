//! The places where an export can't vouch for having every event as it was recorded.

use std::path::Path;

use jiff::Timestamp;

use super::record::Fields;
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::util::text;

pub const ACTION: &str = "audit_export_gap";
const VERIFY: &str = "see `skillgate audit verify`";

pub struct Gap {
    reason: &'static str,
    pub diagnostic: Diagnostic,
    /// The numbers of the first and the last event that are missing.
    missing: Option<(u64, u64)>,
}

impl Gap {
    pub(super) fn missing_events(path: &Path, first: u64, last: u64) -> Self {
        let message = if first == last {
            format!("event {first} is missing before this line, and can't be exported")
        } else {
            format!("events {first} to {last} are missing before this line, and can't be exported")
        };
        let fix = "if `skillgate.audit.keep_files` deleted them, raise it or export more often";
        Self { missing: Some((first, last)), ..Self::new("events_missing", path, &message, fix) }
    }

    pub(super) fn replaced_log(folder: &Path, seq: u64) -> Self {
        let message = format!(
            "event {seq}, the last that was exported, isn't in this log, so the log was replaced, \
             cut short or removed, and any events that followed it are lost"
        );
        Self::new("log_replaced", folder, &message, "all that is there now is exported")
    }

    pub(super) fn torn_lines(path: &Path, count: usize) -> Self {
        let message = format!("a crash left {} incomplete", text::count(count, "line"));
        Self::new("line_torn", path, &message, "the export goes on with the next event")
    }

    pub(super) fn damaged_lines(path: &Path, count: usize) -> Self {
        let message = format!("{} with no event can't be exported", text::count(count, "line"));
        Self::new("line_damaged", path, &message, VERIFY)
    }

    pub(super) fn altered_event(path: &Path, seq: u64) -> Self {
        let message = format!(
            "event {seq} is exported, but was edited or moved: its HMAC doesn't fit the chain"
        );
        Self::new("event_altered", path, &message, VERIFY)
    }

    pub(super) fn unusable_key(path: &Path, error: &std::io::Error) -> Self {
        let message = format!("can't be read, so events are exported unchecked: {error}");
        Self::new("key_unusable", path, &message, "restore it")
    }

    pub(super) fn at(self, line: usize) -> Self {
        Self { diagnostic: self.diagnostic.at(line), ..self }
    }

    /// The record that stands in the export at this place, shaped like an event.
    pub fn fields(&self, now: Moment) -> Fields {
        let time = Timestamp::from_millisecond(now.unix_ms).unwrap_or_default();
        let mut fields = Fields::new();
        fields.insert("ts".to_owned(), format!("{time:.3}").into());
        fields.insert("action".to_owned(), ACTION.into());
        fields.insert("reason".to_owned(), self.reason.into());
        fields.insert("detail".to_owned(), self.diagnostic.to_string().into());
        if let Some((first, last)) = self.missing {
            fields.insert("first_missing".to_owned(), first.into());
            fields.insert("last_missing".to_owned(), last.into());
        }
        fields
    }

    fn new(reason: &'static str, path: &Path, message: &str, fix: &str) -> Self {
        Self { reason, diagnostic: Diagnostic::new(path, message, fix), missing: None }
    }
}

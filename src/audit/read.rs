//! Reading events, newest first, at a cost that follows the events returned.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::files::{self, Backward};
use crate::platform::fs::{self, Regular};
use crate::platform::stamp::Stamp;
use crate::util::redact;

/// One call looks at no more than this, so a filter that matches nothing can't stall the server.
const MAX_SCAN_BYTES: u64 = 32 << 20;

pub enum Source<'a> {
    /// Our own log, in this state folder.
    Own(&'a Path),
    /// Another tool's JSONL file.
    Foreign(&'a Path),
}

pub struct Query<'a> {
    pub limit: usize,
    /// The page ends before its events take more than this, but holds at least one.
    pub max_bytes: usize,
    pub cursor: Option<Cursor>,
    pub action: Option<&'a str>,
    pub since: Option<Timestamp>,
}

/// A place in a log. It names the file by inode, which a rotation doesn't change.
#[derive(Clone, Copy)]
pub struct Cursor {
    inode: u64,
    offset: u64,
}

#[derive(Default)]
pub struct Page {
    pub events: Vec<Value>,
    pub next: Option<Cursor>,
    /// Lines that were passed over because they hold no event.
    pub skipped_lines: usize,
}

pub enum Error {
    StaleCursor,
    Io(io::Error),
}

pub fn newest(source: &Source<'_>, query: &Query<'_>) -> Result<Page, Error> {
    let mut reader = Reader { source, query, page: Page::default(), bytes: 0, scanned: 0 };
    let mut cursor = query.cursor;
    let mut seen = Vec::new();
    // The older files are listed only when the current one has been read to its start.
    let older = std::iter::once_with(|| source.older_files()).flatten();
    for path in std::iter::once(source.current()).chain(older) {
        let regular = match Regular::open(&path) {
            Err(error) if fs::is_absent(&error) => continue,
            opened => opened.map_err(Error::Io)?,
        };
        let Stamp { identity, size, .. } = Stamp::from(&regular.metadata);
        if seen.contains(&identity) || cursor.is_some_and(|cursor| cursor.inode != identity.inode) {
            continue;
        }
        seen.push(identity);
        let end = cursor.take().map_or(size, |cursor| cursor.offset);
        if end > size {
            return Err(Error::StaleCursor);
        }
        if reader
            .read(Backward::new(&regular.file, end), identity.inode)
            .map_err(Error::Io)?
            .is_break()
        {
            break;
        }
    }
    if cursor.is_some() { Err(Error::StaleCursor) } else { Ok(reader.page) }
}

impl Source<'_> {
    fn current(&self) -> PathBuf {
        match self {
            Self::Own(folder) => folder.join(files::CURRENT),
            Self::Foreign(path) => path.to_path_buf(),
        }
    }

    fn older_files(&self) -> Vec<PathBuf> {
        let Self::Own(folder) = self else { return Vec::new() };
        files::list(folder)
            .unwrap_or_default()
            .into_iter()
            .rev()
            .filter(|path| *path != self.current())
            .collect()
    }
}

struct Reader<'a> {
    source: &'a Source<'a>,
    query: &'a Query<'a>,
    page: Page,
    bytes: usize,
    scanned: u64,
}

impl Reader<'_> {
    fn read(
        &mut self,
        mut lines: Backward<'_>,
        inode: u64,
    ) -> io::Result<std::ops::ControlFlow<()>> {
        use std::ops::ControlFlow::{Break, Continue};
        loop {
            let here = Cursor { inode, offset: lines.position() };
            let Some(line) = lines.previous_line()? else { return Ok(Continue(())) };
            if self.scanned > MAX_SCAN_BYTES {
                self.page.next = Some(here);
                return Ok(Break(()));
            }
            self.scanned += here.offset - lines.position();
            if self.is_plainly_unwanted(&line) {
                continue;
            }
            let unmarked = line.strip_prefix(crate::document::BOM.as_bytes()).unwrap_or(&line);
            let Ok(event) = serde_json::from_slice::<Map<String, Value>>(unmarked) else {
                self.page.skipped_lines += usize::from(!line.trim_ascii().is_empty());
                continue;
            };
            if let Some(since) = self.query.since
                && time(&event, "ts").is_none_or(|time| time < since)
            {
                // Only our own log says how late the events before a line can be.
                let peak = time(&event, "peak_ts").or_else(|| time(&event, "ts"));
                if matches!(self.source, Source::Own(_)) && peak.is_some_and(|peak| peak < since) {
                    return Ok(Break(()));
                }
                continue;
            }
            if self
                .query
                .action
                .is_some_and(|action| event.get("action").and_then(Value::as_str) != Some(action))
            {
                continue;
            }
            let mut event = Value::Object(event);
            let mut length = line.len();
            if matches!(self.source, Source::Foreign(_)) {
                redact::value(&mut event);
                length = event.to_string().len();
            }
            self.bytes += length + 1;
            let count = self.page.events.len();
            if count == self.query.limit || (count > 0 && self.bytes > self.query.max_bytes) {
                self.page.next = Some(here);
                return Ok(Break(()));
            }
            self.page.events.push(event);
        }
    }

    /// Spares parsing a line that can neither match the filter nor end the search.
    fn is_plainly_unwanted(&self, line: &[u8]) -> bool {
        let lacks = |action: &str| memchr::memmem::find(line, action.as_bytes()).is_none();
        self.query.since.is_none() && self.query.action.is_some_and(lacks)
    }
}

fn time(event: &Map<String, Value>, name: &str) -> Option<Timestamp> {
    parse_time(event.get(name)?.as_str()?)
}

/// An RFC 3339 time. A date, or a time without an offset, is taken as UTC.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| {
        let civil: jiff::civil::DateTime = text.parse().ok()?;
        jiff::tz::Offset::UTC.to_timestamp(civil).ok()
    })
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "f{:x}-{:x}", self.inode, self.offset)
    }
}

impl FromStr for Cursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (inode, offset) =
            text.strip_prefix('f').and_then(|text| text.split_once('-')).ok_or(())?;
        let number = |digits| u64::from_str_radix(digits, 16).map_err(drop);
        Ok(Self { inode: number(inode)?, offset: number(offset)? })
    }
}

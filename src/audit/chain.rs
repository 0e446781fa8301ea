//! The format of a line, and the HMAC that ties it to the one before.
//!
//! A line is a JSON object whose last member is `"hmac":"<64 hex digits>"`. That value is
//! HMAC-SHA256 over the previous line's 64 digits and then this line's bytes before `,"hmac"`.

use std::io::{self, Write};
use std::path::Path;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde::Deserialize;
use sha2::Sha256;

use super::Event;
use crate::platform::fs::Regular;

pub const FORMAT_VERSION: u32 = 1;
const SEAL_START: &[u8] = b",\"hmac\":\"";
const SEAL_END: &[u8] = b"\"}";

/// An HMAC as 64 lower-case hex digits.
pub type Seal = [u8; 64];
/// What the first line of a chain follows.
pub const GENESIS: Seal = [b'0'; 64];

pub struct ChainKey(Hmac<Sha256>);

impl ChainKey {
    pub fn load(path: &Path) -> io::Result<Self> {
        let bytes = Regular::open_no_follow(path)?.read(4_096)?;
        if bytes.len() < 32 {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the key is cut short"));
        }
        Ok(Self(Hmac::new_from_slice(&bytes).expect("HMAC takes a key of any length")))
    }

    pub fn seal(&self, previous: &Seal, body: &[u8]) -> Seal {
        let digest =
            self.0.clone().chain_update(previous).chain_update(body).finalize().into_bytes();
        let mut seal = GENESIS;
        hex::encode_to_slice(digest, &mut seal).expect("32 bytes are 64 hex digits");
        seal
    }
}

/// The newest line of a chain, as far as the next one depends on it.
#[derive(Clone, Copy)]
pub struct Head {
    pub seq: u64,
    pub seal: Seal,
    /// The latest time of any event so far.
    pub peak_ms: i64,
}

impl Head {
    pub const EMPTY: Self = Self { seq: 0, seal: GENESIS, peak_ms: 0 };
}

/// The fields that every line has, whatever the event.
pub struct Context<'a> {
    pub unix_ms: i64,
    pub session_id: &'a str,
    pub transport: &'a str,
}

/// Appends the line for `event` to `line`, and returns the head that it makes.
pub fn write_line(
    line: &mut Vec<u8>,
    key: &ChainKey,
    head: &Head,
    event: &Event,
    context: &Context<'_>,
) -> io::Result<Head> {
    let start = line.len();
    let seq = head.seq.saturating_add(1);
    let (time, action) = (timestamp(context.unix_ms), event.action);
    write!(line, r#"{{"v":{FORMAT_VERSION},"seq":{seq},"ts":"{time:.3}","action":"{action}""#)?;
    member(line, "session_id", event.session_id.as_deref().unwrap_or(context.session_id))?;
    member(line, "transport", context.transport)?;
    for (name, value) in &event.fields {
        member(line, name, value)?;
    }
    if head.peak_ms > context.unix_ms {
        // Tells a reader going backwards that later times lie before this line.
        write!(line, r#","peak_ts":"{:.3}""#, timestamp(head.peak_ms))?;
    }
    let seal = key.seal(&head.seal, &line[start..]);
    for part in [SEAL_START, &seal, SEAL_END, b"\n"] {
        line.extend_from_slice(part);
    }
    Ok(Head { seq, seal, peak_ms: head.peak_ms.max(context.unix_ms) })
}

fn member(
    line: &mut Vec<u8>,
    name: &str,
    value: &(impl serde::Serialize + ?Sized),
) -> io::Result<()> {
    for part in [",\"", name, "\":"] {
        line.extend_from_slice(part.as_bytes());
    }
    Ok(serde_json::to_writer(line, value)?)
}

fn timestamp(unix_ms: i64) -> Timestamp {
    Timestamp::from_millisecond(unix_ms).unwrap_or(Timestamp::MAX)
}

/// A line that has the right form. Whether its seal is right is not yet known.
pub struct Line<'a> {
    pub body: &'a [u8],
    pub seal: Seal,
    pub links: Links<'a>,
}

/// The members of a line that concern the chain.
#[derive(Deserialize)]
pub struct Links<'a> {
    pub v: u32,
    pub seq: u64,
    ts: &'a str,
    peak_ts: Option<&'a str>,
    /// On the first line of a file: the seal of the last line of the file before.
    pub previous_hmac: Option<&'a str>,
    /// On the first line of a file: the oldest event that retention leaves in place.
    pub kept_from: Option<u64>,
    /// How many torn lines stand directly before this one.
    #[serde(default)]
    pub torn_lines: usize,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (rest, seal) = line.strip_suffix(SEAL_END)?.split_last_chunk::<64>()?;
        let body = rest.strip_suffix(SEAL_START)?;
        Some(Self { body, seal: *seal, links: serde_json::from_slice(line).ok()? })
    }

    pub fn head(&self) -> Head {
        let peak = self.links.peak_ts.unwrap_or(self.links.ts).parse();
        Head {
            seq: self.links.seq,
            seal: self.seal,
            peak_ms: peak.map_or(0, Timestamp::as_millisecond),
        }
    }
}

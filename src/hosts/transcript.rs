//! The model calls and tokens in the transcripts that hosts keep.
//!
//! No host gives a hook the total that a subagent has used, so it is counted from these.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::replace_lone_surrogates;
use crate::platform::fs::{self, RegularFile};
use crate::platform::path::PathExt;
use crate::util::text::prefix;

pub const MAX_TRANSCRIPT_BYTES: u64 = 256 << 20;
/// The most that is kept of the name of a model or a call.
pub const MAX_NAME_BYTES: usize = 500;
/// The most files that are looked at in a session's folder.
const MAX_FILES: usize = 10_000;
/// The most lines with a model call that count in one transcript.
const MAX_CALL_LINES: usize = 200_000;

/// JSON readers hold larger whole numbers inexactly.
const MAX_TOKENS: u64 = (1 << 53) - 1;

/// Counts of tokens. None is part of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    /// Input that was read from the provider's cache.
    pub cached_input: u64,
    /// Input that was written to the cache, where that costs extra.
    pub cache_writes: u64,
    /// Input that was written to Anthropic's one-hour cache. Only single calls tell it apart.
    #[serde(skip)]
    pub hour_cache_writes: u64,
    pub output: u64,
}

impl Tokens {
    /// The counts of an agent whose `input` includes what was `cached`.
    pub fn with_cached_part(input: u64, cached: u64, output: u64) -> Self {
        let cached_input = cached.min(input);
        Self { input: input - cached_input, cached_input, output, ..Self::default() }
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            input: add(self.input, other.input),
            cached_input: add(self.cached_input, other.cached_input),
            cache_writes: add(self.cache_writes, other.cache_writes),
            hour_cache_writes: add(self.hour_cache_writes, other.hour_cache_writes),
            output: add(self.output, other.output),
        }
    }

    /// What was added since `earlier`. `None` if a count fell, so that these can't include those.
    pub fn since(self, earlier: Self) -> Option<Self> {
        Some(Self {
            input: self.input.checked_sub(earlier.input)?,
            cached_input: self.cached_input.checked_sub(earlier.cached_input)?,
            cache_writes: self.cache_writes.checked_sub(earlier.cache_writes)?,
            hour_cache_writes: self.hour_cache_writes.checked_sub(earlier.hour_cache_writes)?,
            output: self.output.checked_sub(earlier.output)?,
        })
    }

    pub fn all_input(self) -> u64 {
        add(add(self.input, self.cached_input), add(self.cache_writes, self.hour_cache_writes))
    }

    pub fn size(self) -> u64 {
        add(self.all_input(), self.output)
    }
}

/// About how many tokens a text of `bytes` has.
pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

fn add(count: u64, more: u64) -> u64 {
    count.saturating_add(more).min(MAX_TOKENS)
}

/// A program may write a call down several times as it grows, under one id.
pub struct ModelCall {
    pub id: String,
    /// More than one if the model asked another for advice.
    pub uses: Vec<ModelUse>,
}

#[derive(Clone, PartialEq)]
pub struct ModelUse {
    /// Empty if the program didn't name it.
    pub model: String,
    pub tokens: Tokens,
}

impl ModelUse {
    pub fn new(model: &str, tokens: Tokens) -> Self {
        Self { model: prefix(model, MAX_NAME_BYTES).to_owned(), tokens }
    }
}

/// All that one subagent has used so far.
#[derive(Default)]
pub struct AgentUsage {
    pub agent: String,
    /// See [`Hooks::link`](super::hooks::Hooks::link).
    pub link: Option<String>,
    pub calls: Vec<ModelCall>,
    /// Whether there is no telling how much more it used.
    pub is_lower_bound: bool,
}

impl AgentUsage {
    /// For the subagent whose transcript is named for it.
    pub(super) fn of_file(path: &Path, link: Option<String>) -> Self {
        let agent = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Self { agent, link, ..Self::default() }
    }

    /// A program's own notices are messages too, with no tokens. Those are left out.
    pub(super) fn add(&mut self, call: Option<ModelCall>) {
        let has_tokens = |call: &ModelCall| call.uses.iter().any(|each| each.tokens.size() > 0);
        let Some(call) = call.filter(has_tokens) else { return };
        if self.calls.len() < MAX_CALL_LINES {
            self.calls.push(call);
        } else {
            self.is_lower_bound = true;
        }
    }

    /// Nothing if its transcript has no model call.
    pub(super) fn if_any(self) -> Vec<Self> {
        if self.calls.is_empty() { Vec::new() } else { vec![self] }
    }
}

/// Null for what isn't JSON, such as a line that the program is still writing.
pub fn parse_line(line: &[u8]) -> Value {
    let text = String::from_utf8_lossy(line);
    let text = replace_lone_surrogates(&text);
    let first = serde_json::Deserializer::from_str(&text).into_iter().next();
    first.and_then(Result::ok).unwrap_or_default()
}

pub(super) fn transcripts_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) if fs::is_absent(&error) => return Ok(Vec::new()),
        Err(error) => return Err(with_path(folder, &error)),
    };
    let paths = entries.take(MAX_FILES).flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).collect())
}

/// Gives each line to `visit` until that returns false. A host may be set to keep no transcripts.
pub(super) fn for_each_line(path: &Path, mut visit: impl FnMut(&Value) -> bool) -> io::Result<()> {
    let file = match RegularFile::open(path) {
        Ok(file) => file,
        Err(error) if fs::is_absent(&error) => return Ok(()),
        Err(error) => return Err(with_path(path, &error)),
    };
    if file.metadata.len() > MAX_TRANSCRIPT_BYTES {
        return Err(with_path(path, &io::Error::other("larger than the limit of 256 MiB")));
    }
    for line in BufReader::new(file.file.take(MAX_TRANSCRIPT_BYTES)).split(b'\n') {
        if !visit(&parse_line(&line.map_err(|error| with_path(path, &error))?)) {
            break;
        }
    }
    Ok(())
}

fn with_path(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.text()))
}

pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

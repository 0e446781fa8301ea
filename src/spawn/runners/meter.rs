//! Learning what an agent has used while it runs, for programs whose output tells only at the end.
//!
//! Most write transcripts as they work. Those have each finished model call, a subagent's too, long
//! before the program reports anything.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use memchr::memmem;
use serde_json::Value;

use super::json_document::JsonLines;
use super::opencode::OpenCodePort;
use super::presets::Preset;
use super::program::Runner;
use super::protocol::{Conversation, is_plain_id};
use crate::hosts;
use crate::hosts::transcript::{MAX_TRANSCRIPT_BYTES, ModelCall};
use crate::platform::clock::Moment;
use crate::platform::env;
use crate::platform::fs::{self, RegularFile};
use crate::platform::random::Random;

/// How often a meter is read while the agent prints nothing.
const READ_INTERVAL: Duration = Duration::from_millis(100);
/// How often while an answer from the agent's port is awaited.
const WAIT_INTERVAL: Duration = Duration::from_millis(10);

pub enum Meter {
    Transcripts(Transcripts),
    Port(OpenCodePort),
}

impl Meter {
    /// The meter for `command`, which is about to be started. `None` if its program has none.
    pub fn for_run(
        runner: &Runner,
        command: &mut Command,
        random: Random,
        now: Moment,
    ) -> io::Result<Option<Self>> {
        let program = match runner.resembled_preset() {
            Some(Preset::Claude) => Program::Claude,
            Some(Preset::Codex) => Program::Codex,
            Some(Preset::Gemini) => Program::Gemini,
            Some(Preset::OpenCode) => {
                return Ok(Some(Self::Port(OpenCodePort::reserve(command, &random(32))?)));
            }
            None => return Ok(None),
        };
        let resumed = runner.options.resume.as_ref().map(|resume| resume.conversation_id.as_str());
        Ok(Some(Self::Transcripts(Transcripts::new(program, command, resumed, now))))
    }

    /// Adds what is new to the conversation's usage, and returns when to call again.
    pub fn read(&mut self, conversation: &mut Conversation, now: Moment) -> Duration {
        match self {
            Self::Transcripts(transcripts) => transcripts.read(conversation, now, false),
            Self::Port(port) => {
                port.read(conversation, now.monotonic);
                if port.is_waiting() {
                    return now.monotonic + WAIT_INTERVAL;
                }
            }
        }
        now.monotonic + READ_INTERVAL
    }

    /// Whether the agent must stay alive a moment longer to be asked for its final usage.
    pub fn needs_agent(&self) -> bool {
        matches!(self, Self::Port(port) if !port.has_final_answer)
    }

    /// Reads what the agent wrote last, once it has ended.
    pub fn finish(&mut self, conversation: &mut Conversation, now: Moment) {
        if let Self::Transcripts(transcripts) = self {
            transcripts.read(conversation, now, true);
        }
    }
}

/// The most entries that are looked at in one folder.
const MAX_ENTRIES: usize = 10_000;
const CHUNK_BYTES: usize = 64 << 10;
/// How much of the start of Codex's transcript has the id of its session.
const HEAD_BYTES: u64 = 1_024;
/// How often new transcripts are looked for.
const SEARCH_INTERVAL: Duration = Duration::from_millis(100);
/// Some file systems keep times in steps of two seconds.
const TIME_SLACK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Program {
    Claude,
    Codex,
    Gemini,
}

pub struct Transcripts {
    program: Program,
    /// The program's own folder, such as `~/.codex`.
    home: PathBuf,
    /// Where Gemini CLI makes a folder to stand in for `home` in its container.
    temporary_folder: PathBuf,
    /// The folder of the conversation's own transcript, once that is found.
    folder: Option<PathBuf>,
    files: BTreeMap<PathBuf, Tail>,
    /// The ids of the calls that earlier runs of the conversation made.
    earlier_calls: HashSet<String>,
    is_follow_up: bool,
    started: Moment,
    next_search: Duration,
}

type ReadCall = fn(&Value) -> Option<ModelCall>;

/// How far a transcript has been read.
#[derive(Default)]
struct Tail {
    offset: u64,
    lines: JsonLines,
    /// Whether it was there when the run started, so that all new lines are this run's.
    is_from_before: bool,
}

impl Transcripts {
    /// Call this before `command` is started. `resumed` is the conversation that it continues.
    pub fn new(program: Program, command: &Command, resumed: Option<&str>, now: Moment) -> Self {
        let variable = |name: &str| {
            let value = command.get_envs().find(|(key, _)| *key == name)?.1?;
            let folder = command.get_current_dir().unwrap_or(Path::new(""));
            if value.is_empty() { None } else { Some(folder.join(value)) }
        };
        let home = variable(env::HOME.name()).unwrap_or_default();
        let home = match program {
            Program::Claude => variable("CLAUDE_CONFIG_DIR").unwrap_or(home.join(".claude")),
            Program::Codex => variable("CODEX_HOME").unwrap_or(home.join(".codex")),
            Program::Gemini => hosts::gemini::own_folder(&home, |it| variable(it.name())),
        };
        let temporary_folder = variable("TMPDIR").or_else(|| variable("TEMP"));
        let mut transcripts = Self {
            program,
            home,
            temporary_folder: temporary_folder.unwrap_or("/tmp".into()),
            folder: None,
            files: BTreeMap::new(),
            earlier_calls: HashSet::new(),
            is_follow_up: resumed.is_some(),
            started: now,
            next_search: Duration::ZERO,
        };
        if let Some(id) = resumed {
            transcripts.search(id, SystemTime::UNIX_EPOCH);
            for (path, tail) in &mut transcripts.files {
                tail.is_from_before = true;
                if program == Program::Gemini
                    && let Err(error) = restore_stopped_turn(path)
                {
                    tracing::warn!(
                        "the last turn in {} can't be restored: {error}",
                        path.display()
                    );
                }
                // What can't be read now is read, and reported, during the run.
                let _ = tail.read(path, program, |call, _| {
                    transcripts.earlier_calls.insert(call.id);
                });
            }
        }
        transcripts
    }

    /// Adds the calls that were written since the last time. `is_last` makes it miss no file.
    pub fn read(&mut self, conversation: &mut Conversation, now: Moment, is_last: bool) {
        let Some(id) = conversation.id.clone() else { return };
        if is_last || now.monotonic >= self.next_search {
            let start = Duration::from_millis(self.started.unix_ms.unsigned_abs());
            self.search(&id, SystemTime::UNIX_EPOCH + start.saturating_sub(TIME_SLACK));
            self.next_search = now.monotonic + SEARCH_INTERVAL;
        }
        for (path, tail) in &mut self.files {
            // A program may bring an old transcript back under another name.
            let may_have_old_lines = self.is_follow_up && !tail.is_from_before;
            let result = tail.read(path, self.program, |call, line| {
                let is_old = self.earlier_calls.contains(&call.id)
                    || (may_have_old_lines && is_before(line, self.started));
                if !is_old {
                    conversation.usage.add_call(call);
                }
            });
            match result {
                Ok(()) => conversation.is_followed = true,
                // Gemini CLI removes the folder of its container when it ends.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    conversation.usage.is_lower_bound |= !conversation.is_finished;
                    conversation.warn(&format!("{} can't be read: {error}", path.display()));
                }
            }
        }
    }

    /// Looks for the transcripts of the conversation `id`, in folders that changed after `since`.
    fn search(&mut self, id: &str, since: SystemTime) {
        if !is_plain_id(id) {
            return;
        }
        if self.folder.is_none() {
            let mut files = self.folders(since).into_iter().flat_map(|it| transcripts_in(&it));
            let own = files.find(|path| self.is_own(path, id));
            self.folder = own.and_then(|path| Some(path.parent()?.to_owned()));
        }
        let Some(folder) = self.folder.clone() else { return };
        let mut found = transcripts_in(&folder);
        match self.program {
            Program::Claude | Program::Gemini => {
                found.retain(|path| self.is_own(path, id));
                let below = if self.program == Program::Claude { "subagents" } else { "" };
                found.extend(transcripts_in(&folder.join(id).join(below)));
            }
            // A subagent's transcript is in the folder of the day on which it started.
            Program::Codex => {
                for day in self.folders(since).into_iter().filter(|day| *day > folder) {
                    found.extend(transcripts_in(&day));
                }
                found.retain(|path| {
                    !self.files.contains_key(path)
                        && (self.is_own(path, id)
                            || (has_changed(path, since) && is_in_session(path, id)))
                });
            }
        }
        for path in found {
            self.files.entry(path).or_default();
        }
    }

    /// The folders that hold transcripts, and have changed after `since`.
    fn folders(&self, since: SystemTime) -> Vec<PathBuf> {
        let mut folders = match self.program {
            Program::Claude => entries(&self.home.join("projects")),
            Program::Codex => {
                let years = entries(&self.home.join("sessions"));
                let months = years.iter().flat_map(|year| entries(year));
                months.flat_map(|month| entries(&month)).collect()
            }
            Program::Gemini => {
                let mut homes = entries(&self.temporary_folder);
                homes.retain(|path| name_of(path).starts_with("gemini-sandbox-"));
                // The second is used under the sandbox of macOS.
                homes.extend([
                    self.home.clone(),
                    self.home.with_file_name(".cache").join(".gemini"),
                ]);
                let projects = homes.iter().flat_map(|home| entries(&home.join("tmp")));
                projects.map(|project| project.join("chats")).collect()
            }
        };
        folders.retain(|folder| has_changed(folder, since));
        folders
    }

    /// Whether `path` is the transcript of the conversation itself, and not of a subagent.
    fn is_own(&self, path: &Path, id: &str) -> bool {
        let id = if self.program == Program::Gemini { id.get(..8).unwrap_or(id) } else { id };
        let start = name_of(path).strip_suffix(".jsonl").and_then(|name| name.strip_suffix(id));
        start.is_some_and(|start| start.is_empty() || start.ends_with('-'))
    }
}

/// On SIGTERM, Gemini CLI ends its transcript with a line that takes back the whole turn, although
/// the turn's edits stay. With that line a follow-up would know nothing of them, or find no
/// conversation at all.
fn restore_stopped_turn(path: &Path) -> io::Result<()> {
    let text = fs::read_optional(path, MAX_TRANSCRIPT_BYTES)?.unwrap_or_default();
    let mut length = text.len();
    for line in text.split_inclusive(|byte| *byte == b'\n').rev() {
        length -= line.len();
        if line.starts_with(br#"{"$rewindTo":"#) {
            return std::fs::File::options().write(true).open(path)?.set_len(length as u64);
        }
        if !line.starts_with(br#"{"$set":{"lastUpdated":"#) {
            break;
        }
    }
    Ok(())
}

impl Tail {
    /// Gives `visit` each call in the lines that are new, and its line.
    fn read(
        &mut self,
        path: &Path,
        program: Program,
        mut visit: impl FnMut(ModelCall, &Value),
    ) -> io::Result<()> {
        let (word, read_call): (&[u8], ReadCall) = match program {
            Program::Claude => (b"\"usage\"", hosts::claude::model_call),
            Program::Codex => (b"\"token_usage_record\"", hosts::codex::model_call),
            Program::Gemini => (b"\"tokens\"", hosts::gemini::model_call),
        };
        let RegularFile { mut file, metadata, .. } = RegularFile::open(path)?;
        if metadata.len() > MAX_TRANSCRIPT_BYTES {
            return Err(io::Error::other("it is larger than the limit of 256 MiB"));
        }
        // It was written anew. The ids keep a call from counting twice.
        if metadata.len() < self.offset {
            (self.offset, self.lines) = Default::default();
        }
        file.seek(SeekFrom::Start(self.offset))?;
        while self.offset < metadata.len() {
            let mut chunk = vec![0; CHUNK_BYTES];
            let count = file.read(&mut chunk)?;
            if count == 0 {
                break;
            }
            self.offset += count as u64;
            for line in self.lines.push(&chunk[..count]) {
                // Most lines are the results of tools, which needn't be parsed.
                if memmem::find(&line, word).is_none() {
                    continue;
                }
                let line = hosts::transcript::parse_line(&line);
                if let Some(call) = read_call(&line) {
                    visit(call, &line);
                }
            }
        }
        Ok(())
    }
}

/// Whether a transcript of Codex is that of a subagent of the conversation `id`.
fn is_in_session(path: &Path, id: &str) -> bool {
    let mut head = Vec::new();
    let read =
        RegularFile::open(path).and_then(|it| it.file.take(HEAD_BYTES).read_to_end(&mut head));
    read.is_ok() && memmem::find(&head, format!(r#""session_id":"{id}""#).as_bytes()).is_some()
}

fn is_before(line: &Value, moment: Moment) -> bool {
    let time = hosts::transcript::text(&line["timestamp"]).parse::<Timestamp>();
    time.is_ok_and(|time| time.as_millisecond() < moment.unix_ms)
}

fn has_changed(path: &Path, since: SystemTime) -> bool {
    path.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|time| time >= since)
}

fn transcripts_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths = entries(folder);
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::entries(folder).take(MAX_ENTRIES).collect()
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

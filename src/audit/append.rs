//! Adding events to the chain, under a lock that every process on the project takes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Event;
use super::chain::{self, ChainKey, Context, Head, Line};
use super::files::{self, Backward};
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::platform::fs::{self, Regular};
use crate::platform::random::Random;
use crate::platform::stamp::{self, Extent, Identity, Stamp};

const PATIENCE: Duration = Duration::from_secs(1);
/// Once the lock has timed out, each further call waits only this long until it is free again.
const SHORT_PATIENCE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub rotate_bytes: u64,
    /// How many full files to keep beside the current one; all of them if `None`.
    pub keep_files: Option<usize>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { rotate_bytes: 64 << 20, keep_files: None }
    }
}

pub struct Log {
    folder: PathBuf,
    current: PathBuf,
    session_id: String,
    transport: &'static str,
    random: Random,
    pub retention: Retention,
    patience: Duration,
    /// Since when every try has found the lock taken.
    busy_since: Option<Moment>,
    /// Opened at the first event, and again after any failure.
    chain: Option<Chain>,
    buffer: Vec<u8>,
}

/// The lock and key of one state folder, and what this process last saw of its log.
struct Chain {
    lock: File,
    lock_identity: Identity,
    key: ChainKey,
    head: Head,
    tail: Option<Tail>,
}

struct Tail {
    file: File,
    identity: Identity,
    size: u64,
    /// Lines after the last event that a crash left incomplete.
    torn_lines: usize,
    lacks_line_break: bool,
}

impl Log {
    pub const RETRY_INTERVAL: Duration = Duration::from_millis(2);

    pub fn new(folder: &Path, transport: &'static str, random: Random) -> Self {
        Self {
            folder: folder.to_owned(),
            current: folder.join(files::CURRENT),
            session_id: random(8),
            transport,
            random,
            retention: Retention::default(),
            patience: PATIENCE,
            busy_since: None,
            chain: None,
            buffer: Vec::new(),
        }
    }

    /// The session of events whose caller named none.
    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// Records `event` so that it survives the death of this process.
    pub fn record(&mut self, event: &Event, now: Moment) -> Result<(), CallError> {
        let result = self.append(event, now);
        let timed_out = result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
        self.patience = if timed_out { SHORT_PATIENCE } else { PATIENCE };
        result.map_err(|error| self.unavailable(&error))
    }

    /// As [`Self::record`], but returns false while another process holds the log's lock, so that
    /// the caller can try again after [`Self::RETRY_INTERVAL`]. It fails once that has lasted 1 s.
    pub fn try_record(&mut self, event: &Event, now: Moment) -> Result<bool, CallError> {
        let usual_patience = std::mem::replace(&mut self.patience, Self::RETRY_INTERVAL);
        let result = self.append(event, now);
        self.patience = usual_patience;
        match result {
            Ok(()) => {
                self.busy_since = None;
                Ok(true)
            }
            Err(error)
                if error.kind() == io::ErrorKind::TimedOut
                    && now.since(*self.busy_since.get_or_insert(now)) < PATIENCE =>
            {
                Ok(false)
            }
            Err(error) => Err(self.unavailable(&error)),
        }
    }

    /// Records an event of the server itself, such as its start. A failure is only logged.
    pub fn record_server_event(&mut self, action: &'static str, reason: Option<&str>, now: Moment) {
        let mut event = Event::new(action).with("server_version", crate::VERSION);
        if let Some(reason) = reason {
            event = event.with("reason", reason);
        }
        let _ = self.record(&event, now);
    }

    /// Records `event` so that it also survives a loss of power.
    pub fn record_durably(&mut self, event: &Event, now: Moment) -> Result<(), CallError> {
        self.record(event, now)?;
        let tail = self.chain.as_ref().and_then(|chain| chain.tail.as_ref());
        tail.map_or(Ok(()), |tail| tail.file.sync_data()).map_err(|error| self.unavailable(&error))
    }

    fn unavailable(&self, error: &io::Error) -> CallError {
        let cause = format!("The audit log in {} can't be written: {error}", self.folder.display());
        tracing::error!("{cause}");
        let is_busy = error.kind() == io::ErrorKind::TimedOut;
        CallError::new(
            ErrorKind::AuditUnavailable,
            format!("{cause}. No call is served unrecorded."),
        )
        .retry(if is_busy { Retry::AfterWait(None) } else { Retry::AfterChange })
    }

    fn append(&mut self, event: &Event, now: Moment) -> io::Result<()> {
        let (mut chain, on_disk) = self.lock()?;
        let result = self.append_locked(&mut chain, on_disk, event, now);
        if result.is_err() {
            chain.tail = None;
        }
        chain.lock.unlock()?;
        self.chain = Some(chain);
        result
    }

    /// Takes the lock, and returns the chain with the extent that the log has under that lock.
    fn lock(&mut self) -> io::Result<(Chain, Option<Extent>)> {
        if let Some(chain) = self.chain.take() {
            fs::lock(&chain.lock, self.patience)?;
            let on_disk = stamp::extent(&self.current);
            let identity = on_disk.map(|(identity, _)| identity);
            let is_same_file =
                chain.tail.as_ref().is_some_and(|tail| Some(tail.identity) == identity);
            // Another file may mean that the whole folder was replaced, with its lock and key.
            let is_same_folder = || {
                let lock = Stamp::of(&self.folder.join(files::LOCK));
                lock.is_some_and(|lock| lock.identity == chain.lock_identity)
                    && self.folder.join(files::KEY).exists()
            };
            if is_same_file || is_same_folder() {
                return Ok((chain, on_disk));
            }
            tracing::warn!("the audit log in {} was removed or replaced", self.folder.display());
        }
        fs::create_private_folder(&self.folder)?;
        let lock = fs::open_private(&self.folder.join(files::LOCK))?;
        fs::lock(&lock, self.patience)?;
        let lock_identity = Stamp::from(&lock.metadata()?).identity;
        let chain =
            Chain { lock, lock_identity, key: self.load_key()?, head: Head::EMPTY, tail: None };
        Ok((chain, stamp::extent(&self.current)))
    }

    fn load_key(&self) -> io::Result<ChainKey> {
        let path = self.folder.join(files::KEY);
        match ChainKey::load(&path) {
            Err(error) if fs::is_absent(&error) => {}
            loaded => {
                return loaded
                    .map_err(|error| io::Error::other(format!("{}: {error}", files::KEY)));
            }
        }
        if files::list(&self.folder)?.iter().any(|file| files::first_seq(file).is_some()) {
            let key = files::KEY;
            return Err(io::Error::other(format!(
                "{key} is missing; restore it or move the log away"
            )));
        }
        fs::replace_private(&path, (self.random)(32).as_bytes())?;
        ChainKey::load(&path)
    }

    fn append_locked(
        &mut self,
        chain: &mut Chain,
        on_disk: Option<Extent>,
        event: &Event,
        now: Moment,
    ) -> io::Result<()> {
        let mut tail = self.catch_up(chain, on_disk)?;
        if tail.size >= self.retention.rotate_bytes
            && tail.torn_lines == 0
            && !tail.lacks_line_break
        {
            let full = self.folder.join(files::rotated_name(chain.head.seq));
            std::fs::rename(&self.current, full)?;
            tail = self.catch_up(chain, None)?;
        }
        let (note, expired) = self.note(&chain.head, &tail)?;

        self.buffer.clear();
        if tail.lacks_line_break {
            self.buffer.push(b'\n');
        }
        let context = Context {
            unix_ms: now.unix_ms,
            session_id: &self.session_id,
            transport: self.transport,
        };
        let mut head = chain.head;
        for event in note.iter().chain([event]) {
            head = chain::write_line(&mut self.buffer, &chain.key, &head, event, &context)?;
        }
        if let Err(error) = tail.file.write_all(&self.buffer) {
            // Take back a partial line. If that fails too, the next writer notes it as torn.
            let _ = tail.file.set_len(tail.size);
            return Err(error);
        }
        chain.head = head;
        let size = tail.size + self.buffer.len() as u64;
        chain.tail = Some(Tail { size, torn_lines: 0, lacks_line_break: false, ..tail });
        for path in expired {
            if let Err(error) = std::fs::remove_file(&path) {
                tracing::warn!("{} can't be removed: {error}", path.display());
            }
        }
        Ok(())
    }

    /// The end of the current file, read again if anyone else has touched it.
    fn catch_up(&self, chain: &mut Chain, on_disk: Option<Extent>) -> io::Result<Tail> {
        let file = match (chain.tail.take(), on_disk) {
            (Some(tail), Some((identity, size))) if tail.identity == identity => {
                if tail.size == size {
                    return Ok(tail);
                }
                tail.file
            }
            _ => fs::open_private(&self.current)?,
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other(format!("{} is not a regular file", files::CURRENT)));
        }
        let Stamp { identity, size, .. } = Stamp::from(&metadata);
        let (head, torn_lines) = last_event(&file, size)?;
        if let Some(head) = head {
            chain.head = head;
        } else if let Some(head) =
            self.head_of_full_files()?.filter(|head| head.seq > chain.head.seq)
        {
            chain.head = head;
        }
        let mut last = [b'\n'];
        if size > 0 {
            fs::read_exact_at(&file, &mut last, size - 1)?;
        }
        Ok(Tail { file, identity, size, torn_lines, lacks_line_break: last != [b'\n'] })
    }

    fn full_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut full = files::list(&self.folder)?;
        full.pop_if(|last| *last == self.current);
        Ok(full)
    }

    fn head_of_full_files(&self) -> io::Result<Option<Head>> {
        let Some(newest) = self.full_files()?.pop() else { return Ok(None) };
        let Regular { file, metadata } = Regular::open(&newest)?;
        Ok(last_event(&file, metadata.len())?.0)
    }

    /// The event that must come first to explain the state of the file, and the files it retires.
    fn note(&self, head: &Head, tail: &Tail) -> io::Result<(Option<Event>, Vec<PathBuf>)> {
        if tail.torn_lines > 0 {
            return Ok((
                Some(Event::new("audit_log_recovered").with("torn_lines", tail.torn_lines)),
                Vec::new(),
            ));
        }
        if tail.size > 0 || head.seq == 0 {
            return Ok((None, Vec::new()));
        }
        let note = Event::new("audit_log_rotated")
            .with("previous_hmac", String::from_utf8_lossy(&head.seal));
        let Some(keep) = self.retention.keep_files else { return Ok((Some(note), Vec::new())) };
        let mut expired = self.full_files()?;
        let kept = expired.split_off(expired.len().saturating_sub(keep));
        if expired.is_empty() {
            return Ok((Some(note), expired));
        }
        let kept_from = kept.first().and_then(|oldest| files::first_seq(oldest));
        Ok((Some(note.with("kept_from", kept_from.unwrap_or(head.seq + 1))), expired))
    }
}

/// The last event in `file`, and how many other lines follow it.
fn last_event(file: &File, size: u64) -> io::Result<(Option<Head>, usize)> {
    let mut lines = Backward::new(file, size);
    let mut torn_lines = 0;
    while let Some(line) = lines.previous_line()? {
        if let Some(line) = Line::parse(&line) {
            return Ok((Some(line.head()), torn_lines));
        }
        torn_lines += 1;
    }
    Ok((None, torn_lines))
}

//! Adding events to the chain, under a lock that every process on the project takes.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::chain::{self, ChainKey, CommonFields, Head, Line};
use super::event::Event;
use super::files::{self, ReverseLines};
use crate::error::{CallError, ErrorKind, Retry};
use crate::platform::clock::Moment;
use crate::platform::fs::{self, RegularFile};
use crate::platform::path::PathExt;
use crate::platform::random::Random;
use crate::platform::stamp::{self, FileId, Stamp};

const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
/// Once the lock has timed out, each further call waits only this long until it is free again.
const SHORT_LOCK_TIMEOUT: Duration = Duration::from_millis(10);
const UNWRITABLE_ADVICE: &str =
    " Mend that folder or free space on its disk, or start the server with another --state-dir.";

/// When the log starts a new file, and how many old ones it keeps.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub rotate_bytes: u64,
    /// How many rotated files to keep beside the current one; all of them if `None`.
    pub keep_files: Option<usize>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { rotate_bytes: 64 << 20, keep_files: None }
    }
}

/// The writer of the audit log in one state folder.
pub struct Log {
    folder: PathBuf,
    /// The project's root, if the state folder is inside it.
    enclosing_project: Option<PathBuf>,
    current_path: PathBuf,
    session_id: String,
    transport: &'static str,
    random: Random,
    pub retention: Retention,
    /// How long [`Self::record`] waits for the lock.
    lock_timeout: Duration,
    /// Since when every [`Self::try_record`] has found the lock taken.
    busy_since: Option<Moment>,
    /// Whether standard error has been told of a failure since the last event was written.
    has_logged_failure: Cell<bool>,
    /// Opened at the first event.
    open: Option<OpenLog>,
    buffer: Vec<u8>,
}

/// The lock and key of one state folder, and what this process last saw of its log.
struct OpenLog {
    lock: File,
    lock_identity: FileId,
    key: ChainKey,
    head: Head,
    /// `None` until it is first read, and after a failure.
    current: Option<CurrentFile>,
}

/// The file that is being appended to, and the state of its end.
struct CurrentFile {
    file: File,
    identity: FileId,
    size: u64,
    /// Lines after the last event that a crash left incomplete.
    torn_lines: usize,
    lacks_line_break: bool,
}

/// The identity and size that the current file has on disk, if it is there.
type OnDisk = Option<(FileId, u64)>;

/// What must be done along with an event, because of a crash or a rotation before it.
#[derive(Default)]
struct Housekeeping {
    /// Written first, to explain the state of the file.
    event: Option<Event>,
    /// Deleted afterwards.
    expired_files: Vec<PathBuf>,
}

impl Log {
    /// How soon to call [`Self::try_record`] again.
    pub const RETRY_INTERVAL: Duration = Duration::from_millis(2);

    pub fn new(
        folder: &Path,
        root: Option<&Path>,
        transport: &'static str,
        random: Random,
    ) -> Self {
        Self {
            folder: folder.to_owned(),
            enclosing_project: root.filter(|root| folder.starts_with(root)).map(Path::to_owned),
            current_path: folder.join(files::CURRENT),
            session_id: random(8),
            transport,
            random,
            retention: Retention::default(),
            lock_timeout: LOCK_TIMEOUT,
            busy_since: None,
            has_logged_failure: Cell::new(false),
            open: None,
            buffer: Vec::new(),
        }
    }

    /// The session of events whose caller named none.
    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// Records `event` so that it survives the death of this process.
    pub fn record(&mut self, event: &Event, now: Moment) -> Result<(), CallError> {
        let Err(error) = self.append(event, now, self.lock_timeout) else { return Ok(()) };
        if is_lock_busy(&error) {
            self.lock_timeout = SHORT_LOCK_TIMEOUT;
        }
        Err(self.unavailable(&error))
    }

    /// As [`Self::record`], but returns false while another process holds the log's lock, so that
    /// the caller can try again after [`Self::RETRY_INTERVAL`]. It fails once that has lasted 1 s.
    pub fn try_record(&mut self, event: &Event, now: Moment) -> Result<bool, CallError> {
        let Err(error) = self.append(event, now, Self::RETRY_INTERVAL) else { return Ok(true) };
        if is_lock_busy(&error) {
            self.lock_timeout = SHORT_LOCK_TIMEOUT;
            let busy_since = *self.busy_since.get_or_insert(now);
            if now.since(busy_since) < LOCK_TIMEOUT {
                return Ok(false);
            }
        }
        Err(self.unavailable(&error))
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
        self.sync()
    }

    /// Makes the events that were recorded last survive a loss of power.
    pub fn sync(&self) -> Result<(), CallError> {
        if let Some(OpenLog { current: Some(current), .. }) = &self.open {
            current.file.sync_data().map_err(|error| self.unavailable(&error))?;
        }
        Ok(())
    }

    fn unavailable(&self, error: &io::Error) -> CallError {
        let cause = format!("The audit log in {} can't be written: {error}", self.folder.text());
        let (advice, retry) = if is_lock_busy(error) {
            ("", Retry::AfterWait(None))
        } else {
            (UNWRITABLE_ADVICE, Retry::AfterChange)
        };
        let hint = format!("{cause}. No call is served unrecorded.{advice}");
        if !self.has_logged_failure.replace(true) {
            tracing::error!("{hint}");
        }
        CallError::new(ErrorKind::AuditUnavailable, hint).retry(retry)
    }

    fn append(&mut self, event: &Event, now: Moment, lock_timeout: Duration) -> io::Result<()> {
        let (mut open, on_disk) = self.lock(lock_timeout)?;
        self.lock_timeout = LOCK_TIMEOUT;
        self.busy_since = None;
        let result = self.append_locked(&mut open, on_disk, event, now);
        if result.is_ok() {
            self.has_logged_failure.set(false);
        } else {
            open.current = None;
        }
        fs::unlock(&open.lock)?;
        self.open = Some(open);
        result
    }

    /// Takes the lock, opening the log first if need be, and looks at the current file under it.
    fn lock(&mut self, timeout: Duration) -> io::Result<(OpenLog, OnDisk)> {
        if let Some(open) = self.open.take() {
            if let Err(error) = fs::lock(&open.lock, timeout) {
                // The head must be kept, or a log that was removed meanwhile would show no gap.
                if is_lock_busy(&error) && self.is_same_folder(&open) {
                    self.open = Some(open);
                }
                return Err(error);
            }
            let on_disk = stamp::identity_and_size(&self.current_path);
            let is_same_file = match (&open.current, on_disk) {
                (Some(current), Some((identity, _))) => current.identity == identity,
                _ => false,
            };
            // Another file may mean that the whole folder was replaced, with its lock and key.
            if is_same_file || self.is_same_folder(&open) {
                return Ok((open, on_disk));
            }
            tracing::warn!("the audit log in {} was removed or replaced", self.folder.text());
        }
        // A new folder in the project's place would be in the way of moving it back.
        if self.enclosing_project.as_ref().is_some_and(|root| !root.exists()) {
            return Err(io::Error::other("the project's folder was moved or deleted"));
        }
        let lock = fs::open_private_in(&self.folder, files::LOCK)?;
        fs::lock(&lock, timeout)?;
        let lock_identity = Stamp::of_file(&lock)?.identity;
        let key = self.load_or_create_key()?;
        let open = OpenLog { lock, lock_identity, key, head: Head::EMPTY, current: None };
        Ok((open, stamp::identity_and_size(&self.current_path)))
    }

    /// Whether the state folder still has the lock file that we opened, and a key.
    fn is_same_folder(&self, open: &OpenLog) -> bool {
        let Some(lock) = Stamp::of(&self.folder.join(files::LOCK)) else { return false };
        lock.identity == open.lock_identity && self.folder.join(files::KEY).exists()
    }

    fn load_or_create_key(&self) -> io::Result<ChainKey> {
        let name = files::KEY;
        let path = self.folder.join(name);
        match ChainKey::load(&path) {
            Ok(key) => return Ok(key),
            Err(error) if fs::is_absent(&error) => {}
            Err(error) => return Err(io::Error::other(format!("{name}: {error}"))),
        }
        if files::list(&self.folder)?.iter().any(|file| files::first_seq(file).is_some()) {
            let message = format!("{name} is missing; restore it or move the log away");
            return Err(io::Error::other(message));
        }
        fs::replace_private(&path, (self.random)(32).as_bytes())?;
        ChainKey::load(&path)
    }

    fn append_locked(
        &mut self,
        open: &mut OpenLog,
        on_disk: OnDisk,
        event: &Event,
        now: Moment,
    ) -> io::Result<()> {
        let mut current = self.take_current_file(open, on_disk)?;
        let ends_cleanly = current.torn_lines == 0 && !current.lacks_line_break;
        if current.size >= self.retention.rotate_bytes && ends_cleanly {
            let rotated = self.folder.join(files::rotated_name(open.head.seq));
            match std::fs::rename(&self.current_path, rotated) {
                Ok(()) => current = self.take_current_file(open, None)?,
                // On Windows, a program that is reading the log can put its rotation off.
                Err(error) if fs::is_in_use(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let housekeeping = self.housekeeping(&open.head, &current)?;

        self.buffer.clear();
        if current.lacks_line_break {
            self.buffer.push(b'\n');
        }
        let common = CommonFields {
            unix_ms: now.unix_ms,
            session_id: &self.session_id,
            transport: self.transport,
        };
        let mut head = open.head;
        if let Some(first) = &housekeeping.event {
            head = chain::write_line(&mut self.buffer, &open.key, &head, first, &common)?;
        }
        head = chain::write_line(&mut self.buffer, &open.key, &head, event, &common)?;
        if let Err(error) = current.file.write_all(&self.buffer) {
            // Take back a partial line. If that fails too, the next writer notes it as torn.
            let _ = fs::truncate(&current.file, current.size);
            return Err(error);
        }
        open.head = head;
        let size = current.size + self.buffer.len() as u64;
        open.current =
            Some(CurrentFile { size, torn_lines: 0, lacks_line_break: false, ..current });
        for path in housekeeping.expired_files {
            if let Err(error) = std::fs::remove_file(&path) {
                tracing::warn!("{} can't be removed: {error}", path.text());
            }
        }
        Ok(())
    }

    /// The current file. If anyone else has touched it, its end and the head are read again.
    fn take_current_file(&self, open: &mut OpenLog, on_disk: OnDisk) -> io::Result<CurrentFile> {
        let file = match (open.current.take(), on_disk) {
            (Some(current), Some((identity, size))) if current.identity == identity => {
                if current.size == size {
                    return Ok(current);
                }
                current.file
            }
            _ => fs::open_private(&self.current_path)?,
        };
        if !file.metadata()?.is_file() {
            return Err(io::Error::other(format!("{} is not a regular file", files::CURRENT)));
        }
        let Stamp { identity, size, .. } = Stamp::of_file(&file)?;
        let (head, torn_lines) = last_event(&file, size)?;
        if let Some(head) = head {
            open.head = head;
        } else if let Some(head) = self.head_of_rotated_files()?
            && head.seq > open.head.seq
        {
            open.head = head;
        }
        let mut last_byte = [b'\n'];
        if size > 0 {
            fs::read_exact_at(&file, &mut last_byte, size - 1)?;
        }
        Ok(CurrentFile { file, identity, size, torn_lines, lacks_line_break: last_byte != [b'\n'] })
    }

    /// Oldest first.
    fn rotated_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = files::list(&self.folder)?;
        paths.pop_if(|last| *last == self.current_path);
        Ok(paths)
    }

    fn head_of_rotated_files(&self) -> io::Result<Option<Head>> {
        let Some(newest) = self.rotated_files()?.pop() else { return Ok(None) };
        let RegularFile { file, metadata, .. } = RegularFile::open(&newest)?;
        let (head, _) = last_event(&file, metadata.len())?;
        Ok(head)
    }

    fn housekeeping(&self, head: &Head, current: &CurrentFile) -> io::Result<Housekeeping> {
        if current.torn_lines > 0 {
            let event = Event::new("audit_log_recovered").with("torn_lines", current.torn_lines);
            return Ok(Housekeeping { event: Some(event), expired_files: Vec::new() });
        }
        if current.size > 0 || head.seq == 0 {
            return Ok(Housekeeping::default());
        }
        let mut event = Event::new("audit_log_rotated")
            .with("previous_hmac", String::from_utf8_lossy(&head.hmac));
        let mut expired_files = Vec::new();
        if let Some(keep) = self.retention.keep_files {
            expired_files = self.rotated_files()?;
            let kept = expired_files.split_off(expired_files.len().saturating_sub(keep));
            if !expired_files.is_empty() {
                let kept_from = kept.first().and_then(|oldest| files::first_seq(oldest));
                event = event.with("kept_from", kept_from.unwrap_or(head.seq + 1));
            }
        }
        Ok(Housekeeping { event: Some(event), expired_files })
    }
}

fn is_lock_busy(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::TimedOut
}

/// The last event in `file`, and how many other lines follow it.
fn last_event(file: &File, size: u64) -> io::Result<(Option<Head>, usize)> {
    let mut lines = ReverseLines::new(file, size);
    let mut torn_lines = 0;
    while let Some(line) = lines.previous_line()? {
        if let Some(line) = Line::parse(&line) {
            return Ok((Some(line.head()), torn_lines));
        }
        torn_lines += 1;
    }
    Ok((None, torn_lines))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::random;

    fn at(seconds: u64) -> Moment {
        Moment::default() + Duration::from_secs(seconds)
    }

    #[test]
    fn each_wait_for_the_lock_gets_its_full_time() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::new(folder.path(), None, "stdio", random::hex);
        let event = Event::new("mcp_server_started");
        let holder = fs::open_private(&folder.path().join(files::LOCK)).unwrap();

        holder.lock().unwrap();
        assert!(!log.try_record(&event, at(0)).unwrap());
        assert_eq!(log.try_record(&event, at(1)).unwrap_err().retry, Retry::AfterWait(None));

        holder.unlock().unwrap();
        log.record(&event, at(2)).unwrap();
        holder.lock().unwrap();
        assert!(!log.try_record(&event, at(3)).unwrap());
    }
}

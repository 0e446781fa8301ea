//! The process of a hook, an agent or Git, which is written to, read and ended without ever blocking.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::executor::until;
use crate::platform::clock::Clock;
use crate::platform::poll::{PipeReader, PipeWriter, Poller};
use crate::platform::process::{Group, Pipes};
use crate::util::{redact, text};

/// The time between telling a child's processes to terminate and killing them.
const TIME_TO_TERMINATE: Duration = Duration::from_secs(1);
/// Nothing tells us when a child's descendants have ended, so this is how often we look.
const DESCENDANTS_CHECK_INTERVAL: Duration = Duration::from_millis(5);
const KEPT_STDERR_BYTES: usize = 128 << 10;
const STDERR_TAIL_CHARS: usize = 301;
const CHUNK_BYTES: usize = 16 << 10;
/// One step reads this many chunks, so that a child that prints a lot can't hold up other calls.
const CHUNKS_PER_STEP: usize = 4;
/// This empties the largest pipe, but doesn't follow a grandchild that writes for ever.
const CHUNKS_AFTER_EXIT: usize = 64;

#[derive(Clone, Copy)]
pub struct ChildLimits {
    /// Counted from the moment that the child has started.
    pub timeout: Duration,
    /// For each of standard output and standard error.
    pub max_output_bytes: u64,
    /// How long it may go on if this process dies or drops it. That is zero, but for a child that
    /// does harm if it is interrupted.
    pub time_to_finish: Duration,
}

/// Why a child ended.
pub enum ChildEnd {
    Exited(ExitStatus),
    TimedOut,
    Cancelled,
    /// It printed more than its limit, on either stream.
    TooMuchOutput,
    OutputNotStored(io::Error),
}

enum ChildState {
    Running,
    /// It is to end for this reason, and has until the deadline to do so by itself.
    Stopping(ChildEnd),
    /// Its processes were told to terminate, and are killed at the deadline.
    Terminating(ChildEnd),
    Ended,
}

pub struct ChildProcess {
    /// `None` once all of its processes are gone.
    group: Option<Group>,
    state: ChildState,
    has_exited: bool,
    /// The monotonic time at which it leaves its state, unless it has exited by then.
    deadline: Duration,
    stdin: Option<PipeWriter>,
    unsent_input: VecDeque<u8>,
    closes_input_when_sent: bool,
    stdout: OutputPipe,
    stderr: OutputPipe,
    /// The end of what it wrote to standard error.
    kept_stderr: Vec<u8>,
    poller: Poller,
    clock: Clock,
}

struct OutputPipe {
    /// `None` once it has ended, or is no longer read.
    reader: Option<PipeReader>,
    allowed_bytes: u64,
}

impl ChildProcess {
    /// If this process dies, `locks` are held until the child has ended too.
    pub fn start(
        command: &mut Command,
        limits: ChildLimits,
        locks: &[&File],
        poller: &Poller,
        clock: Clock,
    ) -> io::Result<Self> {
        let (group, Pipes { stdin, stdout, stderr }) =
            Group::start(command, locks, limits.time_to_finish, poller)?;
        poller.wake_now();
        let allowed_bytes = limits.max_output_bytes;
        Ok(Self {
            group: Some(group),
            state: ChildState::Running,
            has_exited: false,
            deadline: (clock() + limits.timeout).monotonic,
            stdin: Some(stdin),
            unsent_input: VecDeque::new(),
            closes_input_when_sent: false,
            stdout: OutputPipe { reader: Some(stdout), allowed_bytes },
            stderr: OutputPipe { reader: Some(stderr), allowed_bytes },
            kept_stderr: Vec::new(),
            poller: poller.clone(),
            clock,
        })
    }

    /// Gives it all of its `input`, and waits for its end and its output. Once it `is_unwanted`, it
    /// has `grace` to exit by itself.
    pub async fn run_to_end(
        &mut self,
        input: Vec<u8>,
        is_unwanted: impl Fn() -> bool,
        grace: Duration,
    ) -> (ChildEnd, Vec<u8>) {
        self.send(input);
        self.close_input();
        let mut output = Vec::new();
        let end = until(|| {
            if is_unwanted() {
                self.stop(ChildEnd::Cancelled, grace);
            }
            self.advance(|chunk| output.write_all(chunk))
        });
        (end.await, output)
    }

    /// Writes `bytes` to its standard input, as fast as it reads them.
    pub fn send(&mut self, bytes: Vec<u8>) {
        if self.stdin.is_some() {
            self.unsent_input.extend(bytes);
            self.write_input();
        }
    }

    /// Closes its standard input, once all that was sent is written.
    pub fn close_input(&mut self) {
        self.closes_input_when_sent = true;
        self.write_input();
    }

    /// Moves what bytes can move, and gives those of standard output to `on_output`. Tells once
    /// why the child ended, and then none of its processes is left.
    pub fn advance(
        &mut self,
        mut on_output: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Option<ChildEnd> {
        let status = self.group.as_mut()?.status();
        let chunks = if status.is_some() { CHUNKS_AFTER_EXIT } else { CHUNKS_PER_STEP };
        // What its descendants print as they end is no part of its output.
        let is_late = std::mem::replace(&mut self.has_exited, status.is_some());
        self.write_input();
        self.read_stderr(chunks, is_late);
        let read =
            self.stdout.read(chunks, |chunk| if is_late { Ok(()) } else { on_output(chunk) });
        if let Err(reason) = read {
            self.stop(reason, Duration::ZERO);
        }

        let is_due = self.is_due();
        let is_gone = self.has_exited && self.group.as_mut()?.terminate_rest();
        let state = std::mem::replace(&mut self.state, ChildState::Ended);
        let state = match (state, status) {
            (ChildState::Terminating(reason), _) if is_due => return Some(self.end(reason)),
            (ChildState::Running, Some(status)) => self.terminate(ChildEnd::Exited(status)),
            (ChildState::Running, None) if is_due => self.terminate(ChildEnd::TimedOut),
            (ChildState::Stopping(reason), _) if is_due || self.has_exited => {
                self.terminate(reason)
            }
            (state, _) => state,
        };
        match state {
            ChildState::Terminating(reason) if is_gone => return Some(self.end(reason)),
            state => self.state = state,
        }
        if self.has_exited {
            self.poller.wake_at((self.clock)().monotonic + DESCENDANTS_CHECK_INTERVAL);
        }
        self.poller.wake_at(self.deadline);
        None
    }

    /// Whether nothing has begun to end it, and its end hasn't been told.
    pub fn is_unstopped(&self) -> bool {
        matches!(self.state, ChildState::Running)
    }

    /// Whether it still runs, and nothing has begun to end it.
    pub fn is_running(&mut self) -> bool {
        self.is_unstopped() && self.group.as_mut().is_some_and(|group| group.status().is_none())
    }

    /// Whether its timeout has passed, or else the time that it was given to end.
    pub fn is_due(&self) -> bool {
        (self.clock)().monotonic >= self.deadline
    }

    /// Ends it, unless it exits by itself within `delay`. The first reason given is the one told.
    pub fn stop(&mut self, reason: ChildEnd, delay: Duration) {
        if matches!(self.state, ChildState::Running) {
            self.state = ChildState::Stopping(reason);
            self.deadline = (self.clock)().monotonic + delay;
            self.poller.wake_at(self.deadline);
        }
    }

    /// Its standard error, or the last 128 KiB of it.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.kept_stderr).into_owned()
    }

    /// Whether `words` are in what is kept of its standard error.
    pub fn has_said(&self, words: &str) -> bool {
        memchr::memmem::find(&self.kept_stderr, words.as_bytes()).is_some()
    }

    /// The very end of its standard error, on one line and without secrets.
    pub fn stderr_tail(&self) -> Option<String> {
        let line = text::collapse_white_space(&redact::text(&self.stderr()));
        let (start, _) = line.char_indices().rev().take(STDERR_TAIL_CHARS).last()?;
        Some(line[start..].to_owned())
    }

    fn terminate(&mut self, reason: ChildEnd) -> ChildState {
        if let Some(group) = &mut self.group {
            group.terminate();
        }
        self.deadline = (self.clock)().monotonic + TIME_TO_TERMINATE;
        ChildState::Terminating(reason)
    }

    /// Kills whatever is left of its processes.
    fn end(&mut self, reason: ChildEnd) -> ChildEnd {
        if let Some(group) = self.group.take() {
            group.kill();
        }
        self.stdin = None;
        self.stdout.reader = None;
        self.stderr.reader = None;
        reason
    }

    fn write_input(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        let mut is_broken = false;
        if !self.unsent_input.is_empty() {
            match stdin.write(self.unsent_input.make_contiguous()) {
                Ok(count) => drop(self.unsent_input.drain(..count)),
                Err(error) => is_broken = !is_temporary(&error),
            }
        }
        if is_broken || (self.closes_input_when_sent && self.unsent_input.is_empty()) {
            self.stdin = None;
            self.unsent_input = VecDeque::new();
        }
    }

    fn read_stderr(&mut self, chunks: usize, is_discarded: bool) {
        let kept = &mut self.kept_stderr;
        let result = self.stderr.read(chunks, |chunk| {
            if !is_discarded {
                kept.extend_from_slice(chunk);
                kept.drain(..kept.len().saturating_sub(KEPT_STDERR_BYTES));
            }
            Ok(())
        });
        if let Err(reason) = result {
            self.stop(reason, Duration::ZERO);
        }
    }
}

impl OutputPipe {
    /// Passes on what has arrived, up to `chunks` of it. An error is a reason to end the child.
    fn read(
        &mut self,
        chunks: usize,
        mut on_chunk: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<(), ChildEnd> {
        // The reader is put back only if there may be more to read.
        let Some(mut reader) = self.reader.take() else { return Ok(()) };
        let mut buffer = [0; CHUNK_BYTES];
        for _ in 0..chunks {
            let chunk = match reader.read(&mut buffer) {
                Err(error) if is_temporary(&error) => break,
                Ok(0) | Err(_) => return Ok(()),
                Ok(count) => &buffer[..count],
            };
            let left = self.allowed_bytes.checked_sub(chunk.len() as u64);
            self.allowed_bytes = left.ok_or(ChildEnd::TooMuchOutput)?;
            on_chunk(chunk).map_err(ChildEnd::OutputNotStored)?;
        }
        self.reader = Some(reader);
        Ok(())
    }
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

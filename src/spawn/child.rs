//! A hook or a runner while it runs: fed, read and ended without ever waiting for it.

use std::io::{self, Read, Write};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use crate::platform::clock::Moment;
use crate::platform::poll::{PipeReader, PipeWriter, Poller};
use crate::platform::process::{Group, Pipes};
use crate::util::redact;
use crate::util::text;

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
const MAX_ERROR_BYTES: usize = 128 << 10;
const CHUNK_BYTES: usize = 16 << 10;
/// One turn reads this many chunks, so that a chatty child can't hold up other calls.
const CHUNKS_PER_TURN: usize = 4;
/// After the exit, this covers the largest pipe, and not a grandchild that writes for ever.
const LAST_CHUNKS: usize = 64;

pub enum End {
    Exited(ExitStatus),
    TimedOut,
    Cancelled,
    /// It printed more than its limit, on either stream.
    Flooded,
    /// What it printed couldn't be stored.
    Unkept(io::Error),
}

pub struct Child<Output> {
    /// `None` once every process of it is gone.
    group: Option<Group>,
    /// The pipe, and what it has yet to take.
    stdin: Option<(PipeWriter, io::Cursor<Vec<u8>>)>,
    stdout: Option<PipeReader>,
    stderr: Option<PipeReader>,
    output: Output,
    printed_bytes: u64,
    max_bytes: u64,
    /// The end of what it wrote to standard error.
    errors: Vec<u8>,
    error_bytes: u64,
    deadline: Duration,
    /// Why it was told to end.
    stopped: Option<End>,
}

impl<Output: Write> Child<Output> {
    pub fn start(
        command: &mut Command,
        input: Vec<u8>,
        (output, max_bytes): (Output, u64),
        deadline: Moment,
        poller: &Poller,
    ) -> io::Result<Self> {
        let (group, Pipes { stdin, stdout, stderr }) = Group::start(command, poller)?;
        poller.wake_now();
        Ok(Self {
            group: Some(group),
            stdin: Some((stdin, io::Cursor::new(input))),
            stdout: Some(stdout),
            stderr: Some(stderr),
            output,
            printed_bytes: 0,
            max_bytes,
            errors: Vec::new(),
            error_bytes: 0,
            deadline: deadline.monotonic,
            stopped: None,
        })
    }

    /// Moves what bytes can move, and tells once how it ended. Then no process of it is left.
    pub fn advance(&mut self, now: Moment) -> Option<End> {
        let status = self.group.as_mut()?.status();
        self.feed();
        self.read(if status.is_some() { LAST_CHUNKS } else { CHUNKS_PER_TURN }, now);
        let is_overdue = now.monotonic >= self.deadline;
        if status.is_none() && !(is_overdue && self.stopped.is_some()) {
            if is_overdue {
                self.stop(End::TimedOut, now);
            }
            return None;
        }
        (self.group, self.stdin, self.stdout, self.stderr) = (None, None, None, None);
        self.stopped.take().or(status.map(End::Exited))
    }

    /// Asks it to end. It is killed if it hasn't soon after.
    pub fn stop(&mut self, reason: End, now: Moment) {
        if let (Some(group), None) = (&self.group, &self.stopped) {
            group.terminate();
            self.stopped = Some(reason);
            self.deadline = now.monotonic + GRACE;
        }
    }

    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    pub fn output(&mut self) -> &mut Output {
        &mut self.output
    }

    pub fn printed_bytes(&self) -> u64 {
        self.printed_bytes
    }

    pub fn errors(&self) -> String {
        String::from_utf8_lossy(&self.errors).into_owned()
    }

    /// The end of its standard error, fit for a message.
    pub fn last_words(&self) -> Option<String> {
        let errors = text::collapse_white_space(&redact::text(&self.errors()));
        let start = errors.char_indices().rev().nth(300).map_or(0, |(start, _)| start);
        Some(errors[start..].to_owned()).filter(|words| !words.is_empty())
    }

    fn feed(&mut self) {
        use io::BufRead;
        let Some((pipe, input)) = &mut self.stdin else { return };
        let is_done = match input.fill_buf().and_then(|rest| Ok((pipe.write(rest)?, rest.len()))) {
            Ok((written, wanted)) => {
                input.consume(written);
                written == wanted
            }
            Err(error) => !is_temporary(&error),
        };
        if is_done {
            self.stdin = None;
        }
    }

    fn read(&mut self, chunks: usize, now: Moment) {
        let mut buffer = [0; CHUNK_BYTES];
        for _ in 0..chunks {
            let Some(chunk) = read_chunk(&mut self.stderr, &mut buffer) else { break };
            self.errors.extend_from_slice(chunk);
            self.errors.drain(..self.errors.len().saturating_sub(MAX_ERROR_BYTES));
            self.error_bytes += chunk.len() as u64;
            if self.error_bytes > self.max_bytes {
                self.stderr = None;
                self.stop(End::Flooded, now);
            }
        }
        for _ in 0..chunks {
            let Some(chunk) = read_chunk(&mut self.stdout, &mut buffer) else { break };
            self.printed_bytes += chunk.len() as u64;
            let kept = if self.printed_bytes > self.max_bytes {
                Err(End::Flooded)
            } else {
                self.output.write_all(chunk).map_err(End::Unkept)
            };
            if let Err(end) = kept {
                self.stdout = None;
                self.stop(end, now);
            }
        }
    }
}

/// What `pipe` has now, if anything. A pipe that has ended is closed.
fn read_chunk<'a>(pipe: &mut Option<PipeReader>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    match pipe.as_mut()?.read(buffer) {
        Ok(count @ 1..) => return Some(&buffer[..count]),
        Err(error) if is_temporary(&error) => {}
        Ok(0) | Err(_) => *pipe = None,
    }
    None
}

fn is_temporary(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

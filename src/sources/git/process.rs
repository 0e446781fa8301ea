//! Starting `git`, and collecting what it says.

use std::io::{self, Read};
use std::process::{Child, ChildStdout, Command};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::util::text;

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// How long a program that Git has left behind may still add to its messages.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A child that is ended when it is dropped. It stays in our process group, so that it can ask for
/// a password at the terminal.
pub struct Running(pub Child);

impl Running {
    pub fn start(git: &mut Command) -> io::Result<Self> {
        git.spawn().map(Self).map_err(|error| not_started(&error))
    }

    pub fn output(&mut self) -> io::Result<ChildStdout> {
        self.0.stdout.take().ok_or_else(|| io::Error::other("Git's output is not piped"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs a command that uses no network, and returns its output.
pub fn run(git: &mut Command) -> io::Result<String> {
    let output = git.output().map_err(|error| not_started(&error))?;
    if !output.status.success() {
        return Err(failure(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn not_started(error: &io::Error) -> io::Error {
    io::Error::other(format!("`git` can't be started: {error}"))
}

/// An error with the last lines that Git wrote, other than those of progress.
pub fn failure(messages: &str) -> io::Error {
    let lines = messages.lines().filter(|line| !line.is_empty() && !line.contains('\r'));
    let mut last: Vec<_> = lines.rev().take(12).map(|line| text::clip(line, 400)).collect();
    if last.is_empty() {
        return io::Error::other("Git failed, and gave no reason");
    }
    last.reverse();
    io::Error::other(format!("Git failed:\n  {}", last.join("\n  ")))
}

/// The standard error of a running Git. It is kept in memory, since a full disk is among the
/// things that Git must be able to report.
pub struct Messages {
    chunks: Receiver<Vec<u8>>,
    bytes: Vec<u8>,
}

impl Messages {
    pub fn of(child: &mut Running) -> io::Result<Self> {
        let mut pipe = child.0.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (sender, chunks) = mpsc::sync_channel(256);
        // Nothing waits for the thread: an SSH connection that outlives Git holds the pipe open.
        std::thread::Builder::new().spawn(move || {
            let mut buffer = [0; 8_192];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        })?;
        Ok(Self { chunks, bytes: Vec::new() })
    }

    /// Collects for `time`, or until the pipe is closed.
    pub fn collect(&mut self, time: Duration) {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now())
            && let Ok(chunk) = self.chunks.recv_timeout(left)
        {
            self.bytes.extend(chunk);
            if self.bytes.len() > MAX_MESSAGE_BYTES {
                let cut = end_of_last_line(&self.bytes[..MAX_MESSAGE_BYTES / 2]);
                self.bytes.drain(..if cut == 0 { MAX_MESSAGE_BYTES / 2 } else { cut });
            }
        }
    }

    /// What has come so far, up to the last line break. Half a line could hold half a password.
    pub fn lines(&self) -> String {
        String::from_utf8_lossy(&self.bytes[..end_of_last_line(&self.bytes)]).into_owned()
    }

    /// All that a Git which has ended had to say.
    pub fn finish(mut self) -> String {
        self.collect(LAST_WORDS);
        self.lines()
    }
}

fn end_of_last_line(bytes: &[u8]) -> usize {
    memchr::memrchr2(b'\r', b'\n', bytes).map_or(0, |index| index + 1)
}

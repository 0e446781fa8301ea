//! A client for timing calls to a running server. It expects no notifications. Every server is
//! timed by this same code.

use std::io::Write;
use std::ops::Range;
use std::process::{ChildStdin, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::launcher::{Identity, Launcher};
use crate::line_reader::LineReader;
use crate::process::Process;
use crate::reply;
use crate::request::{self, Request};

pub struct Server {
    /// From before the process was spawned until its handshake reply had arrived.
    pub start_time: Duration,
    identity: Identity,
    last_id: u64,
    // Dropped in this order: closing the pipes is what ends the process.
    input: ChildStdin,
    output: LineReader,
    process: Process,
}

impl Server {
    pub fn start(launcher: &Launcher) -> Result<Self> {
        let Launcher { name, identity, .. } = *launcher;
        let stderr = NamedTempFile::new()?;
        let mut command = launcher.command();
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let (initialize, buffer) = (Request::initialize(0), LineReader::buffer());

        let clock = Instant::now();
        let mut process = Process::spawn(name, &mut command, stderr)?;
        let input = process.child.stdin.take().expect("stdin is piped");
        let output = LineReader::new(process.child.stdout.take().expect("stdout is piped"), buffer);
        let mut server =
            Self { start_time: Duration::ZERO, identity, last_id: 0, input, output, process };
        let range = server.exchange(&initialize)?;
        server.start_time = clock.elapsed();

        let result = reply::result(&initialize, server.output.get(range)).context(name)?;
        ensure!(result["protocolVersion"].is_string(), "{name} gave no protocol version: {result}");
        server.input.write_all(request::INITIALIZED)?;
        Ok(server)
    }

    /// Builds and signs `count` calls, so that this work isn't timed.
    pub fn prepare(&mut self, tool: &str, arguments: &Value, count: usize) -> Vec<Request> {
        (0..count).map(|_| self.tool_call(tool, arguments)).collect()
    }

    /// One call: its time and its result.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Result<(Duration, Value)> {
        let request = self.tool_call(tool, arguments);
        let (time, line) = self.round_trip(&request)?;
        Ok((time, reply::result(&request, &line).context(self.process.name)?))
    }

    /// One request at a time: each one's time, and the results.
    ///
    /// Replies are parsed at the end. A pause between calls would hide what a server does after it replies.
    pub fn round_trips(&mut self, requests: &[Request]) -> Result<(Vec<Duration>, Vec<Value>)> {
        let (times, lines): (_, Vec<_>) =
            requests.iter().map(|request| self.round_trip(request)).collect::<Result<_>>()?;
        Ok((
            times,
            reply::results(requests, lines.iter().map(Vec::as_slice)).context(self.process.name)?,
        ))
    }

    /// All requests at once: the time until the last reply, and the results.
    pub fn pipeline(&mut self, requests: &[Request]) -> Result<(Duration, Vec<Value>)> {
        let bytes: Vec<u8> = requests.iter().flat_map(|request| &request.line).copied().collect();
        let clock = Instant::now();
        let (time, ranges) = self.stream(&bytes, |output| {
            let ranges = requests.iter().map(|_| output.read()).collect::<Result<Vec<_>>>()?;
            Ok((clock.elapsed(), ranges))
        })?;
        let lines = ranges.into_iter().map(|range| self.output.get(range));
        Ok((time, reply::results(requests, lines).context(self.process.name)?))
    }

    /// Writes `bytes` from another thread while `read` takes the replies.
    pub fn stream<T>(
        &mut self,
        bytes: &[u8],
        read: impl FnOnce(&mut LineReader) -> Result<T>,
    ) -> Result<T> {
        let Self { input, output, process, .. } = self;
        output.discard();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| input.write_all(bytes));
            // Once nobody reads, the writer stays blocked until the server is killed.
            let replies = read(output).map_err(|error| process.abort(error))?;
            writer.join().expect("writing doesn't panic")?;
            Ok(replies)
        })
    }

    pub fn process_id(&self) -> u32 {
        self.process.child.id()
    }

    fn tool_call(&mut self, tool: &str, arguments: &Value) -> Request {
        self.last_id += 1;
        Request::tool_call(self.last_id, tool, arguments, self.identity)
    }

    fn round_trip(&mut self, request: &Request) -> Result<(Duration, Vec<u8>)> {
        self.output.discard();
        let clock = Instant::now();
        let range = self.exchange(request)?;
        Ok((clock.elapsed(), self.output.get(range).to_vec()))
    }

    fn exchange(&mut self, request: &Request) -> Result<Range<usize>> {
        let written = self.input.write_all(&request.line).map_err(anyhow::Error::from);
        written.and_then(|()| self.output.read()).map_err(|error| self.process.abort(error))
    }
}

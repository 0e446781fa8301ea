//! A client that can have several requests in flight and receives notifications. A thread reads
//! the server's output and records when each line arrived.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::process::Process;
use crate::request::{self, Request};
use crate::{reply, watchdog};

const MESSAGE_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Session {
    last_id: u64,
    /// Replies that have arrived and haven't been asked for, by request id.
    replies: HashMap<u64, Reply>,
    /// The method of each notification since `forget_notifications`.
    notifications: Vec<String>,
    // Dropped in this order: closing the input is what ends the process.
    input: ChildStdin,
    output: Receiver<(Instant, String)>,
    process: Process,
}

#[derive(Clone, Copy)]
pub struct SentRequest {
    id: u64,
    pub sent_at: Instant,
}

pub struct Reply {
    pub arrived_at: Instant,
    pub message: Value,
}

impl Session {
    /// Starts a server, and sends it nothing.
    pub fn start(mut command: Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn("skillgate", &mut command, NamedTempFile::new()?)?;
        let input = process.child.stdin.take().expect("stdin is piped");
        let stdout = process.child.stdout.take().expect("stdout is piped");
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                watchdog::record_reply();
                if sender.send((Instant::now(), line)).is_err() {
                    return;
                }
            }
        });
        let (replies, notifications) = (HashMap::new(), Vec::new());
        Ok(Self { last_id: 0, replies, notifications, input, output, process })
    }

    /// Starts a server and makes the handshake, after which the server watches for changes.
    pub fn with_handshake(command: Command) -> Result<Self> {
        let mut session = Self::start(command)?;
        let initialize = session.send_request(&Request::initialize(0))?;
        session.reply(initialize)?.into_result()?;
        session.input.write_all(request::INITIALIZED)?;
        Ok(session)
    }

    pub fn send(&mut self, method: &str, params: &Value) -> Result<SentRequest> {
        self.last_id += 1;
        self.send_request(&Request::new(self.last_id, method, params))
    }

    pub fn send_tool_call(&mut self, tool: &str, arguments: &Value) -> Result<SentRequest> {
        self.send("tools/call", &json!({"name": tool, "arguments": arguments}))
    }

    /// A request that must succeed: its time and its result.
    pub fn call(&mut self, method: &str, params: &Value) -> Result<(Duration, Value)> {
        let request = self.send(method, params)?;
        let reply = self.reply(request)?;
        Ok((reply.arrived_at - request.sent_at, reply.into_result()?))
    }

    /// A tool call that must succeed: its time and its structured content.
    pub fn call_tool(&mut self, tool: &str, arguments: &Value) -> Result<(Duration, Value)> {
        let (time, mut result) =
            self.call("tools/call", &json!({"name": tool, "arguments": arguments}))?;
        Ok((time, result["structuredContent"].take()))
    }

    /// Waits for the reply to `request`.
    pub fn reply(&mut self, request: SentRequest) -> Result<Reply> {
        loop {
            if let Some(reply) = self.replies.remove(&request.id) {
                return Ok(reply);
            }
            self.wait_for_message()?;
        }
    }

    /// Whether the reply to `request` has arrived. This doesn't wait.
    pub fn has_reply(&mut self, request: SentRequest) -> Result<bool> {
        self.store_arrived_messages()?;
        Ok(self.replies.contains_key(&request.id))
    }

    pub fn forget_notifications(&mut self) -> Result<()> {
        self.store_arrived_messages()?;
        self.notifications.clear();
        Ok(())
    }

    pub fn wait_for_notification(&mut self, method: &str) -> Result<()> {
        while !self.notifications.iter().any(|received| received == method) {
            self.wait_for_message().with_context(|| format!("no {method} arrived"))?;
        }
        Ok(())
    }

    /// Sends SIGTERM, and waits for the server to exit. Its input stays open.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.process.terminate()?;
        Ok(self.process.child.wait()?)
    }

    pub fn process_id(&self) -> u32 {
        self.process.child.id()
    }

    fn send_request(&mut self, request: &Request) -> Result<SentRequest> {
        let sent_at = Instant::now();
        self.input.write_all(&request.line).map_err(|error| self.process.abort(error.into()))?;
        Ok(SentRequest { id: request.id, sent_at })
    }

    fn wait_for_message(&mut self) -> Result<()> {
        match self.output.recv_timeout(MESSAGE_TIMEOUT) {
            Ok((arrived_at, line)) => self.store(arrived_at, &line),
            Err(error) => Err(self.process.abort(error.into())),
        }
    }

    fn store_arrived_messages(&mut self) -> Result<()> {
        while let Ok((arrived_at, line)) = self.output.try_recv() {
            self.store(arrived_at, &line)?;
        }
        Ok(())
    }

    fn store(&mut self, arrived_at: Instant, line: &str) -> Result<()> {
        let excerpt = || reply::excerpt(line.as_bytes());
        let message: Value =
            serde_json::from_str(line).with_context(|| format!("not JSON: {}", excerpt()))?;
        if let Some(method) = message["method"].as_str() {
            self.notifications.push(method.to_owned());
            return Ok(());
        }
        let id = message["id"].as_u64().with_context(|| format!("no id: {}", excerpt()))?;
        let earlier = self.replies.insert(id, Reply { arrived_at, message });
        ensure!(earlier.is_none(), "a second reply to one request: {}", excerpt());
        Ok(())
    }
}

impl Reply {
    /// The result, which must be a success.
    pub fn into_result(self) -> Result<Value> {
        reply::successful_result(self.message)
    }
}

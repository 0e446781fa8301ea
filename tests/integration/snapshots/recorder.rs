//! Records a conversation with the server, and the audit events that it causes.

use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::format::{self, assert_snapshot};
use super::project::{example_project, isolated_command};
use crate::support::{Sandbox, Server, stateless};

/// The revisions with a handshake, newest first.
const HANDSHAKE_REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// Members that every audit event has. The snapshot of `audit tail --json` shows them.
const COMMON_EVENT_MEMBERS: [&str; 4] = ["v", "seq", "ts", "hmac"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Handlers are called by name, and there is no handshake.
    Direct,
    Handshake(&'static str),
    Stateless,
}

pub struct Recorder {
    pub server: Server,
    pub sandbox: Sandbox,
    pub dialect: Dialect,
    /// The text of each request, with all that followed it.
    exchanges: Vec<String>,
    heading: String,
    recorded_events: usize,
}

impl Recorder {
    /// Starts a server for the client `tester` in the example project.
    pub fn start(dialect: Dialect) -> Self {
        let sandbox = example_project();
        let server = Server::start(&mut isolated_command(&sandbox, &["--client", "tester"]));
        let (exchanges, heading) = (Vec::new(), String::new());
        let mut recorder =
            Self { server, sandbox, dialect, exchanges, heading, recorded_events: 0 };
        recorder.connect();
        recorder
    }

    /// Replaces the server by one with these arguments and environment variables.
    pub fn restart(&mut self, arguments: &[&str], variables: &[(&str, &str)]) {
        let mut command = isolated_command(&self.sandbox, arguments);
        self.server = Server::start(command.envs(variables.iter().copied()));
        self.connect();
    }

    fn connect(&mut self) {
        match self.dialect {
            Dialect::Handshake(revision) => self.server.initialize(revision),
            Dialect::Direct => self.server.result("ping", &json!({})),
            Dialect::Stateless => self.server.result("ping", &stateless(json!({}))),
        };
        self.recorded_events = self.sandbox.events().len();
    }

    /// Puts a heading above the next request.
    pub fn heading(&mut self, text: &str) {
        self.heading = format!("# {text}\n");
    }

    /// Records a call of a handler, directly or as a tool, and returns the handler's result.
    pub fn handler(&mut self, name: &str, arguments: Value) -> Value {
        self.handler_with_meta(name, arguments, json!({}))
    }

    pub fn handler_with_meta(&mut self, name: &str, arguments: Value, meta: Value) -> Value {
        self.send_to_handler(name, arguments, meta);
        let mut result = self.reply()["result"].take();
        match result.get_mut("structuredContent") {
            Some(structured) => structured.take(),
            None => result,
        }
    }

    pub fn send_to_handler(&mut self, name: &str, arguments: Value, meta: Value) -> u64 {
        let (method, mut params) = match self.dialect {
            Dialect::Direct => (name, arguments),
            _ => ("tools/call", json!({"name": name.replace('.', "_"), "arguments": arguments})),
        };
        if meta != json!({}) {
            params["_meta"] = meta;
        }
        self.send(method, params)
    }

    /// Records a request and its reply.
    pub fn method(&mut self, method: &str, params: Value) {
        self.send(method, params);
        self.reply();
    }

    /// Records a request without waiting. The `_meta` of every stateless request isn't shown.
    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.begin_exchange(&format!("{method} {}", format::json(&self.sandbox, &params)));
        if self.dialect == Dialect::Stateless {
            params = stateless(params);
            params["_meta"]["io.modelcontextprotocol/clientInfo"] =
                json!({"name": "test", "version": "0"});
        }
        self.server.send(method, &params)
    }

    /// Records a line that is sent as it is, and its reply.
    pub fn raw_line(&mut self, line: &str) {
        self.begin_exchange(&format!("{line:.200}"));
        self.server.write(format!("{line}\n"));
        let reply = self.server.reply();
        self.append("<--", &reply);
        self.audit_events();
    }

    /// Records the next reply and the new audit events. Notifications before it are left out.
    pub fn reply(&mut self) -> Value {
        let mut reply = self.server.reply();
        if self.dialect == Dialect::Stateless
            && let Some(result) = reply.get_mut("result")
        {
            remove_stateless_members(result);
        }
        self.append("<--", &reply);
        self.audit_events();
        reply
    }

    /// Records the next `count` messages, which may be notifications.
    pub fn messages(&mut self, count: usize) {
        for _ in 0..count {
            let message = self.server.read();
            self.append("<--", &message);
        }
    }

    /// Records the next message that has `text`, and leaves out those before it.
    pub fn message_with(&mut self, text: &str) {
        let mut messages = std::iter::repeat_with(|| self.server.read());
        let message = messages.find(|message| message.to_string().contains(text)).unwrap();
        self.append("<--", &message);
    }

    /// Records notifications by method. Each is sent once its part of the catalog has been read,
    /// so they can come in any order.
    pub fn notifications(&mut self, count: usize) {
        let mut messages: Vec<Value> = (0..count).map(|_| self.server.read()).collect();
        messages.sort_by_key(|message| message["method"].to_string());
        for message in messages {
            self.append("<--", &message);
        }
    }

    /// Records something that the test did, other than a request.
    pub fn note(&mut self, text: &str) {
        writeln!(self.exchanges.last_mut().unwrap(), "({text})").unwrap();
    }

    pub fn audit_events(&mut self) {
        for mut event in self.sandbox.events().into_iter().skip(self.recorded_events) {
            let members = event.as_object_mut().unwrap();
            members.retain(|key, _| !COMMON_EVENT_MEMBERS.contains(&key.as_str()));
            let text = format::with_placeholders(&self.sandbox, &event.to_string());
            writeln!(self.exchanges.last_mut().unwrap(), "audit {text}").unwrap();
            self.recorded_events += 1;
        }
    }

    fn begin_exchange(&mut self, request: &str) {
        self.exchanges.push(format!("{}--> {request}\n", std::mem::take(&mut self.heading)));
    }

    fn append(&mut self, arrow: &str, message: &Value) {
        let text = format::json(&self.sandbox, message);
        writeln!(self.exchanges.last_mut().unwrap(), "{arrow} {text}").unwrap();
    }
}

/// Checks the two members that every stateless result has, and takes them out.
fn remove_stateless_members(result: &mut Value) {
    let members = result.as_object_mut().unwrap();
    assert_eq!(members.shift_remove("resultType"), Some(json!("complete")));
    let meta = members["_meta"].as_object_mut().unwrap();
    let server = json!({"name": "skillgate", "version": env!("CARGO_PKG_VERSION")});
    assert_eq!(meta.shift_remove("io.modelcontextprotocol/serverInfo"), Some(server));
    if meta.is_empty() {
        members.shift_remove("_meta");
    }
}

fn record(dialect: Dialect, script: fn(&mut Recorder)) -> Vec<String> {
    let mut recorder = Recorder::start(dialect);
    script(&mut recorder);
    recorder.exchanges
}

/// Takes a snapshot of `script` in one dialect.
pub fn snapshot(name: &str, dialect: Dialect, script: fn(&mut Recorder)) {
    assert_snapshot(name, &record(dialect, script).join("\n"));
}

/// Takes snapshots of `script` in the direct dialect and in every revision of MCP.
pub fn snapshot_each_dialect(name: &str, script: fn(&mut Recorder)) {
    snapshot(&format!("{name}.direct"), Dialect::Direct, script);
    snapshot_each_revision(name, script);
}

/// Takes snapshots of `script` in every revision of MCP. Only the newest with a handshake is shown
/// whole. An older one shows what differs from the one after it, and the stateless one what differs
/// from the newest.
pub fn snapshot_each_revision(name: &str, script: fn(&mut Recorder)) {
    let recorded = HANDSHAKE_REVISIONS.map(|revision| record(Dialect::Handshake(revision), script));
    let mut text = String::new();
    let mut newer: &[String] = &[];
    for (revision, exchanges) in HANDSHAKE_REVISIONS.iter().zip(&recorded) {
        let scope = if newer.is_empty() { "" } else { ", where it differs from the above" };
        write!(text, "======== {revision}{scope}\n\n{}", differences(exchanges, newer)).unwrap();
        newer = exchanges;
    }
    assert_snapshot(&format!("{name}.handshake"), &text);

    let stateless = differences(&record(Dialect::Stateless, script), &recorded[0]);
    let file = format!("tests/integration/snapshots/expected/{name}.stateless.snap");
    if !stateless.is_empty() || Path::new(&file).exists() {
        assert_snapshot(&format!("{name}.stateless"), &stateless);
    }
}

/// Those of `exchanges` that aren't the same in `others`.
fn differences(exchanges: &[String], others: &[String]) -> String {
    let differing =
        exchanges.iter().enumerate().filter(|(index, it)| others.get(*index) != Some(it));
    differing.flat_map(|(_, exchange)| [exchange, "\n"]).collect()
}

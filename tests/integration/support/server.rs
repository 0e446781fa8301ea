//! A running server, and a client that exchanges lines with it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use hmac::{Hmac, KeyInit, Mac};
use jsonschema::Validator;
use serde_json::{Value, json};
use sha2::Sha256;

use super::{CLIENT_ID, KEY, Sandbox, ask_to_stop, stoppable};

/// Only a hang takes this long. No test measures speed.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Server {
    pub child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    last_id: u64,
    /// The notifications that [`Self::reply`] has skipped.
    pub notifications: Vec<Value>,
}

impl Sandbox {
    /// A server started with `--client tester`.
    pub fn serve(&self) -> Server {
        Server::start(&mut self.command(&["--client", "tester"]))
    }

    /// As [`Self::serve`], for a test that calls [`Server::ask_to_stop`].
    pub fn serve_stoppably(&self) -> Server {
        Server::start(stoppable(&mut self.command(&["--client", "tester"])))
    }

    /// A server started without `--client`.
    pub fn serve_anonymously(&self) -> Server {
        Server::start(&mut self.command(&[]))
    }

    pub fn last_event(&self) -> Value {
        self.events().pop().unwrap()
    }

    pub fn events_of(&self, action: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["action"] == action).collect()
    }
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let (sender, lines) = channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { stdin: child.stdin.take(), child, lines, last_id: 0, notifications: Vec::new() }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn read_line(&mut self) -> String {
        self.lines.recv_timeout(TIMEOUT).expect("the server sends a line")
    }

    pub fn read(&mut self) -> Value {
        serde_json::from_str(&self.read_line()).unwrap()
    }

    /// Sends a request without waiting, and returns its id.
    pub fn send(&mut self, method: &str, params: &Value) -> u64 {
        self.last_id += 1;
        self.write(request(self.last_id, method, params));
        self.last_id
    }

    pub fn notify(&mut self, method: &str, params: &Value) {
        self.write(format!("{}\n", json!({"jsonrpc": "2.0", "method": method, "params": params})));
    }

    /// The next message that is not a notification.
    pub fn reply(&mut self) -> Value {
        loop {
            match self.read() {
                message if message.get("method").is_some() => self.notifications.push(message),
                reply => return reply,
            }
        }
    }

    /// Sends a request, and returns the whole JSON-RPC reply.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: &Value) -> Value {
        let id = self.send(method, params);
        let reply = self.reply();
        assert_eq!(reply["id"], id, "{reply}");
        reply
    }

    /// The result of a call that must succeed. A handler's is checked against its output schema.
    #[track_caller]
    pub fn result(&mut self, method: &str, params: &Value) -> Value {
        let mut reply = self.call(method, params);
        assert!(reply.get("result").is_some(), "{method}: {reply}");
        let result = reply["result"].take();
        match (method, result.get("structuredContent")) {
            ("tools/call", Some(structured)) => {
                check_output(params["name"].as_str().unwrap(), structured);
            }
            _ => check_output(method, &result),
        }
        result
    }

    #[track_caller]
    pub fn error(&mut self, method: &str, params: &Value) -> Value {
        let mut reply = self.call(method, params);
        assert!(reply.get("error").is_some(), "{method}: {reply}");
        reply["error"].take()
    }

    /// The `kind` of a call's error, or `ok`.
    #[track_caller]
    pub fn outcome(&mut self, method: &str, params: &Value) -> String {
        self.call(method, params)["error"]["data"]["kind"].as_str().unwrap_or("ok").to_owned()
    }

    #[track_caller]
    pub fn tool(&mut self, name: &str, arguments: &Value) -> Value {
        self.result("tools/call", &json!({"name": name, "arguments": arguments}))
    }

    pub fn initialize(&mut self, revision: &str) -> Value {
        let client = json!({"name": "test", "version": "0"});
        let params = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
        let result = self.result("initialize", &params);
        self.notify("notifications/initialized", &json!({}));
        result
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// See [`ask_to_stop`].
    pub fn ask_to_stop(&self) {
        ask_to_stop(&self.child);
    }

    /// Ends the server without warning, and waits until it is gone.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.wait();
    }

    /// Waits for the exit, and returns its code with the lines not yet read.
    pub fn wait(&mut self) -> (Option<i32>, Vec<String>) {
        let status = eventually("the server exits", || self.child.try_wait().unwrap());
        (status.code(), self.lines.iter().collect())
    }

    /// The server's peak memory in MiB, on Linux. Pages of the program's own
    /// file don't count, since they follow the size of the build.
    pub fn peak_memory(&self) -> Option<u64> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kibibytes = |name| -> Option<u64> {
            status.split_once(name)?.1.split_whitespace().next()?.parse().ok()
        };
        Some(kibibytes("VmHWM:")?.saturating_sub(kibibytes("RssFile:")?) / 1_024)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn request(id: u64, method: &str, params: &Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
}

/// `params` with the `_meta` that the stateless revision requires.
pub fn stateless(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    params
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis().try_into().unwrap()
}

/// Credentials made from the documented recipe, with none of the product's code.
pub fn token(client_id: &str, key: &str, nonce: &str, timestamp_ms: i64) -> Value {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap();
    let mac = mac.chain_update(format!("{client_id}{nonce}{timestamp_ms}")).finalize().into_bytes();
    let authorization = format!("v1.{client_id}.{nonce}.{}", hex::encode(&mac[..16]));
    json!({"authorization": authorization, "timestamp_ms": timestamp_ms})
}

/// Valid credentials of `tester` that were never used.
pub fn fresh_token() -> Value {
    token(CLIENT_ID, KEY, &skillgate::platform::random::hex(8), now_ms())
}

/// Calls `poll` until it returns a value. `what` names the awaited event if it never does.
#[track_caller]
pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// One field of each row.
pub fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect()
}

#[track_caller]
pub fn check_schema(schema: &str, value: &Value) {
    // Compiling a schema takes longer than most calls.
    static COMPILED: Mutex<BTreeMap<String, Arc<Validator>>> = Mutex::new(BTreeMap::new());
    let compile =
        || Arc::new(jsonschema::validator_for(&serde_json::from_str(schema).unwrap()).unwrap());
    let validator =
        COMPILED.lock().unwrap().entry(schema.to_owned()).or_insert_with(compile).clone();
    if let Err(error) = validator.validate(value) {
        panic!("{}: {error}", error.instance_path());
    }
}

#[track_caller]
fn check_output(name: &str, result: &Value) {
    if let Some(handler) = skillgate::handlers::registry::find_tool(name) {
        check_schema(handler.tool().unwrap().output_schema, result);
    }
}

//! An HTTP client that follows the documented recipe, with none of the product's code.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::support::{CLIENT_ID, KEY, now_ms, request, stateless};

/// Only a hang takes this long.
pub const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Request {
    /// The HTTP method and the path.
    target: String,
    headers: BTreeMap<&'static str, String>,
    pub body: String,
    /// The key and the nonce, if it is signed.
    key_and_nonce: Option<(String, String)>,
}

pub struct Response {
    pub status: u16,
    headers: BTreeMap<String, String>,
    reader: BufReader<TcpStream>,
    key_and_nonce: Option<(String, String)>,
}

impl Request {
    pub fn new(target: &str, body: &str) -> Self {
        let headers = [("host", "localhost"), ("accept", "application/json, text/event-stream")];
        let headers = headers.map(|(name, value)| (name, value.to_owned())).into();
        Self { target: target.to_owned(), headers, body: body.to_owned(), key_and_nonce: None }
    }

    /// Like the next two, it has the id 1.
    pub fn rpc(method: &str, params: &Value) -> Self {
        Self::new("POST /rpc", &request(1, method, params))
    }

    pub fn mcp(method: &str, params: &Value) -> Self {
        Self::new("POST /mcp", &request(1, method, params))
            .with("mcp-protocol-version", "2025-11-25")
    }

    pub fn stateless(method: &str, params: Value) -> Self {
        let request = Self::mcp(method, &stateless(params));
        request.with("mcp-protocol-version", "2026-07-28").with("mcp-method", method)
    }

    pub fn notification(method: &str, params: &Value) -> Self {
        Self::new(
            "POST /mcp",
            &json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string(),
        )
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.to_owned());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn signed(self) -> Self {
        self.signed_by(CLIENT_ID, KEY, now_ms())
    }

    pub fn signed_by(mut self, kernel: &str, key: &str, timestamp_ms: i64) -> Self {
        let nonce = skillgate::platform::random::hex(16);
        let signature = mac(key, &format!("{timestamp_ms}:{nonce}:{}", self.body));
        self.key_and_nonce = Some((key.to_owned(), nonce.clone()));
        self.with("x-mcp-kernel", kernel)
            .with("x-mcp-timestamp", &timestamp_ms.to_string())
            .with("x-mcp-nonce", &nonce)
            .with("x-mcp-signature", &signature)
    }

    pub fn bearing(self, token: &Value) -> Self {
        self.with("authorization", &format!("Bearer {}", token["authorization"].as_str().unwrap()))
            .with("mcp-timestamp-ms", &token["timestamp_ms"].to_string())
    }

    /// Sends it without waiting. In HTTP/1.0 a body ends with the connection, and has no chunks.
    pub fn begin(&self, port: u16) -> TcpStream {
        open(port, &self.text("HTTP/1.0"))
    }

    pub fn text(&self, version: &str) -> String {
        let Self { target, headers, body, .. } = self;
        let headers: Vec<_> =
            headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        let (headers, length) = (headers.join("\r\n"), body.len());
        format!("{target} {version}\r\n{headers}\r\ncontent-length: {length}\r\n\r\n{body}")
    }

    pub fn send(&self, port: u16) -> Response {
        Response { key_and_nonce: self.key_and_nonce.clone(), ..Response::read(self.begin(port)) }
    }
}

impl Response {
    pub fn read(stream: TcpStream) -> Self {
        let mut reader = BufReader::new(stream);
        let mut lines = (&mut reader).lines().map(Result::unwrap);
        let status = lines.next().unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        let field =
            |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into()));
        let headers = lines.map_while(field).collect();
        Self { status, headers, reader, key_and_nonce: None }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// All that comes until the connection is closed.
    pub fn text(&mut self) -> String {
        let mut text = String::new();
        self.reader.read_to_string(&mut text).unwrap();
        text
    }

    /// The one message of the body. If the request was signed, so must it be.
    #[track_caller]
    pub fn json(&mut self) -> Value {
        let text = self.text();
        self.verified(&text, self.header("x-mcp-signature"))
    }

    /// The status, and the code of the error.
    #[track_caller]
    pub fn error(&mut self) -> (u16, i64) {
        (self.status, self.json()["error"]["code"].as_i64().unwrap())
    }

    /// The next message of a stream, checked against the comment before it.
    #[track_caller]
    pub fn event(&mut self) -> Value {
        let mut lines = (&mut self.reader).lines().map(Result::unwrap);
        let signature = lines.find_map(|line| Some(line.strip_prefix(": signature=")?.to_owned()));
        let data = lines.next().unwrap();
        self.verified(data.strip_prefix("data: ").unwrap(), &signature.unwrap())
    }

    /// The response that ends a stream.
    pub fn last_event(&mut self) -> Value {
        std::iter::repeat_with(|| self.event()).find(|event| event.get("id").is_some()).unwrap()
    }

    #[track_caller]
    fn verified(&self, message: &str, signature: &str) -> Value {
        if let Some((key, nonce)) = &self.key_and_nonce {
            assert_eq!(signature, mac(key, &format!("reply:{nonce}:{message}")), "{message}");
        }
        serde_json::from_str(message).unwrap()
    }
}

/// A connection on which `text` has been sent.
pub fn open(port: u16, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn mac(key: &str, text: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap();
    hex::encode(mac.chain_update(text).finalize().into_bytes())
}

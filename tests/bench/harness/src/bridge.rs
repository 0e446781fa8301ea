//! A running bridge on loopback, and signed HTTP requests to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::launcher::Identity;
use crate::process::Process;
use crate::project::CLIENT_ID;
use crate::request::{self, Request};
use crate::{reply, watchdog};

const READ_TIMEOUT: Duration = Duration::from_secs(90);
const START_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Bridge {
    process: Process,
    port: u16,
    request_count: u64,
}

/// The response to `GET /mcp`, which carries change notifications.
pub struct ChangeStream(BufReader<TcpStream>);

/// A response with the status 200, whose body is still to be read.
struct Response {
    request_nonce: String,
    signature: Option<String>,
    body: BufReader<TcpStream>,
}

impl Bridge {
    /// Returns `None` if `command`'s binary was built without the bridge.
    pub fn start(mut command: Command) -> Result<Option<Self>> {
        command.args(["bridge", "--listen", "127.0.0.1:0"]).env("CEO_MCP_TRANSPORT", "http");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let process = Process::spawn("the bridge", &mut command, NamedTempFile::new()?)?;
        let mut bridge = Self { process, port: 0, request_count: 0 };
        loop {
            let has_exited = bridge.process.child.try_wait()?.is_some();
            let log = bridge.process.stderr()?;
            if let Some((_, rest)) = log.split_once("listening on http://127.0.0.1:")
                && let Some((port, _)) = rest.split_once(char::is_whitespace)
            {
                bridge.port = port.parse()?;
                return Ok(Some(bridge));
            }
            if log.contains("--features bridge") {
                return Ok(None);
            }
            ensure!(!has_exited, "the bridge exited: {log}");
            std::thread::sleep(START_POLL_INTERVAL);
        }
    }

    /// A tool call on a new connection: its time and its result. The signature must be right.
    pub fn call_tool(&mut self, tool: &str, arguments: &Value) -> Result<(Duration, Value)> {
        let request = Request::tool_call(1, tool, arguments, Identity::Launch);
        let clock = Instant::now();
        let mut response = self.send("POST", &request.line)?;
        let mut body = Vec::new();
        response.body.read_to_end(&mut body)?;
        let time = clock.elapsed();

        let signed = [format!("reply:{}:", response.request_nonce).as_bytes(), &body].concat();
        ensure!(
            response.signature == Some(request::hmac_hex(&signed)),
            "a reply has a wrong signature or none: {}",
            reply::excerpt(&body)
        );
        Ok((time, reply::result(&request, &body)?))
    }

    pub fn open_change_stream(&mut self) -> Result<ChangeStream> {
        Ok(ChangeStream(self.send("GET", b"")?.body))
    }

    fn send(&mut self, http_method: &str, body: &[u8]) -> Result<Response> {
        self.request_count += 1;
        let nonce = format!("{:016x}", self.request_count);
        let timestamp = Timestamp::now().as_millisecond();
        let signature =
            request::hmac_hex(&[format!("{timestamp}:{nonce}:").as_bytes(), body].concat());
        let head = format!(
            "{http_method} /mcp HTTP/1.1\r\n\
             Host: localhost\r\n\
             Connection: close\r\n\
             Accept: application/json, text/event-stream\r\n\
             Content-Type: application/json\r\n\
             Content-Length: {}\r\n\
             X-MCP-Kernel: {CLIENT_ID}\r\n\
             X-MCP-Timestamp: {timestamp}\r\n\
             X-MCP-Nonce: {nonce}\r\n\
             X-MCP-Signature: {signature}\r\n\r\n",
            body.len()
        );
        let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        connection.set_read_timeout(Some(READ_TIMEOUT))?;
        connection.write_all(&[head.as_bytes(), body].concat())?;

        let mut reader = BufReader::new(connection);
        let status = read_line(&mut reader)?;
        ensure!(status.starts_with("HTTP/1.1 200"), "{http_method} /mcp got {status}");
        let mut response = Response { request_nonce: nonce, signature: None, body: reader };
        // The empty line after the headers has no colon.
        while let Some((name, value)) = read_line(&mut response.body)?.split_once(':') {
            if name.eq_ignore_ascii_case("X-MCP-Signature") {
                response.signature = Some(value.trim().to_owned());
            }
        }
        Ok(response)
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = self.process.terminate();
    }
}

impl ChangeStream {
    pub fn wait_for_notification(&mut self, method: &str) -> Result<()> {
        // Keep-alive comments would restart the read timeout for ever.
        let clock = Instant::now();
        while clock.elapsed() < READ_TIMEOUT {
            // Each event is one HTTP chunk, so the chunks' sizes are on lines of their own.
            if let Some(data) = read_line(&mut self.0)?.strip_prefix("data: ") {
                let message: Value = serde_json::from_str(data)?;
                if message["method"] == method {
                    return Ok(());
                }
            }
        }
        bail!("a change stream got no {method}")
    }
}

fn read_line(reader: &mut BufReader<TcpStream>) -> Result<String> {
    let line = reader.lines().next().context("the bridge closed the connection")??;
    watchdog::record_reply();
    Ok(line)
}

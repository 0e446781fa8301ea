//! The mix of valid and invalid lines that the soak test sends, with the reply that each must get.

use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::launcher::Identity;
use crate::project::{self, CLIENT_ID};
use crate::request::Request;
use crate::text_generator::TextGenerator;

const INVALID_LINES: [&[u8]; 6] = [
    b"not json\n",
    b"{\"jsonrpc\":\"2.0\",\"method\":\n",
    b"\xff\xfe\x00\n",
    b"42\n",
    b"[]\n",
    b"{\"jsonrpc\":\"2.0\",\"id\":{},\"method\":\"ping\"}\n",
];
const LINES_WITHOUT_REPLY: [&[u8]; 3] = [
    b"\r\n",
    b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":0}}\n",
    b"{\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{}}\n",
];
/// Just past skillgate's default limit on a line.
const OVERLONG_BYTES: usize = (1 << 20) + 1;

/// The parts of a reply that are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplySummary {
    /// None where the line has no readable id.
    pub id: Option<u64>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    Failure,
}

#[derive(Default)]
pub struct Batch {
    pub bytes: Vec<u8>,
    /// For each line that needs a reply, in order: its range in `bytes`, and that reply.
    pub expected_replies: Vec<(Range<usize>, ReplySummary)>,
}

pub struct RequestMix {
    skills: usize,
    random: Rng,
    generator: TextGenerator,
    last_id: u64,
}

impl RequestMix {
    pub fn new(skills: usize) -> Self {
        Self { skills, random: Rng::with_seed(0), generator: TextGenerator::new(2), last_id: 0 }
    }

    /// `count` lines that need an answer, among some that need none.
    pub fn batch(&mut self, count: usize) -> Batch {
        let mut batch = Batch::default();
        batch.push_invalid(&[vec![b'x'; OVERLONG_BYTES], vec![b'\n']].concat());
        while batch.expected_replies.len() < count - 1 {
            match self.random.u8(0..20) {
                0 => batch.push_invalid(INVALID_LINES[self.random.usize(..INVALID_LINES.len())]),
                1 => batch
                    .bytes
                    .extend(LINES_WITHOUT_REPLY[self.random.usize(..LINES_WITHOUT_REPLY.len())]),
                2 => batch.push(&self.request("tools/list", &json!({})), Outcome::Success),
                3..=5 => batch.push(&self.bad_call(), Outcome::Failure),
                _ => batch.push(&self.good_call(), Outcome::Success),
            }
        }
        // An extra reply to an earlier line would arrive in place of this one's, and so be noticed.
        batch.push(&self.request("ping", &json!({})), Outcome::Success);
        batch
    }

    fn good_call(&mut self) -> Request {
        let (tool, arguments) = match self.random.u8(0..10) {
            0 => ("list_skills", json!({"limit": 20})),
            1 => ("list_skills", json!({"query": self.generator.query(), "limit": 5})),
            2 => ("list_agents", json!({})),
            3 => ("list_pitfalls", json!({})),
            4 => ("get_audit_log", json!({"limit": 10})),
            5 => ("server.capabilities", json!({})),
            _ => ("get_skill", json!({"slug": project::slug(self.random.usize(1..self.skills))})),
        };
        self.in_any_dialect(tool, &arguments)
    }

    /// Names differ from call to call, so that anything remembered for each name shows as growth.
    fn bad_call(&mut self) -> Request {
        let name = format!("absent-{}", self.last_id);
        match self.random.u8(0..6) {
            0 => self.in_any_dialect("get_skill", &json!({"slug": name})),
            1 => self.in_any_dialect("get_skill", &json!({})),
            2 => self.in_any_dialect(
                "get_skill",
                &json!({"slug": project::SAMPLE, "file": format!("../{name}")}),
            ),
            3 => self.in_any_dialect("get_spawn", &json!({"spawn_id": name})),
            4 => self.in_any_dialect(&name, &json!({})),
            _ => {
                let token =
                    format!("v1.{CLIENT_ID}.{:016x}.{:032x}", self.last_id, self.random.u128(..));
                self.request("list_skills", &json!({"authorization": token, "timestamp_ms": 1}))
            }
        }
    }

    fn in_any_dialect(&mut self, tool: &str, arguments: &Value) -> Request {
        match self.random.u8(0..3) {
            0 => self.request(tool, arguments),
            1 => Request::tool_call(self.next_id(), tool, arguments, Identity::Launch),
            _ => {
                let meta = json!({
                    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                    "io.modelcontextprotocol/clientCapabilities": {},
                });
                self.request(
                    "tools/call",
                    &json!({"name": tool, "arguments": arguments, "_meta": meta}),
                )
            }
        }
    }

    fn request(&mut self, method: &str, params: &Value) -> Request {
        Request::new(self.next_id(), method, params)
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Batch {
    fn push(&mut self, request: &Request, outcome: Outcome) {
        self.push_line(&request.line, ReplySummary { id: Some(request.id), outcome });
    }

    fn push_invalid(&mut self, line: &[u8]) {
        self.push_line(line, ReplySummary { id: None, outcome: Outcome::Failure });
    }

    fn push_line(&mut self, line: &[u8], expected: ReplySummary) {
        let start = self.bytes.len();
        self.bytes.extend(line);
        self.expected_replies.push((start..self.bytes.len(), expected));
    }
}

//! Framing and dispatch: any stream gives only envelopes, and a request exactly one reply.

#![no_main]

use std::cell::Cell;
use std::io::Read;
use std::sync::LazyLock;

use serde_json::{Value, json};
use skillgate::gates::Trust;
use skillgate::handlers::Setup;
use skillgate::platform::clock::Moment;
use skillgate::platform::env::Environment;
use skillgate::project::Project;
use skillgate::server::framing::{Frame, Framer};
use skillgate::server::service::Service;
use skillgate::server::{ReplyTo, Session};
use tempfile::TempDir;

static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| {
    let scratch = TempDir::new().unwrap();
    let limit = json!({"rpm": 4_000_000_000_u32, "burst": 4_000_000_000_u32});
    let settings = json!({
        "skillgate": {"audit": {"rotate_bytes": 100_000, "keep_files": 1}},
        "mcp_rate_limits": {"00000000000000de": {"readonly": limit, "audit_read": limit}},
    })
    .to_string();
    std::fs::write(scratch.path().join("operator.yml"), settings).unwrap();
    scratch
});

thread_local! {
    /// Kept from one input to the next, since ending a file watch takes the kernel milliseconds.
    static SERVICE: Cell<Option<Service<ReplyTo>>> = const { Cell::new(None) };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut session = Session::new(SERVICE.take().unwrap_or_else(service));
    let mut framer = Framer::default();
    let mut requests = 0;
    for chunk in bytes.chunks(61).map(Some).chain([None]) {
        match chunk {
            Some(mut chunk) => framer.fill(|buffer| chunk.read(buffer)).map(drop).unwrap(),
            None => framer.finish(),
        }
        while let Some(frame) = framer.next_frame(1_024) {
            requests += usize::from(matches!(frame, Frame::Line(line) if is_request(line)));
            session.receive(frame);
            serve_all(&mut session);
        }
    }
    session.receive_end_of_input();
    serve_all(&mut session);
    let output = std::mem::take(&mut session.output);
    SERVICE.set(Some(session.into_service()));

    let text = String::from_utf8(output.bytes).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for message in lines
        .iter()
        .flat_map(|line| line.as_array().map_or(std::slice::from_ref(line), Vec::as_slice))
    {
        let parts = ["result", "error", "method"].iter().filter(|key| message.get(key).is_some());
        assert!(message["jsonrpc"] == "2.0" && parts.count() == 1, "{message}");
    }
    let replies = lines.iter().filter(|line| line.get("method").is_none()).count();
    // A cancelled stream is the one request that gets no reply.
    assert!(replies >= requests || text.contains("subscriptions/acknowledged"));
    assert!(replies <= bytes.split(|byte| *byte == b'\n').count());
});

fn serve_all(session: &mut Session) {
    session.prepare_to_serve(Moment::now());
    while session.is_busy() {
        if session.can_serve() {
            session.serve_next(Moment::now());
        } else {
            session.advance(Moment::now());
        }
    }
}

fn is_request(line: &[u8]) -> bool {
    serde_json::from_slice::<Value>(line)
        .is_ok_and(|line| line.get("id").and(line.get("method")).is_some())
}

fn service() -> Service<ReplyTo> {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/example");
    let project = Project {
        root: std::fs::canonicalize(example).ok(),
        state_dir: SCRATCH.path().join("state"),
        worktree: None,
        config: Some(SCRATCH.path().join("operator.yml")),
        home: None,
        client: Some("demo".to_owned()),
        skills: Vec::new(),
    };
    let setup = Setup {
        environment: Environment::default(),
        trust: Trust::Launcher,
        transport: "stdio",
        random: skillgate::platform::random::hex,
        clock: Moment::now,
    };
    Service::new(project, setup)
}

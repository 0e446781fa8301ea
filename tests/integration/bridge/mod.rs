//! `skillgate bridge` and `skillgate connect`, on loopback.

mod connect;
mod http;
mod identity;
mod mcp;
mod refusals;
mod supervision;

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use skillgate::bridge::front::{self, Reach};
use skillgate::gates::Trust;
use skillgate::platform::clock::Moment;
use skillgate::platform::env::Environment;
use skillgate::platform::random;
use skillgate::service::{Service, Setup};
use skillgate::settings::{Options, Project};
use tokio::sync::oneshot;

use self::http::{PATIENCE, Request};
use crate::support::{CLIENT_ID, Sandbox, eventually};

/// A second client, which may only list skills.
const READER_ID: &str = "00000000000000b2";
const READER_KEY: &str = "the-key-of-the-other-client";

/// The real command, on a port of its own.
struct Bridge {
    process: Child,
    port: u16,
    log: Receiver<String>,
}

/// A front on a thread of the test, for what the command has no option for.
struct Embedded {
    port: u16,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Bridge {
    fn start(sandbox: &Sandbox) -> Self {
        Self::of(&mut Self::command(sandbox))
    }

    fn command(sandbox: &Sandbox) -> Command {
        let mut command = sandbox.command(&["bridge", "--listen", "127.0.0.1:0"]);
        command.env("CEO_MCP_TRANSPORT", "http");
        command
    }

    fn of(command: &mut Command) -> Self {
        let mut process = command.spawn().unwrap();
        let (sender, log) = channel();
        let stderr = BufReader::new(process.stderr.take().unwrap());
        std::thread::spawn(move || {
            stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut bridge = Self { process, port: 0, log };
        bridge.port = bridge.logged("listening on http://127.0.0.1:").parse().unwrap();
        bridge
    }

    /// What follows `start` in the next line of the log that has it.
    fn logged(&self, start: &str) -> String {
        loop {
            if let Some((_, rest)) = self.log.recv_timeout(PATIENCE).expect(start).split_once(start)
            {
                return rest.to_owned();
            }
        }
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
    }

    fn wait(&mut self) -> Option<i32> {
        eventually("the bridge exits", || self.process.try_wait().unwrap()).code()
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Embedded {
    fn start(sandbox: &Sandbox, child: Command, patience: Duration) -> Self {
        Self::with_reach(sandbox, child, patience, Reach::Loopback)
    }

    /// It listens on loopback whatever it believes its reach to be.
    fn with_reach(sandbox: &Sandbox, child: Command, patience: Duration, reach: Reach) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, (stop, stopped)) = (listener.local_addr().unwrap().port(), oneshot::channel());
        let (root, state_dir) = (Some(sandbox.root()), Some(sandbox.state()));
        let thread = std::thread::spawn(move || {
            let (options, environment) =
                (Options { root, state_dir, ..Options::default() }, Environment::default());
            let project = Project::locate(&options, &environment).unwrap();
            let setup =
                Setup { environment, trust: Trust::Nobody, transport: "http", random: random::hex };
            let service = Service::new(project, setup, Moment::now());
            let setup =
                front::Setup { service, listener, reach, child, shared_secret: None, patience };
            skillgate::bridge::block_on(front::serve(setup, async { drop(stopped.await) }))
                .unwrap();
        });
        Self { port, stop, thread }
    }

    fn stop(self) {
        drop(self.stop);
        self.thread.join().unwrap();
    }
}

/// The usual project, with the reader registered and `settings` laid over it.
fn with_reader(mut settings: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    settings["mcp_client_registry"][READER_ID]["handlers"] = json!(["list_skills"]);
    sandbox.configure(&settings);
    write_key(&sandbox, READER_ID, READER_KEY);
    sandbox
}

fn write_key(sandbox: &Sandbox, client_id: &str, key: &str) -> std::path::PathBuf {
    sandbox.write_with_mode(&format!("state/mcp_client_secrets/{client_id}.key"), key, 0o600)
}

fn list_skills() -> Request {
    Request::rpc("list_skills", &json!({}))
}

/// Checks that the latest event is a refusal over HTTP for `reason`.
#[track_caller]
fn check_refusal(sandbox: &Sandbox, reason: &str) {
    let event = sandbox.events_of("mcp_handler_denied").pop().unwrap();
    assert_eq!([&event["reason"], &event["transport"]], [reason, "http"], "{event}");
    crate::support::check_schema(include_str!("../../../schemas/audit-event.schema.json"), &event);
}

fn digest_of_tester() -> String {
    skillgate::audit::client_digest(CLIENT_ID)
}

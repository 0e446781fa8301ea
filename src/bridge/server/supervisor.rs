//! Keeping one stdio server running as a child, and moving lines to and from it.

use std::cell::Cell;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};

use super::relay::{QueuedLine, Relay};
use crate::bridge::pacing::Backoff;
use crate::platform::process;

/// A server whose output is closed ends its agents and exits within this time.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// The child is checked this many times within the timeout, and ended if it is silent at each.
const CHECKS_PER_TIMEOUT: u32 = 10;
/// After this many checks with a ping unanswered, the bridge reports itself unhealthy.
const CHECKS_UNTIL_UNHEALTHY: u32 = 2;

/// Runs `command` again whenever it ends, or is silent for `timeout` after a ping.
///
/// Requests that come during a pause wait for the next child. Once the relay is closed, those in
/// flight get `timeout` to finish, and no child follows.
pub async fn supervise(
    mut command: std::process::Command,
    relay: Rc<Relay>,
    mut queue: UnboundedReceiver<QueuedLine>,
    timeout: Duration,
) {
    // Ctrl-C at a terminal mustn't end the child before it has answered the requests in flight.
    process::shield_from_ctrl_c(&mut command);
    let mut command = Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut backoff = Backoff::default();
    loop {
        let started = Instant::now();
        let result = run_child(&mut command, &relay, &mut queue, timeout).await;
        // What is still queued is answered with an error, so the next child mustn't run it.
        while queue.try_recv().is_ok() {}
        relay.fail_all();
        if relay.is_closed() {
            return;
        }
        let pause = backoff.next_pause(started.elapsed());
        let how_it_ended = match result {
            Ok(status) => process::describe(status),
            Err(error) => format!("failed: {error}"),
        };
        tracing::warn!("the server {how_it_ended}; starting it again in {pause:?}");
        tokio::select! {
            () = sleep(pause) => {}
            () = relay.closed() => return relay.fail_all(),
        }
    }
}

async fn run_child(
    command: &mut Command,
    relay: &Relay,
    queue: &mut UnboundedReceiver<QueuedLine>,
    timeout: Duration,
) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    let (Some(stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    tracing::info!("the server runs as process {}", child.id().unwrap_or_default());
    relay.is_child_answering.set(true);
    // At the end of its input the server answers all that it has and exits, so reading goes on.
    let write_then_wait = async {
        let _ = write_requests(stdin, relay, queue).await;
        std::future::pending::<()>().await;
    };
    let drain_deadline = async {
        relay.closed().await;
        sleep(timeout).await;
    };
    let silent_checks = Cell::new(0);
    tokio::select! {
        () = read_messages(stdout, relay, &silent_checks) => {}
        () = wait_until_hung(relay, &silent_checks, timeout) => {
            tracing::warn!("the server hasn't answered a ping in {timeout:?}; ending it");
            // Its agents end with it, as they do after any crash.
            let _ = child.start_kill();
        }
        () = write_then_wait => {}
        () = drain_deadline => {}
    }
    relay.is_child_answering.set(false);
    tokio::time::timeout(EXIT_TIMEOUT, child.wait()).await?
}

/// Writes queued lines until the relay is closed and the queue is empty, then closes `stdin`.
async fn write_requests(
    mut stdin: ChildStdin,
    relay: &Relay,
    queue: &mut UnboundedReceiver<QueuedLine>,
) -> io::Result<()> {
    loop {
        tokio::select! {
            biased;
            Some(line) = queue.recv() => stdin.write_all(line.text.as_bytes()).await?,
            () = relay.closed() => return Ok(()),
        }
    }
}

/// Pings a child that has gone quiet, and returns once that has had no answer for `timeout`.
///
/// It counts checks and not time, so a pause of the whole machine isn't held against the child.
async fn wait_until_hung(relay: &Relay, silent_checks: &Cell<u32>, timeout: Duration) {
    loop {
        sleep(timeout / CHECKS_PER_TIMEOUT).await;
        // The child's input is closed for the stop, so no ping could reach it.
        if relay.is_closed() {
            continue;
        }
        match silent_checks.replace(silent_checks.get() + 1) {
            0 => relay.ping(),
            CHECKS_UNTIL_UNHEALTHY => relay.is_child_answering.set(false),
            CHECKS_PER_TIMEOUT => return,
            _ => {}
        }
    }
}

async fn read_messages(stdout: ChildStdout, relay: &Relay, silent_checks: &Cell<u32>) {
    let mut lines = BufReader::new(stdout).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        silent_checks.set(0);
        relay.is_child_answering.set(true);
        relay.deliver(&line);
    }
}

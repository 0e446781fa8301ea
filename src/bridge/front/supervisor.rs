//! Keeping one stdio server running as a child, and moving lines to and from it.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::relay::{QueuedLine, Relay};
use crate::bridge::backoff::Backoff;
use crate::platform::process;

/// A server whose output is closed ends its agents and exits within this time.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs `command` again whenever it ends, until the relay is closed.
///
/// Requests that come during a pause wait for the next child. Once the relay is closed, those in
/// flight get `drain_timeout` to finish.
pub async fn supervise(
    mut command: std::process::Command,
    relay: Rc<Relay>,
    mut queue: UnboundedReceiver<QueuedLine>,
    drain_timeout: Duration,
) {
    // Ctrl-C at a terminal mustn't end the child before it has answered the requests in flight.
    process::shield_from_ctrl_c(&mut command);
    let mut command = Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut backoff = Backoff::default();
    loop {
        let started = Instant::now();
        let result = run_child(&mut command, &relay, &mut queue, drain_timeout).await;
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
    drain_timeout: Duration,
) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    let (Some(stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    tracing::info!("the server runs as process {}", child.id().unwrap_or_default());
    relay.has_child.set(true);
    // At the end of its input the server answers all that it has and exits, so reading goes on.
    let write_then_wait = async {
        let _ = write_requests(stdin, relay, queue).await;
        std::future::pending::<()>().await;
    };
    let drain_deadline = async {
        relay.closed().await;
        sleep(drain_timeout).await;
    };
    tokio::select! {
        () = read_messages(stdout, relay) => {}
        () = write_then_wait => {}
        () = drain_deadline => {}
    }
    relay.has_child.set(false);
    timeout(EXIT_TIMEOUT, child.wait()).await?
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

async fn read_messages(stdout: ChildStdout, relay: &Relay) {
    let mut lines = BufReader::new(stdout).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        relay.deliver(&line);
    }
}

//! Keeping one stdio server running, and moving lines to and from it.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::relay::{Line, Relay};
use crate::bridge::backoff::Backoff;
use crate::platform::process;

/// A server whose output is closed ends its agents and exits within this time.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Runs `command` again whenever it ends, until the relay is closed. Requests that come during a
/// pause wait for the next child.
pub async fn supervise(
    mut command: Command,
    relay: Rc<Relay>,
    mut lines: UnboundedReceiver<Line>,
    patience: Duration,
) {
    // In a group of its own, Ctrl-C at a terminal doesn't end it before the front has drained.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).kill_on_drop(true);
    let mut backoff = Backoff::default();
    loop {
        let started = Instant::now();
        let ending = run(&mut command, &relay, &mut lines, patience).await;
        // What is still queued is answered with an error, so the next child mustn't run it.
        while lines.try_recv().is_ok() {}
        relay.fail_all();
        if relay.is_closed() {
            return;
        }
        let pause = backoff.after(started.elapsed());
        let ending = ending.map_or_else(|error| format!("failed: {error}"), process::describe);
        tracing::warn!("the server {ending}; starting it again in {pause:?}");
        tokio::select! {
            () = sleep(pause) => {}
            () = relay.closed() => return relay.fail_all(),
        }
    }
}

async fn run(
    command: &mut Command,
    relay: &Relay,
    lines: &mut UnboundedReceiver<Line>,
    patience: Duration,
) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    tracing::info!("the server runs as process {}", child.id().unwrap_or_default());
    relay.has_child.set(true);
    // At the end of its input the server answers all that it has, and exits. That is the drain.
    let feed_and_wait = async {
        let _ = feed(stdin, relay, lines).await;
        std::future::pending::<()>().await;
    };
    let run_out_of_patience = async {
        relay.closed().await;
        sleep(patience).await;
    };
    tokio::select! {
        () = read(stdout, relay) => {}
        () = feed_and_wait => {}
        () = run_out_of_patience => {}
    }
    relay.has_child.set(false);
    timeout(EXIT_PATIENCE, child.wait()).await?
}

async fn feed(
    mut stdin: ChildStdin,
    relay: &Relay,
    lines: &mut UnboundedReceiver<Line>,
) -> io::Result<()> {
    loop {
        tokio::select! {
            biased;
            Some(line) = lines.recv() => stdin.write_all(line.text.as_bytes()).await?,
            () = relay.closed() => return Ok(()),
        }
    }
}

async fn read(stdout: ChildStdout, relay: &Relay) {
    let mut lines = BufReader::new(stdout).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        relay.deliver(&line);
    }
}

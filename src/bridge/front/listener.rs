//! Starting the front, accepting connections, and shutting down.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::auth::SharedSecret;
use super::nonces::NonceStore;
use super::relay::Relay;
use super::state::{Exposure, FrontState};
use super::{refusal_counter, route, supervisor};
use crate::audit::Log;
use crate::platform::clock::Moment;
use crate::settings::{Project, SettingsCache};

/// The usual [`FrontConfig::timeout`].
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 1_000;
const MAX_HEADER_BYTES: usize = 64 << 10;
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long the last replies get to leave, once the child has ended.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Everything that [`serve`] needs.
pub struct FrontConfig {
    pub project: Rc<Project>,
    pub settings: SettingsCache,
    /// For the front's own refusals. The child records the calls that reach it.
    pub log: Log,
    pub listener: std::net::TcpListener,
    pub exposure: Exposure,
    /// Starts the stdio server.
    pub child: Command,
    pub shared_secret: Option<SharedSecret>,
    /// How long headers may take, and a body, and the requests in flight at a stop.
    pub timeout: Duration,
}

/// Serves until `stop` is ready, then lets the requests in flight finish and ends the child.
pub async fn serve(config: FrontConfig, stop: impl Future<Output = ()>) -> io::Result<()> {
    let FrontConfig { project, settings, log, listener, exposure, child, shared_secret, timeout } =
        config;
    let address = listener.local_addr()?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let (relay, queue) = Relay::new();
    let state = Rc::new(FrontState {
        nonces: RefCell::new(NonceStore::open(&project.state_dir, Moment::now())?),
        project,
        settings: RefCell::new(settings),
        log: RefCell::new(log),
        refusals: RefCell::default(),
        relay: Rc::clone(&relay),
        shared_secret,
        exposure,
        timeout,
    });
    let supervisor = spawn_local(supervisor::supervise(child, relay, queue, timeout));
    let connections = GracefulShutdown::new();
    tracing::info!("listening on http://{address}");
    tokio::select! {
        () = accept_connections(listener, &state, &connections) => {}
        () = record_refusal_counts_periodically(&state) => {}
        () = stop => {}
    }

    state.relay.close();
    let closing = spawn_local(connections.shutdown());
    supervisor.await?;
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, closing).await;
    state.record_refusal_counts();
    Ok(())
}

async fn accept_connections(
    listener: TcpListener,
    state: &Rc<FrontState>,
    connections: &GracefulShutdown,
) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let connection = serve_connection(stream, Rc::clone(state), connections.watcher());
                spawn_local(async move {
                    connection.await;
                    drop(slot);
                });
            }
            // The usual cause is too many open files, which passes as connections close.
            Err(error) => {
                tracing::warn!("a connection can't be accepted: {error}");
                sleep(ACCEPT_RETRY_PAUSE).await;
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, state: Rc<FrontState>, shutdown: Watcher) {
    let _ = stream.set_nodelay(true);
    let has_had_request = Cell::new(false);
    let service = service_fn(|request| {
        has_had_request.set(true);
        async { Ok::<_, Infallible>(route::handle(&state, request).await) }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(state.timeout)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let timed_out = shutdown.watch(connection).await.is_err_and(|error| error.is_timeout());
    // After a first request, the same timeout is the ordinary end of an idle connection.
    if timed_out && !has_had_request.get() {
        state.record_refusal("request_too_slow", None);
    }
}

async fn record_refusal_counts_periodically(state: &FrontState) {
    loop {
        sleep(refusal_counter::PERIOD).await;
        state.record_refusal_counts();
    }
}

//! `skillgate bridge`: an HTTP server in front of the ordinary stdio server, which is its child.
//!
//! ```text
//! route → origin → identity → nonces → order → relay → child → relay → order → reply
//! ```
//!
//! The front decides only who is calling. The gates, and the record of each call, are the child's.

mod child;
mod identity;
mod nonces;
mod order;
mod origin;
mod refusal;
mod relay;
mod reply;
mod route;
mod tally;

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
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

pub use self::identity::SharedSecret;
use self::nonces::Nonces;
use self::relay::Relay;
use self::tally::Tally;
use crate::platform::clock::Moment;
use crate::service::Service;

/// What the command gives as [`Setup::patience`].
pub const PATIENCE: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 1_000;
const MAX_HEADER_BYTES: usize = 64 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long the last replies get to leave, once the child has ended.
const FAREWELL: Duration = Duration::from_secs(1);

/// What a front is made from.
pub struct Setup {
    /// For its settings and its audit log. The front makes no call through it.
    pub service: Service,
    pub listener: std::net::TcpListener,
    pub reach: Reach,
    pub child: Command,
    pub shared_secret: Option<SharedSecret>,
    /// How long headers may take, and a body, and the requests in flight at a stop.
    pub patience: Duration,
}

/// Who can get at the listener.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Loopback,
    Public,
}

/// What all connections share.
struct Front {
    service: RefCell<Service>,
    nonces: RefCell<Nonces>,
    tally: RefCell<Tally>,
    relay: Rc<Relay>,
    shared_secret: Option<SharedSecret>,
    reach: Reach,
    patience: Duration,
}

/// Serves until `stop` is ready, then lets the requests in flight finish and ends the child.
pub async fn serve(setup: Setup, stop: impl Future<Output = ()>) -> io::Result<()> {
    let Setup { service, listener, reach, child, shared_secret, patience } = setup;
    let address = listener.local_addr()?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let (relay, lines) = Relay::new();
    let front = Rc::new(Front {
        nonces: Nonces::open(&service.project().state_dir, Moment::now())?.into(),
        service: service.into(),
        tally: RefCell::default(),
        relay: Rc::clone(&relay),
        shared_secret,
        reach,
        patience,
    });
    let supervisor = spawn_local(child::supervise(child.into(), relay, lines, patience));
    let connections = GracefulShutdown::new();
    tracing::info!("listening on http://{address}");
    tokio::select! {
        () = accept(listener, &front, &connections) => {}
        () = front.keep_tally() => {}
        () = stop => {}
    }

    front.relay.close();
    let closing = spawn_local(connections.shutdown());
    supervisor.await?;
    let _ = timeout(FAREWELL, closing).await;
    front.record_tally();
    Ok(())
}

/// Ready once this process is asked to stop. The signals are caught from this call on.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        let name = tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
            _ = hang_up.recv() => "SIGHUP",
        };
        tracing::info!("stopping on {name}");
    })
}

async fn accept(listener: TcpListener, front: &Rc<Front>, connections: &GracefulShutdown) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&room).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let conversation = converse(stream, Rc::clone(front), connections.watcher());
                spawn_local(async move {
                    conversation.await;
                    drop(place);
                });
            }
            // The usual cause is a lack of descriptors, which passes as connections close.
            Err(error) => {
                tracing::warn!("a connection can't be accepted: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, front: Rc<Front>, watcher: Watcher) {
    let _ = stream.set_nodelay(true);
    let has_asked = Cell::new(false);
    let service = service_fn(|request| {
        has_asked.set(true);
        async { Ok::<_, Infallible>(route::answer(&front, request).await) }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(front.patience)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // After a first request, the same timeout is the ordinary end of an idle connection.
    if watcher.watch(connection).await.is_err_and(|error| error.is_timeout()) && !has_asked.get() {
        front.note_refusal("request_too_slow", None);
    }
}

impl Front {
    fn note_refusal(&self, cause: &'static str, client: Option<&str>) {
        if let Some(event) = self.tally.borrow_mut().add(cause, client) {
            let _ = self.service.borrow_mut().record(&event, Moment::now());
        }
    }

    async fn keep_tally(&self) {
        loop {
            sleep(tally::PERIOD).await;
            self.record_tally();
        }
    }

    fn record_tally(&self) {
        for event in self.tally.borrow_mut().close_period() {
            let _ = self.service.borrow_mut().record(&event, Moment::now());
        }
    }
}

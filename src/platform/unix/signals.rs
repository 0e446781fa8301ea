//! Learning that this process was asked to stop, or that a child has ended.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

const STOP_SIGNALS: [(i32, &str); 3] =
    [(SIGTERM, "SIGTERM"), (SIGINT, "SIGINT"), (SIGHUP, "SIGHUP")];

/// The signals that the event loop listens for.
pub struct Signals {
    /// The handlers write a byte to this pipe, which the event loop waits on.
    wake: File,
    /// One more than the index in [`STOP_SIGNALS`] of the last one received.
    stop: Arc<AtomicUsize>,
}

impl Signals {
    /// From now on a request to stop, or the end of a child, wakes the event loop.
    pub fn install() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        let stop = Arc::new(AtomicUsize::new(0));
        for (index, (signal, _)) in STOP_SIGNALS.into_iter().enumerate() {
            signal_hook::flag::register_usize(signal, Arc::clone(&stop), index + 1)?;
        }
        // SIGXFSZ is caught so that a file size limit fails one write and doesn't end the process.
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGXFSZ] {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        Ok(Self { wake: OwnedFd::from(reader).into(), stop })
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }

    pub(super) fn drain(&self) {
        while (&self.wake).read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
    }

    /// The name of the signal that asked this process to stop, once one has.
    pub fn stop_requested(&self) -> Option<&'static str> {
        let index = self.stop.load(Ordering::Relaxed).checked_sub(1)?;
        STOP_SIGNALS.get(index).map(|(_, name)| *name)
    }
}

/// Runs `action` with Ctrl-C ignored. A child that should get it must have been started before.
pub fn ignoring_interrupts<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros are a valid `sigaction`, and the calls get pointers to live ones.
    let before = unsafe {
        let (mut ignore, mut before): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        ignore.sa_sigaction = libc::SIG_IGN;
        libc::sigaction(SIGINT, &raw const ignore, &raw mut before);
        before
    };
    let result = action();
    // SAFETY: this is what the system gave above.
    unsafe { libc::sigaction(SIGINT, &raw const before, std::ptr::null_mut()) };
    result
}

/// Makes a write past this process's limit on the size of files fail, and not end the process.
pub fn survive_file_size_limit() -> io::Result<()> {
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

/// For the bridge's async runtime: a future that gives the name of the first signal to stop.
///
/// The signals are caught from this call on.
#[cfg(feature = "bridge")]
pub fn wait_for_stop() -> io::Result<impl Future<Output = &'static str>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
            _ = hang_up.recv() => "SIGHUP",
        }
    })
}

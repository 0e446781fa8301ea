//! Learning that this process was asked to stop, which on Windows its console tells it.

use std::cell::Cell;
use std::io;
use std::sync::OnceLock;
use std::thread::{self, Thread};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

use super::win32::check;

static LOOP_THREAD: OnceLock<Thread> = OnceLock::new();
/// The name of the first request to stop.
static STOP: OnceLock<&'static str> = OnceLock::new();

/// The requests to stop that the event loop listens for.
pub struct Signals {
    has_woken_loop: Cell<bool>,
}

impl Signals {
    /// From now on a request to stop wakes the event loop.
    pub fn install() -> io::Result<Self> {
        if LOOP_THREAD.set(thread::current()).is_ok() {
            // SAFETY: the handler lasts as long as the process.
            check(unsafe { SetConsoleCtrlHandler(Some(handle_event), 1) })?;
        }
        Ok(Self { has_woken_loop: Cell::new(false) })
    }

    /// Whether a request to stop has come since the last call.
    pub(super) fn take_new(&self) -> bool {
        STOP.get().is_some() && !self.has_woken_loop.replace(true)
    }

    /// The name of the event that asked this process to stop, once one has.
    pub fn stop_requested(&self) -> Option<&'static str> {
        STOP.get().copied()
    }
}

/// Windows runs this on a thread of its own.
extern "system" fn handle_event(event: u32) -> BOOL {
    let name = match event {
        CTRL_C_EVENT => "CTRL_C",
        CTRL_BREAK_EVENT => "CTRL_BREAK",
        _ => "CTRL_CLOSE",
    };
    let _ = STOP.set(name);
    if let Some(thread) = LOOP_THREAD.get() {
        thread.unpark();
    }
    if matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
        return 1;
    }
    // When the console closes, the process is ended as soon as this returns.
    loop {
        thread::park();
    }
}

/// Runs `action` with Ctrl-C ignored. A child that should get it must have been started before.
pub fn ignoring_interrupts<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: without a handler, the call only sets a flag of this process.
    unsafe { SetConsoleCtrlHandler(None, 1) };
    let result = action();
    // SAFETY: as above.
    unsafe { SetConsoleCtrlHandler(None, 0) };
    result
}

/// Windows sets a process no limit on the size of files.
pub fn survive_file_size_limit() -> io::Result<()> {
    Ok(())
}

/// For the bridge's async runtime: a future that gives the name of the first event to stop.
///
/// The events are caught from this call on.
#[cfg(feature = "bridge")]
pub fn wait_for_stop() -> io::Result<impl Future<Output = &'static str>> {
    use tokio::signal::windows;

    let mut interrupt = windows::ctrl_c()?;
    let mut break_key = windows::ctrl_break()?;
    let mut close = windows::ctrl_close()?;
    let mut shutdown = windows::ctrl_shutdown()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => "CTRL_C",
            _ = break_key.recv() => "CTRL_BREAK",
            _ = close.recv() => "CTRL_CLOSE",
            _ = shutdown.recv() => "CTRL_CLOSE",
        }
    })
}

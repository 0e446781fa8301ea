//! Sleeping until a standard stream, a signal, a child's pipe or a deadline needs attention.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

pub use super::os::poll::{PipeReader, PipeWriter, Poller};
use super::os::stdio::OutputStream;

/// The stack of a thread that parses documents: as large as the first thread's usually is.
pub const STACK_BYTES: usize = 8 << 20;

/// Work on another thread. Once that has ended, it wakes the loop until this is dropped.
pub struct Background<T> {
    result: Receiver<thread::Result<T>>,
    _wake_up: PipeReader,
}

impl<T: Send + 'static> Background<T> {
    pub fn start(poller: &Poller, work: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        let (reader, mut writer) = io::pipe()?;
        let (wake_up, (sender, result)) = (poller.add_reader(reader)?, mpsc::channel());
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            // Both fail only if nobody waits any more.
            if sender.send(catch_unwind(AssertUnwindSafe(work))).is_ok() {
                let _ = writer.write(b".");
            }
        })?;
        Ok(Self { result, _wake_up: wake_up })
    }

    /// Takes its result or its panic, if it has ended.
    pub fn result(&self) -> Option<thread::Result<T>> {
        self.result.try_recv().ok()
    }
}

impl Poller {
    /// Ends a wait by this monotonic time. It holds until the next wait that reports work.
    pub fn wake_at(&self, monotonic: Duration) {
        let earliest = self.deadline().get().map_or(monotonic, |known| known.min(monotonic));
        self.deadline().set(Some(earliest));
    }

    pub fn wake_now(&self) {
        self.wake_at(Duration::ZERO);
    }
}

/// Which of the standard streams one wait includes.
pub struct StreamInterest<'a> {
    pub wants_input: bool,
    /// Standard output, if its being closed matters.
    pub output: Option<&'a OutputStream>,
    pub wants_room_in_output: bool,
}

/// Why a wait ended.
pub struct Readiness {
    pub has_input: bool,
    pub is_output_closed: bool,
    /// A pipe is ready, a signal came or the deadline passed. The deadline is then forgotten.
    pub has_work: bool,
}

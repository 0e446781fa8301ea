//! Sleeping until a standard stream, a signal, a child's pipe or a deadline needs attention.

use std::time::Duration;

pub use super::os::poll::{PipeReader, PipeWriter, Poller};
use super::os::stdio::OutputStream;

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

//! Sleeping until a standard stream, a signal, a child's pipe or a deadline needs attention.

use std::time::Duration;

pub use super::os::poll::{PipeReader, PipeWriter, Poller};
pub use super::readiness::{Readiness, StreamInterest};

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

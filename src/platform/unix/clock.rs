//! The monotonic clock as a plain number, which `std::time::Instant` doesn't give.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since an arbitrary start. It never jumps.
pub fn monotonic() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

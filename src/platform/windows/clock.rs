//! The monotonic clock as a plain number, which `std::time::Instant` doesn't give.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// What the clock shows at its first reading. Zero stands for a time long past.
const FIRST_READING: Duration = Duration::from_secs(86_400);

/// The time since an arbitrary start. It never jumps.
pub fn monotonic() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    FIRST_READING + START.elapsed()
}

//! The current time as a value, so that callers read it once and tests can choose it.

use std::ops::Add;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::os;

/// One reading of the wall clock and the monotonic clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// Milliseconds since 1970. It may jump, and is for what other processes must agree on.
    pub unix_ms: i64,
    /// Time since an arbitrary start. It never jumps, and is for every wait and rate.
    pub monotonic: Duration,
}

impl Moment {
    pub fn now() -> Self {
        let monotonic = os::machine::monotonic();
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { unix_ms: milliseconds(since_epoch), monotonic }
    }

    pub fn since(self, earlier: Self) -> Duration {
        self.monotonic.saturating_sub(earlier.monotonic)
    }
}

/// Reads the time. Code that must know how long its own work took is handed one.
pub type Clock = fn() -> Moment;

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self {
            unix_ms: self.unix_ms.saturating_add(milliseconds(later)),
            monotonic: self.monotonic.saturating_add(later),
        }
    }
}

pub fn milliseconds(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

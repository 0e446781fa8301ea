//! How long to pause before restarting a child or a stream that has ended.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Backoff {
    pause: Duration,
}

impl Backoff {
    /// The pause after an attempt that lasted `lifetime`. It doubles while attempts are brief.
    pub fn next_pause(&mut self, lifetime: Duration) -> Duration {
        self.pause =
            if lifetime > LONGEST { SHORTEST } else { (self.pause * 2).clamp(SHORTEST, LONGEST) };
        self.pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_a_bound_and_starts_over_after_a_good_run() {
        let mut backoff = Backoff::default();
        let pauses = [0, 0, 0, 0, 0, 0, 0, 0, 0, 60, 0]
            .map(|lifetime| backoff.next_pause(Duration::from_secs(lifetime)).as_millis());
        assert_eq!(pauses, [50, 100, 200, 400, 800, 1_600, 3_200, 5_000, 5_000, 50, 100]);
    }
}

//! How long a call may last, and how long to pause before a restart.

use std::time::Duration;

use crate::handlers::registry::{self, LISTEN, Method};

/// How long a request may last. Each class has its own room, so long ones never use up the others'.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallClass {
    /// Answered as soon as the server gets to it.
    Quick,
    /// Waits for an agent.
    Waiting,
    /// A subscription, which lasts until its caller leaves.
    Stream,
}

impl CallClass {
    /// The class of a request for `method`, whose params have this `name`.
    pub fn of(method: &str, name: Option<&str>) -> Self {
        let tool = match method {
            LISTEN => return Self::Stream,
            "tools/call" => name.unwrap_or_default(),
            _ => method,
        };
        // A client whose waiting calls take all its room must still be able to end them.
        if tool != "cancel_spawn" && registry::find_tool(tool).is_some_and(Method::may_finish_late)
        {
            Self::Waiting
        } else {
            Self::Quick
        }
    }
}

const SHORTEST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(5);

/// The pauses before restarting a child or a stream that has ended.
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

//! When a failed node is tried again.

use std::time::Duration;

/// How often a node is tried, and how long the pauses between attempts are.
///
/// A governed call that an earlier attempt completed returns its recorded result, if it has one.
/// Any other that had begun asks a person before it runs again, unless it is safe to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    attempts: u32,
    first_pause: Duration,
    longest_pause: Duration,
}

impl Retry {
    /// At most this many attempts in all, with pauses that double from 100 ms up to 30 s.
    pub fn attempts(attempts: u32) -> Self {
        let (first_pause, longest_pause) = (Duration::from_millis(100), Duration::from_secs(30));
        Self { attempts, first_pause, longest_pause }
    }

    /// Sets the first pause, and the length at which pauses stop doubling.
    #[must_use]
    pub fn backoff(self, first_pause: Duration, longest_pause: Duration) -> Self {
        Self { first_pause, longest_pause, ..self }
    }

    /// The pause after that many failed attempts, unless they were all.
    pub(crate) fn pause_after(&self, failed: u32) -> Option<Duration> {
        let pause = self.first_pause.saturating_mul(2u32.saturating_pow(failed - 1));
        (failed < self.attempts).then_some(pause.min(self.longest_pause))
    }
}

//! Exponential backoff.

use std::time::Duration;

/// Delays that double from `first` until they reach `max`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    attempts: u32,
}

impl Backoff {
    /// Starts at `first`.
    pub const fn new(first: Duration, max: Duration) -> Self {
        Self { first, max, attempts: 0 }
    }

    /// The delay after that many earlier ones.
    pub fn delay(&self, attempts: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(attempts)).min(self.max)
    }

    /// The delay that [`next_delay`](Self::next_delay) will return.
    pub fn peek(&self) -> Duration {
        self.delay(self.attempts)
    }

    /// Returns the current delay, and doubles the next.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.peek();
        self.attempts = self.attempts.saturating_add(1);
        delay
    }

    /// Starts again at `first`.
    pub fn reset(&mut self) {
        self.attempts = 0;
    }
}

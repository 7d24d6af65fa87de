//! How long to wait for a temporary fault to pass.

use std::time::Duration;

use exeunt_sys::Backoff;
use tokio::time::Instant;

/// A delay doubles until it is this long.
const LONGEST_DELAY: Duration = Duration::from_secs(120);

/// Exponential backoff with jitter, for a limited time.
#[derive(Debug, Clone, Copy)]
pub(super) struct Retry {
    delays: Backoff,
    /// For how long one run of faults is retried.
    pub limit: Duration,
    since: Option<Instant>,
}

impl Retry {
    pub(super) fn new(delay: Duration, limit: Duration) -> Self {
        let delays = Backoff::new(delay.max(Duration::from_millis(1)), LONGEST_DELAY.max(delay));
        Self { delays, limit, since: None }
    }

    /// The delay before the next try, or `None` once the limit has passed.
    pub(super) fn next(&mut self, now: Instant) -> Option<Duration> {
        let left = self.limit.saturating_sub(now - *self.since.get_or_insert(now));
        let delay = self.delays.next_delay();
        // Agents that share an account meet its limit together, and should not come back together.
        (!left.is_zero()).then(|| (delay - delay / 1000 * fastrand::u32(..250)).min(left))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_cap_and_end_at_the_limit() {
        let (start, limit) = (Instant::now(), Duration::from_secs(3600));
        let (mut backoff, mut now) = (Retry::new(Duration::from_secs(2), limit), start);
        let mut nominal = Duration::from_secs(2);
        while let Some(delay) = backoff.next(now) {
            now += delay;
            assert!(delay <= nominal && (delay >= nominal * 3 / 4 || now - start == limit));
            nominal = (nominal * 2).min(LONGEST_DELAY);
        }
        assert_eq!(now - start, limit);
    }
}

//! Whether and when to start a process again.

use std::time::Duration;

use exeunt_sys::Backoff;

/// When a child is started again, and how soon.
///
/// The pause doubles with each consecutive restart: by default from 100 ms to at most 30 s, for at
/// most 10 restarts. A generation that runs for a minute resets the count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Restart {
    when: When,
    backoff: Backoff,
    max_consecutive: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum When {
    Never,
    OnFailure,
    Always,
}

/// A generation that has run this long resets the count of consecutive restarts.
const STABLE_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Decision {
    NoRestart,
    After(Duration),
    Exhausted,
}

impl Restart {
    /// It runs once.
    pub const NEVER: Self = Self {
        when: When::Never,
        backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(30)),
        max_consecutive: 10,
    };
    /// After a code other than zero, a signal, or a restart that failed to launch.
    pub const ON_FAILURE: Self = Self { when: When::OnFailure, ..Self::NEVER };
    /// After any exit that no stop caused.
    pub const ALWAYS: Self = Self { when: When::Always, ..Self::NEVER };

    /// Sets the first pause and the longest.
    pub const fn backoff(self, first_delay: Duration, max_delay: Duration) -> Self {
        Self { backoff: Backoff::new(first_delay, max_delay), ..self }
    }

    /// Sets how many restarts in a row are made before giving up.
    pub const fn at_most(self, max_consecutive: u32) -> Self {
        Self { max_consecutive, ..self }
    }

    /// Decides what follows an exit, and updates the count of consecutive restarts.
    pub(super) fn decide(
        &self,
        consecutive: &mut u32,
        succeeded: bool,
        ran_for: Duration,
    ) -> Decision {
        match (self.when, succeeded) {
            (When::Never, _) | (When::OnFailure, true) => return Decision::NoRestart,
            (When::Always, _) | (When::OnFailure, false) => {}
        }
        if ran_for >= STABLE_AFTER {
            *consecutive = 0;
        }
        if *consecutive >= self.max_consecutive {
            return Decision::Exhausted;
        }
        *consecutive += 1;
        Decision::After(self.backoff.delay(*consecutive - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is whether it succeeded, its length in seconds, and what must follow.
    fn check(policy: Restart, runs: &[(bool, u64, &str)]) {
        let mut consecutive = 0;
        for &(succeeded, seconds, expected) in runs {
            let decision = policy.decide(&mut consecutive, succeeded, Duration::from_secs(seconds));
            assert_eq!(format!("{decision:?}"), expected);
        }
    }

    #[test]
    fn each_policy_restarts_after_what_it_names() {
        check(Restart::NEVER, &[(false, 0, "NoRestart"), (true, 0, "NoRestart")]);
        check(Restart::ON_FAILURE, &[(false, 0, "After(100ms)"), (true, 0, "NoRestart")]);
        check(Restart::ALWAYS, &[(false, 0, "After(100ms)"), (true, 0, "After(200ms)")]);
    }

    #[test]
    fn the_pause_doubles_up_to_its_cap_and_the_restarts_run_out() {
        let policy = Restart::ALWAYS.backoff(Duration::from_secs(1), Duration::from_secs(3));
        let runs =
            ["After(1s)", "After(2s)", "After(3s)", "Exhausted"].map(|next| (false, 0, next));
        check(policy.at_most(3), &runs);
    }

    #[test]
    fn a_long_run_resets_the_count() {
        let runs =
            [(false, 0, "After(100ms)"), (false, 60, "After(100ms)"), (false, 59, "Exhausted")];
        check(Restart::ALWAYS.at_most(1), &runs);
    }

    #[test]
    fn a_high_count_does_not_overflow() {
        let decision = Restart::ALWAYS.at_most(u32::MAX).decide(&mut 5000, false, Duration::ZERO);
        assert_eq!(decision, Decision::After(Duration::from_secs(30)));
    }
}

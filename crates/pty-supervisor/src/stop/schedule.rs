//! What a stop does next. There is no clock and no system call here.

use std::time::Duration;

/// How long a process may take to die of a `KILL`. Freeing a large address space takes seconds.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a `KILL` that is refused is tried again.
const REFUSAL_TIMEOUT: Duration = Duration::from_millis(500);
/// On a busy machine one scan can outlast either timeout, so at least this many rounds are made.
const MIN_ROUNDS: u32 = 3;
/// The pause between two scans is a quarter of the time spent waiting so far, within these bounds.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// What the latest scan of the tree found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TreeState {
    /// All of it has been seen to be gone.
    Nothing,
    /// Something is there, or may be.
    Something,
    /// All that is there has refused its last `KILL`.
    Refusing,
    /// Something is there that may be unrelated, and so must not be signalled.
    Untraceable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// Look again after a pause.
    Wait(Duration),
    /// Kill all that is there, and look again after a pause.
    Kill(Duration),
    Finish,
}

/// Times count from the first signal, so that no grace is long enough to overflow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Grace { until: Duration },
    Killing { since: Duration, rounds: u32 },
}

impl Phase {
    pub(super) fn is_in_grace(self, now: Duration) -> bool {
        matches!(self, Self::Grace { until } if now < until)
    }

    pub(super) fn step(self, state: TreeState, now: Duration) -> (Self, Action) {
        use {Action::*, Phase::*, TreeState::*};
        let pause = |waited: Duration| (waited / 4).clamp(MIN_PAUSE, MAX_PAUSE);
        match (self, state) {
            (Grace { .. } | Killing { .. }, Nothing | Untraceable) => (self, Finish),
            (Grace { until }, Something | Refusing) if now < until => {
                (self, Wait(pause(now).min(until - now)))
            }
            // The kill's timeout starts now, however late this scan is.
            (Grace { .. }, Something | Refusing) => {
                (Killing { since: now, rounds: 1 }, Kill(MIN_PAUSE))
            }
            (Killing { since, rounds }, Something | Refusing) => {
                let timeout = if state == Refusing { REFUSAL_TIMEOUT } else { KILL_TIMEOUT };
                let waited = now.saturating_sub(since);
                if waited >= timeout && rounds >= MIN_ROUNDS {
                    (self, Finish)
                } else {
                    (Killing { since, rounds: rounds + 1 }, Kill(pause(waited)))
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TreeState::*;
    use super::*;

    /// Each step is the millisecond of a look, what it found, and what must follow.
    fn check(grace: Duration, steps: &[(u64, TreeState, &str)]) {
        let mut phase = Phase::Grace { until: grace };
        for &(millisecond, state, expected) in steps {
            let action;
            (phase, action) = phase.step(state, Duration::from_millis(millisecond));
            assert_eq!(format!("{action:?}"), expected, "at {millisecond} ms");
        }
    }

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_tree_that_goes_quietly_is_never_killed() {
        check(SECOND, &[(0, Something, "Wait(1ms)"), (1000, Nothing, "Finish")]);
    }

    #[test]
    fn no_pause_overshoots_the_grace() {
        check(SECOND, &[(997, Something, "Wait(3ms)"), (1000, Something, "Kill(1ms)")]);
    }

    #[test]
    fn a_late_look_still_kills_before_it_gives_up() {
        let steps = [
            (60_000, Something, "Kill(1ms)"),
            (60_001, Something, "Kill(1ms)"),
            (64_999, Something, "Kill(50ms)"),
            (65_000, Something, "Finish"),
        ];
        check(SECOND, &steps);
    }

    #[test]
    fn a_refused_kill_is_tried_again_and_then_given_up() {
        let steps = [
            (1000, Something, "Kill(1ms)"),
            (1008, Refusing, "Kill(2ms)"),
            (1016, Refusing, "Kill(4ms)"),
            (1499, Refusing, "Kill(50ms)"),
            (1500, Refusing, "Finish"),
        ];
        check(SECOND, &steps);
    }

    #[test]
    fn slow_looks_do_not_use_up_the_retries() {
        let steps = [
            (1000, Something, "Kill(1ms)"),
            (10_000, Refusing, "Kill(50ms)"),
            (20_000, Refusing, "Kill(50ms)"),
            (30_000, Refusing, "Finish"),
        ];
        check(SECOND, &steps);
    }

    #[test]
    fn an_endless_grace_does_not_overflow() {
        check(Duration::MAX, &[(u64::MAX, Something, "Wait(50ms)")]);
    }
}

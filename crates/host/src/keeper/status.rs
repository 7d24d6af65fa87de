//! A worker's status: its own reports, what rules infer from its screen, and whether it can be prompted.
//!
//! [`inference`](super::inference) decides when the screen is looked at.

use std::collections::VecDeque;
use std::time::Duration;

use exeunt_screen::{ProgramStatus, State};
use tokio::time::Instant;

use crate::backend::{Rules, ScreenText};
use crate::home::Reports;

/// The most changes of status that are queued for the journal. Older ones are dropped.
pub(super) const MAX_PENDING_CHANGES: usize = 16;
/// An inference must hold for this long to count, so that a half-drawn screen changes nothing.
const SETTLE_TIME: Duration = Duration::from_millis(250);
/// A synchronized update that is open for longer than this is read as it stands.
pub(super) const FRAME_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a program gets to respond to a line or an answer, before it can be prompted anyway.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
/// A result that shows after a prompt ends its turn once no work has shown for this long.
const RESULT_TIME: Duration = Duration::from_secs(2);
/// How many cells may be read frame by frame, in search of the response to one input.
const RESPONSE_CELLS: usize = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct Status {
    reports: Reports,
    changes: Option<VecDeque<Option<ProgramStatus>>>,
    rules: Option<Rules>,
    own: Option<ProgramStatus>,
    /// Present only while it takes the place of `own`.
    inferred: Option<ProgramStatus>,
    /// An inference that differs from `inferred`, and when it was first made.
    candidate: Option<(Option<ProgramStatus>, Instant)>,
    drawing_since: Option<Instant>,
    /// It has been working or blocked, and has not come to rest since.
    is_in_turn: bool,
    response: Option<Response>,
    silent_turn: SilentTurn,
}

/// The program has been given input, and its status does not show that yet.
#[derive(Debug)]
struct Response {
    until: Instant,
    cells_left: usize,
}

/// A turn may be over before the program has shown or reported any work. Claude Code then draws the
/// prompt and the reply in one frame, and does not repeat that it is `done`.
#[derive(Debug, Default, Clone, Copy)]
enum SilentTurn {
    #[default]
    Impossible,
    /// A prompt was submitted, and no `done` or `error` rule matches.
    Possible,
    ResultSince(Instant),
}

/// Whether a prompt may be typed.
#[derive(Debug)]
pub(super) enum Readiness {
    Ready,
    /// It is starting or working, or its status is about to change.
    Busy,
    Blocked(ProgramStatus),
}

impl Status {
    pub(super) fn new(rules: Option<Rules>) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Goes on from the reports that a dead keeper has stored.
    pub(super) fn resume(&mut self, reports: Reports) {
        self.inferred = reports.current(true).filter(|status| status.inferred).cloned();
        self.own = reports.newest_own().filter(|status| status.state != State::Clear).cloned();
        self.is_in_turn = matches!(self.state(), Some(State::Working | State::Blocked));
        self.reports = reports;
    }

    pub(super) fn has_rules(&self) -> bool {
        self.rules.is_some()
    }

    /// Records the program's own report.
    pub(super) fn report(&mut self, offset: u64, status: &ProgramStatus) {
        self.own = Some(status.clone()).filter(|status| status.state != State::Clear);
        self.inferred = self.inferred.take().filter(|inferred| self.counts(inferred));
        match self.inferred.clone() {
            // A waiter expects the stored reports to reach as far as the program's newest.
            Some(inferred) => self.record(offset, &inferred, false),
            None => self.record(offset, status, matches!(status.state, State::Done | State::Error)),
        }
    }

    /// Applies the rules to the screen. Says whether the status changed.
    pub(super) fn scan(&mut self, offset: u64, frame: &ScreenText, now: Instant) -> bool {
        if !frame.is_drawing {
            self.drawing_since = None;
        } else if now < *self.drawing_since.get_or_insert(now) + FRAME_TIMEOUT {
            return false;
        }
        if self.ends_silent_turn(offset, frame, now) {
            return true;
        }
        let seen = self.infer(frame);
        let since = match self.candidate.take() {
            _ if seen == self.inferred => return false,
            Some((candidate, since)) if candidate == seen => since,
            Some(_) | None => now,
        };
        if now < since + SETTLE_TIME {
            self.candidate = Some((seen, since));
            return false;
        }
        self.adopt(offset, seen);
        true
    }

    /// Whether another [`scan`](Self::scan) could change the status, though no more output comes.
    pub(super) fn is_unsettled(&self, now: Instant) -> bool {
        // Twice the timeout, so that a scan falls past it.
        let is_in_frame = self.drawing_since.is_some_and(|since| now < since + 2 * FRAME_TIMEOUT);
        self.candidate.is_some()
            || is_in_frame
            || matches!(self.silent_turn, SilentTurn::ResultSince(_))
    }

    /// Notes that a script is about to submit a line, or to press a key in a dialog.
    pub(super) fn expect_response(&mut self, is_line: bool, now: Instant) {
        if is_line || self.state() == Some(State::Blocked) {
            let until = now + RESPONSE_TIMEOUT;
            self.response = Some(Response { until, cells_left: RESPONSE_CELLS });
        }
    }

    /// Whether each frame is to be [checked](Self::check_frame), since a short turn may show in only one.
    pub(super) fn wants_each_frame(&self) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.can_infer(State::Working))
            && self.state() != Some(State::Working)
            && self
                .response
                .as_ref()
                .is_some_and(|it| it.cells_left > 0 && Instant::now() < it.until)
    }

    /// Adopts `working` as soon as one frame shows it. Says whether the status changed.
    pub(super) fn check_frame(&mut self, offset: u64, frame: &ScreenText, cells: usize) -> bool {
        if let Some(response) = &mut self.response {
            response.cells_left = response.cells_left.saturating_sub(cells);
        }
        let working = self.infer(frame).filter(|seen| seen.state == State::Working);
        let has_begun = working.is_some();
        if has_begun {
            self.adopt(offset, working);
        }
        has_begun
    }

    /// `frame` is the screen as it is now, which the status may not show yet.
    pub(super) fn readiness(&self, frame: Option<&ScreenText>, now: Instant) -> Readiness {
        let is_changing = self.response.as_ref().is_some_and(|response| now < response.until)
            || frame.is_some_and(|frame| self.infer(frame) != self.inferred);
        match self.current() {
            Some(status) if !is_changing && status.state == State::Blocked => {
                Readiness::Blocked(status.clone())
            }
            Some(status) if !is_changing && status.state != State::Working => Readiness::Ready,
            Some(_) | None => Readiness::Busy,
        }
    }

    /// Notes that a prompt's Enter comes next. Refuses if a dialog shows, however briefly it has.
    pub(super) fn begin_turn(&mut self, frame: Option<&ScreenText>) -> bool {
        let seen = frame.and_then(|frame| self.infer(frame));
        if seen.as_ref().or(self.own.as_ref()).is_some_and(|it| it.state == State::Blocked) {
            return false;
        }
        self.silent_turn = match frame.is_some_and(|frame| self.result(frame).is_none()) {
            true => SilentTurn::Possible,
            false => SilentTurn::Impossible,
        };
        true
    }

    /// The reports and the changes among them, if there have been any since the last call.
    pub(super) fn take_changes(&mut self) -> Option<(Reports, VecDeque<Option<ProgramStatus>>)> {
        self.changes.take().map(|changes| (self.reports.clone(), changes))
    }

    fn current(&self) -> Option<&ProgramStatus> {
        self.inferred.as_ref().or(self.own.as_ref())
    }

    fn state(&self) -> Option<State> {
        self.current().map(|status| status.state)
    }

    fn infer(&self, frame: &ScreenText) -> Option<ProgramStatus> {
        self.rules.as_ref()?.infer(frame).filter(|it| self.counts(it)).cloned()
    }

    fn result(&self, frame: &ScreenText) -> Option<ProgramStatus> {
        let seen = self.rules.as_ref()?.infer(frame)?;
        matches!(seen.state, State::Done | State::Error).then(|| seen.clone())
    }

    fn ends_silent_turn(&mut self, offset: u64, frame: &ScreenText, now: Instant) -> bool {
        let since = match self.silent_turn {
            SilentTurn::Impossible => return false,
            SilentTurn::Possible => now,
            SilentTurn::ResultSince(since) => since,
        };
        match self.result(frame) {
            None => self.silent_turn = SilentTurn::Possible,
            Some(_) if now < since + RESULT_TIME => {
                self.silent_turn = SilentTurn::ResultSince(since)
            }
            Some(result) => {
                self.record(offset, &result, true);
                return true;
            }
        }
        false
    }

    /// The program's own report wins, but for a dialog that opens while it says that it is at rest.
    /// Claude Code and Codex report none of their menus.
    fn counts(&self, inferred: &ProgramStatus) -> bool {
        self.own.as_ref().is_none_or(|own| {
            inferred.state == State::Blocked
                && !matches!(own.state, State::Working | State::Blocked)
        })
    }

    fn adopt(&mut self, offset: u64, inferred: Option<ProgramStatus>) {
        (self.inferred, self.candidate) = (inferred, None);
        let status = self.current().cloned().unwrap_or(State::Clear.into());
        self.record(offset, &status, false);
    }

    /// `is_result` says that the program reports the end of some work, which it need not have announced.
    fn record(&mut self, offset: u64, status: &ProgramStatus, is_result: bool) {
        let is_change = self.reports.would_change(status);
        let (ends_turn, is_in_turn) = match status.state {
            State::Working => (false, true),
            State::Blocked => (is_change, true),
            State::Clear => (false, self.is_in_turn),
            _ => (self.is_in_turn || is_result, false),
        };
        self.is_in_turn = is_in_turn;
        if ends_turn || status.state == State::Working {
            (self.response, self.silent_turn) = (None, SilentTurn::Impossible);
        }
        self.reports.note(offset, status, ends_turn);
        let changes = self.changes.get_or_insert_default();
        if is_change {
            changes.push_back(Some(status.clone()).filter(|status| status.state != State::Clear));
            changes.drain(..changes.len().saturating_sub(MAX_PENDING_CHANGES));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StatusRule;

    fn status() -> Status {
        Status::new(Rules::compile(&[StatusRule::screen(State::Blocked, "Sure")]).unwrap())
    }

    /// Text that ends in `…` is still being drawn.
    fn frame(text: &str) -> ScreenText {
        let (title, is_drawing) = (String::new(), text.ends_with('…'));
        ScreenText { title, text: text.to_owned(), cursor_line: 0, is_drawing }
    }

    /// Each look is (millisecond, screen). Gives the times at which the status changed.
    fn changes(looks: &[(u64, &str)]) -> Vec<u64> {
        let (mut status, began) = (status(), Instant::now());
        let changed = looks.iter().filter(|&&(at, text)| {
            status.scan(at, &frame(text), began + Duration::from_millis(at))
        });
        changed.map(|&(at, _)| at).collect()
    }

    #[test]
    fn a_screen_that_passes_changes_nothing() {
        assert_eq!(
            changes(&[(0, "Sure"), (200, ""), (300, "Sure"), (400, "Sure"), (500, "")]),
            [0; 0]
        );
        assert_eq!(
            changes(&[(0, "Sure"), (300, "Sure"), (400, ""), (500, "Sure"), (900, "Sure")]),
            [300]
        );
    }

    #[test]
    fn a_dialog_keeps_a_prompt_out_before_it_is_the_status() {
        let mut status = status();
        status.report(1, &State::Idle.into());
        let readiness = |text| status.readiness(Some(&frame(text)), Instant::now());
        assert!(matches!(readiness(""), Readiness::Ready));
        assert!(matches!(readiness("Sure"), Readiness::Busy));
    }

    #[test]
    fn a_frame_is_not_read_until_it_ends_or_times_out() {
        assert_eq!(changes(&[(0, "Sure…"), (400, "Sure…"), (800, "Sure…"), (900, "")]), [0; 0]);
        assert_eq!(changes(&[(0, "Sure…"), (1000, "Sure…"), (1300, "Sure…")]), [1300]);
    }
}

//! What a terminal's output asks of its keeper: answers, status reports and notifications.
//!
//! A successor finds them again in the log, and acts on those that the dead keeper had not.

use std::mem;
use std::path::Path;

use exeunt_detached::report;
use exeunt_screen::Notification;
use exeunt_sys::fs::StorageError;

use super::{Fanout, Status};
use crate::holder::{Field, Shared};
use crate::home::Reports;
use crate::terminal::{FeedResult, Playback, Played};

/// A worker that asks without reading the answers loses those past this.
const MAX_ANSWERS: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Effects {
    answers: Vec<u8>,
    /// The last one that came with nobody attached, and whether somebody has attached since.
    notification: Option<(Notification, bool)>,
    shared: Shared,
}

/// The new end of the log, and whether the output held a query, a status report or a notification.
#[derive(Default)]
pub(in crate::keeper) struct Written {
    pub end: u64,
    pub asked: bool,
    pub reported: bool,
    pub notified: bool,
}

impl Effects {
    pub(super) fn new(shared: Shared) -> Self {
        Self { answers: Vec::new(), notification: None, shared }
    }

    /// Takes those of the output that ends at `written.end`.
    pub(super) fn take(
        &mut self,
        fed: &FeedResult<'_>,
        status: &mut Status,
        is_viewed: bool,
        written: &mut Written,
    ) {
        self.answer(fed.answers);
        fed.reports.iter().for_each(|report| status.report(written.end, report));
        match fed.notification {
            Some(_) if is_viewed => self.shared.set(Field::Notified, written.end),
            Some(notification) => {
                let said = self
                    .notification
                    .take()
                    .filter(|(_, is_seen)| notification.is_bell() && !is_seen);
                self.notification = said.or_else(|| Some((notification.clone(), false)));
                written.notified = true;
            }
            None => {}
        }
        written.asked |= !fed.answers.is_empty();
        written.reported |= !fed.reports.is_empty();
    }

    pub(super) fn answer(&mut self, answers: &[u8]) {
        if self.answers.len() + answers.len() <= MAX_ANSWERS {
            self.answers.extend_from_slice(answers);
        }
    }

    pub(super) fn has_answers(&self) -> bool {
        !self.answers.is_empty()
    }

    /// They count as given from now, since a second answer would be typed into the program.
    pub(super) fn take_answers(&mut self, end: u64) -> Vec<u8> {
        if self.has_answers() {
            self.shared.set(Field::Answered, end);
        }
        mem::take(&mut self.answers)
    }

    pub(super) fn take_notification(&mut self, end: u64) -> Option<(Notification, bool)> {
        self.notification.take().inspect(|_| self.shared.set(Field::Notified, end))
    }

    pub(super) fn note_attach(&mut self) {
        self.notification.iter_mut().for_each(|(_, is_seen)| *is_seen = true);
    }
}

impl Fanout {
    /// Catches up with the log in `dir`, which ends at `end`, and with the stored reports.
    pub(in crate::keeper) fn recover(&mut self, dir: &Path, end: u64, reports: Reports) -> Written {
        let (mut written, reported) = (Written::default(), reports.end());
        self.status.resume(reports);
        if self.terminal.is_some() {
            report(self.terminal_log.resume(), "list the checkpoints");
            report(self.play_back(dir, end, reported, &mut written), "restore the screen");
        }
        self.end = end;
        Written { end, ..written }
    }

    fn play_back(
        &mut self,
        dir: &Path,
        end: u64,
        reported: u64,
        written: &mut Written,
    ) -> Result<(), StorageError> {
        let [answered, notified] =
            [Field::Answered, Field::Notified].map(|it| self.effects.shared.get(it));
        let mut playback = Playback::open(dir, end..end, true)?;
        playback.terminal.as_mut().and_then(|terminal| terminal.set_appearance(self.appearance));
        let mut take = |played: Played<'_>| {
            let Played::Output(_, offsets, fed) = played else { return };
            let is_past = |offset| offsets.start >= offset;
            let undone = FeedResult {
                answers: if is_past(answered) { fed.answers } else { &[] },
                reports: if is_past(reported) { fed.reports } else { &[] },
                notification: fed.notification.filter(|_| is_past(notified)),
                ..fed
            };
            written.end = offsets.end;
            self.effects.take(&undone, &mut self.status, false, written);
        };
        while playback.step(&[answered, reported, notified], &mut take)? {}
        if let Some(size) = playback.size {
            (self.terminal, self.size) = (playback.terminal, Some(size));
        }
        Ok(())
    }
}

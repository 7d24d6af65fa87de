//! The results of feeding a screen.

use crate::{Notification, ProgramStatus};

/// The room that a buffer keeps after a burst.
const IDLE_ROOM: usize = 128 * 1024;

/// The results of the last [`Screen::feed`](crate::Screen::feed). Reuse one to keep its buffers.
#[derive(Debug, Clone, Default)]
pub struct Effects {
    pub(super) replies: Vec<u8>,
    pub(super) reports: Vec<ProgramStatus>,
    pub(super) cursor_asked: bool,
    pub(super) notification: Option<Notification>,
    shown: Vec<u8>,
    unviewed: bool,
}

impl Effects {
    /// Empty effects, which collect [`shown`](Self::shown).
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn unviewed() -> Self {
        Self { unviewed: true, ..Self::default() }
    }

    /// Says whether anybody views. While nobody does, [`shown`](Self::shown) is empty and costs
    /// nothing. It may be switched between any two feeds.
    pub fn set_viewed(&mut self, viewed: bool) {
        self.unviewed = !viewed;
        if !viewed {
            self.shown = Vec::new();
        }
    }

    /// The answers to the program's queries, to be written to its input.
    pub fn replies(&self) -> &[u8] {
        &self.replies
    }

    /// The output for viewers: without queries, and never ending within a sequence or character.
    pub fn shown(&self) -> &[u8] {
        &self.shown
    }

    /// The program's status reports, in order. One that is withdrawn is followed by
    /// [`State::Clear`](crate::State::Clear).
    pub fn reports(&self) -> &[ProgramStatus] {
        &self.reports
    }

    /// The last notification that the program sent, or else a bell that it rang.
    pub fn notification(&self) -> Option<&Notification> {
        self.notification.as_ref()
    }

    /// Whether the program asked where the cursor is.
    pub fn cursor_asked(&self) -> bool {
        self.cursor_asked
    }

    #[inline]
    pub(super) fn show(&mut self, bytes: &[u8]) {
        if !self.unviewed {
            self.shown.extend_from_slice(bytes);
        }
    }

    pub(super) fn clear(&mut self) {
        self.shown.clear();
        self.shown.shrink_to(IDLE_ROOM);
        (self.replies, self.reports, self.cursor_asked) = (Vec::new(), Vec::new(), false);
        self.notification = None;
    }
}

//! A worker's terminal as the emulator has it, live or brought back from the log.

#[cfg_attr(not(feature = "emulator"), path = "no_emulator.rs")]
mod emulator;
mod playback;

use exeunt_screen::{Notification, ProgramStatus};

pub(crate) use emulator::Terminal;
pub(crate) use playback::{Playback, Played};

/// The emulator's results for one read.
#[derive(Default)]
pub(crate) struct FeedResult<'a> {
    pub shown: &'a [u8],
    pub answers: &'a [u8],
    pub reports: &'a [ProgramStatus],
    pub notification: Option<&'a Notification>,
    /// The program asked where the cursor is on the main screen.
    pub row_asked: bool,
}

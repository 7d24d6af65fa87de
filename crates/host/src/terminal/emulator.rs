//! The emulator, wrapped so that a panic in it cannot affect the log or the receipt.

use exeunt_detached::report;
use exeunt_error_boundary::catch;
use exeunt_screen::{Appearance, Checkpoint, Effects, InputModes, Screen, Size, Snapshot};

use super::FeedResult;
use crate::backend::ScreenText;
use crate::failpoint;
use crate::protocol::RepaintInfo;

/// Each method gives `None` once the emulator has panicked.
#[derive(Debug)]
pub(crate) struct Terminal {
    screen: Option<Screen>,
    effects: Effects,
}

impl Terminal {
    pub(crate) fn new(size: Size) -> Option<Self> {
        Some(Self { screen: Some(Screen::new(size)), effects: Effects::new() })
    }

    pub(crate) fn resume(from: &Checkpoint) -> Option<Self> {
        let screen = report(catch(|| Screen::resume(from)), "terminal emulator");
        Some(Self { screen, effects: Effects::new() })
    }

    pub(crate) fn feed(&mut self, bytes: &[u8], viewed: bool) -> Option<FeedResult<'_>> {
        self.effects.set_viewed(viewed);
        let row_asked = self.with(|screen, effects| {
            failpoint::reach("emulator");
            screen.feed(bytes, effects);
            // The alternate screen begins blank, so its rows are the same for everybody.
            effects.cursor_asked() && !screen.is_alternate()
        })?;
        let effects = &self.effects;
        Some(FeedResult {
            shown: effects.shown(),
            answers: effects.replies(),
            reports: effects.reports(),
            notification: effects.notification(),
            row_asked,
        })
    }

    pub(crate) fn resize(&mut self, size: Size) {
        self.with(|screen, _| screen.resize(size));
    }

    pub(crate) fn set_appearance(&mut self, appearance: Appearance) -> Option<&'static [u8]> {
        self.with(|screen, _| screen.set_appearance(appearance))?
    }

    pub(crate) fn checkpoint(&mut self, offset: u64) -> Option<Checkpoint> {
        self.with(|screen, _| screen.checkpoint(offset))?
    }

    pub(crate) fn restore(&mut self, offset: u64) -> Option<(RepaintInfo, Vec<u8>)> {
        self.with(|screen, _| {
            let paint = screen.restore();
            (RepaintInfo { offset, size: screen.size(), len: paint.len() }, paint)
        })
    }

    pub(crate) fn snapshot(&mut self) -> Option<Snapshot> {
        self.with(|screen, _| screen.snapshot())
    }

    pub(crate) fn frame(&mut self) -> Option<ScreenText> {
        self.with(|screen, _| ScreenText {
            title: screen.title().unwrap_or_default().to_owned(),
            text: screen.text(),
            cursor_line: screen.cursor_line(),
            is_drawing: screen.is_drawing(),
        })
    }

    pub(crate) fn is_drawing(&self) -> bool {
        self.screen.as_ref().is_some_and(Screen::is_drawing)
    }

    pub(crate) fn input_modes(&mut self) -> Option<InputModes> {
        self.with(|screen, _| screen.input_modes())
    }

    fn with<T>(&mut self, call: impl FnOnce(&mut Screen, &mut Effects) -> T) -> Option<T> {
        let (screen, effects) = (self.screen.as_mut()?, &mut self.effects);
        let result = report(catch(|| call(screen, effects)), "terminal emulator");
        if result.is_none() {
            self.screen = None;
        }
        result
    }
}

//! A build without the emulator has no screens. Output is logged and passed on as it is.

use exeunt_screen::{Appearance, Checkpoint, InputModes, Size, Snapshot};

use super::FeedResult;
use crate::backend::ScreenText;
use crate::protocol::RepaintInfo;

#[derive(Debug)]
pub(super) enum Terminal {}

impl Terminal {
    pub(super) fn new(_size: Size) -> Option<Self> {
        None
    }

    pub(super) fn feed(&mut self, _bytes: &[u8], _viewed: bool) -> Option<FeedResult<'_>> {
        match *self {}
    }

    pub(super) fn resize(&mut self, _size: Size) {
        match *self {}
    }

    pub(super) fn set_appearance(&mut self, _appearance: Appearance) -> Option<&'static [u8]> {
        match *self {}
    }

    pub(super) fn checkpoint(&mut self, _offset: u64) -> Option<Checkpoint> {
        match *self {}
    }

    pub(super) fn restore(&mut self, _offset: u64) -> Option<(RepaintInfo, Vec<u8>)> {
        match *self {}
    }

    pub(super) fn snapshot(&mut self) -> Option<Snapshot> {
        match *self {}
    }

    pub(super) fn frame(&mut self) -> Option<ScreenText> {
        match *self {}
    }

    pub(super) fn is_drawing(&self) -> bool {
        match *self {}
    }

    pub(super) fn input_modes(&mut self) -> Option<InputModes> {
        match *self {}
    }
}

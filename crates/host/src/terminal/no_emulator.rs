//! A build without the emulator has no screens. Output is logged and passed on as it is.

use exeunt_screen::{Appearance, Checkpoint, InputModes, Size, Snapshot};

use super::FeedResult;
use crate::backend::ScreenText;
use crate::protocol::RepaintInfo;

#[derive(Debug)]
pub(crate) enum Terminal {}

impl Terminal {
    pub(crate) fn new(_size: Size) -> Option<Self> {
        None
    }

    pub(crate) fn resume(_from: &Checkpoint) -> Option<Self> {
        None
    }

    pub(crate) fn feed(&mut self, _bytes: &[u8], _viewed: bool) -> Option<FeedResult<'_>> {
        match *self {}
    }

    pub(crate) fn resize(&mut self, _size: Size) {
        match *self {}
    }

    pub(crate) fn set_appearance(&mut self, _appearance: Appearance) -> Option<&'static [u8]> {
        match *self {}
    }

    pub(crate) fn checkpoint(&mut self, _offset: u64) -> Option<Checkpoint> {
        match *self {}
    }

    pub(crate) fn restore(&mut self, _offset: u64) -> Option<(RepaintInfo, Vec<u8>)> {
        match *self {}
    }

    pub(crate) fn snapshot(&mut self) -> Option<Snapshot> {
        match *self {}
    }

    pub(crate) fn frame(&mut self) -> Option<ScreenText> {
        match *self {}
    }

    pub(crate) fn is_drawing(&self) -> bool {
        match *self {}
    }

    pub(crate) fn input_modes(&mut self) -> Option<InputModes> {
        match *self {}
    }
}

//! A terminal's state at one offset of its output, as data.

use crate::Size;

/// What it takes to render a log from the middle. It can be stored and read without the emulator.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Checkpoint {
    /// How many bytes of output came before it.
    pub offset: u64,
    /// The terminal's size.
    pub size: Size,
    /// The output that brings a new terminal of that size to this state, with the rows just above its screen.
    pub state: String,
    /// The lines above those rows, unless there were too many since the checkpoint before this one. A
    /// replay from that one then gives them.
    pub history: Option<History>,
}

/// Lines that have left a screen for good.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct History {
    /// The offset of the checkpoint whose history comes just before, or 0 if nothing does.
    pub since: u64,
    /// Their text, with colours, links and tabs, where a VT stands for each further cell of a tab. Each ends in `\n`, but the last may go on in the rows below.
    pub lines: String,
}

impl Checkpoint {
    /// A terminal of that size before any output.
    pub fn start(size: Size) -> Self {
        Self { offset: 0, size, state: String::new(), history: Some(History::default()) }
    }
}

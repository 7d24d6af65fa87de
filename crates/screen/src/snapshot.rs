//! A screen at one moment, as data.

use crate::Size;

/// What a screen shows. It can be stored and read without the emulator.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Snapshot {
    /// The size of the screen.
    pub size: Size,
    /// Where the cursor is.
    pub cursor: Cursor,
    /// The window title, which holds no control characters.
    pub title: Option<String>,
    /// Whether this is the alternate screen.
    pub alternate: bool,
    /// The text of the rows above the screen, oldest first, if any were asked for.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub history: Vec<String>,
    /// The text of every row, without trailing blanks.
    pub lines: Vec<String>,
    /// The history and the rows down to the last that shows anything, each ended by `\n`, with colours and
    /// attributes as SGR sequences. It holds no other sequence.
    pub ansi: String,
    /// The text to search: rows that wrapped are joined, and lines are separated by `\n`. Blanks
    /// before the cursor are kept, so that a prompt ends in its space.
    pub joined: String,
}

/// A cursor position, counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "ScreenCursor"))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Cursor {
    /// From the left.
    pub col: u16,
    /// From the top.
    pub row: u16,
    /// Whether the program shows it.
    pub visible: bool,
}

impl Snapshot {
    /// The history and the rows down to the last that has text, each ended by `\n`.
    pub fn text(&self) -> String {
        let used = self.lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
        self.history.iter().chain(&self.lines[..used]).flat_map(|line| [line, "\n"]).collect()
    }
}

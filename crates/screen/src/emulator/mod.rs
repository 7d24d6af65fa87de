//! The emulator, and what it gives to a program and its viewers.

mod canvas;
mod cells;
mod effects;
#[cfg(feature = "find")]
mod finder;
mod history;
mod modes;
mod paint;
mod palette;
mod query;
mod reflow;
mod report;
mod restore;
mod sgr;
mod strings;
mod terminal;

use std::fmt;

pub use effects::Effects;
#[cfg(feature = "find")]
pub use finder::ScreenFinder;
pub use history::{history, history_above};

use self::terminal::Terminal;
use crate::scan::Scanner;
use crate::{InputModes, ProgramStatus, Size, Snapshot};

/// A terminal emulator for one program. It keeps no scrollback.
///
/// ```
/// use exeunt_screen::{Effects, Screen, Size};
///
/// let mut screen = Screen::new(Size::default());
/// let mut effects = Effects::new();
/// screen.feed(b"ready\x1b[6n", &mut effects);
/// assert_eq!(effects.replies(), b"\x1b[1;6R");
/// assert_eq!(effects.shown(), b"ready");
/// assert_eq!(screen.snapshot().text(), "ready\n");
/// ```
pub struct Screen {
    size: Size,
    scanner: Scanner,
    /// Made at the first output, so that a silent program costs nothing.
    terminal: Option<Box<Terminal>>,
}

impl Screen {
    /// A blank screen. It allocates nothing until it is fed.
    pub fn new(size: Size) -> Self {
        Self { size, scanner: Scanner::default(), terminal: None }
    }

    /// The present size.
    pub fn size(&self) -> Size {
        self.size
    }

    /// Changes the size. The main screen is wrapped anew, and the alternate one is cropped.
    pub fn resize(&mut self, size: Size) {
        if size != self.size {
            self.size = size;
            if let Some(terminal) = &mut self.terminal {
                terminal.canvas.resize(size);
            }
        }
    }

    /// Takes the program's next output, which may be cut anywhere. What comes of it replaces the
    /// contents of `effects`.
    pub fn feed(&mut self, output: &[u8], effects: &mut Effects) {
        effects.clear();
        if !output.is_empty() {
            let terminal = self.terminal.get_or_insert_with(|| Terminal::new(self.size, 0).into());
            terminal.feed(&mut self.scanner, output, effects);
        }
    }

    /// The bytes that bring a terminal of this size to this state. They hold no query, and every
    /// later [`Effects::shown`] continues from them.
    ///
    /// They clear the terminal, and take its modes to be the defaults. To repaint a terminal that
    /// has shown this screen before, write [`Leave::undo`](crate::Leave::undo) first.
    pub fn restore(&self) -> Vec<u8> {
        self.look(restore::restore)
    }

    /// What the screen shows now.
    pub fn snapshot(&self) -> Snapshot {
        self.look(paint::snapshot)
    }

    /// The text of [`Snapshot::joined`], which costs less than a whole snapshot.
    pub fn text(&self) -> String {
        self.terminal.as_ref().map(|terminal| paint::joined(&terminal.canvas)).unwrap_or_default()
    }

    /// Which line of [`text`](Self::text) holds the cursor, counted from 0. It may lie past the last.
    pub fn cursor_line(&self) -> usize {
        self.terminal.as_ref().map_or(0, |terminal| paint::cursor_line(&terminal.canvas))
    }

    /// The window title.
    pub fn title(&self) -> Option<&str> {
        self.terminal.as_ref()?.titles.current.as_deref()
    }

    /// Whether the program has begun a synchronized update (mode 2026), and not yet ended it.
    pub fn is_drawing(&self) -> bool {
        self.terminal.as_ref().is_some_and(|it| it.modes.get(modes::SYNCHRONIZED) == Some(true))
    }

    /// Whether the alternate screen is showing.
    pub fn is_alternate(&self) -> bool {
        self.terminal.as_ref().is_some_and(|terminal| terminal.canvas.alternate.is_some())
    }

    /// The cursor's row on the main screen, showing or not, counted from 0.
    pub fn main_row(&self) -> u16 {
        self.terminal.as_ref().map_or(0, |it| it.canvas.main().cursor.point.line.0 as u16)
    }

    /// How the program wants its input encoded.
    pub fn input_modes(&self) -> InputModes {
        self.terminal.as_ref().map(|terminal| terminal.modes.input()).unwrap_or_default()
    }

    /// The program's report that holds now. Its state is never [`Clear`](crate::State::Clear).
    pub fn status(&self) -> Option<&ProgramStatus> {
        self.terminal.as_ref()?.status.current()
    }

    fn look<T>(&self, at: impl FnOnce(&Terminal) -> T) -> T {
        match &self.terminal {
            Some(terminal) => at(terminal),
            None => at(&Terminal::new(self.size, 0)),
        }
    }
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Screen").field("size", &self.size).finish_non_exhaustive()
    }
}

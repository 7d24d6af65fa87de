//! The emulator, and what it gives to a program and its viewers.

mod canvas;
mod cells;
mod effects;
#[cfg(feature = "find")]
mod finder;
mod graphemes;
mod links;
mod modes;
mod notifier;
mod paint;
mod palette;
mod query;
mod reflow;
mod replay;
mod report;
mod restore;
mod row;
mod scrollback;
mod snapshot;
mod strings;
mod style;
mod terminal;
mod transcript;

use std::collections::VecDeque;
use std::fmt;

pub use effects::Effects;
#[cfg(feature = "find")]
pub use finder::ScreenFinder;
pub use replay::{Replay, history};
pub use transcript::Transcript;

use self::terminal::Terminal;
use crate::scan::Scanner;
use crate::{Appearance, Checkpoint, History, InputModes, ProgramStatus, Size, Snapshot};

/// Checkpoints repeat the lines of those before them until there are this many bytes, so that a reader
/// can pass over the many that add little.
const MAX_REPEATED_LEN: usize = 4 << 10;

/// A terminal emulator for one program. Of its scrollback it holds only what a resize may take back.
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
    appearance: Appearance,
    scanner: Scanner,
    /// The offset from which its scrollback has collected lines.
    lines_since: u64,
    /// Made at the first output, so that a silent program costs nothing.
    terminal: Option<Box<Terminal>>,
}

impl Screen {
    /// The bytes that blank a terminal and put its cursor at the top, and add nothing to its scrollback.
    pub const CLEAR: &'static [u8] = restore::CLEAR.as_bytes();

    /// A blank screen. It allocates nothing until it is fed.
    pub fn new(size: Size) -> Self {
        let (appearance, scanner, lines_since, terminal) = Default::default();
        Self { size, appearance, scanner, lines_since, terminal }
    }

    /// The screen as it was at that checkpoint, to be fed what followed.
    pub fn resume(from: &Checkpoint) -> Self {
        let mut screen = Self { lines_since: from.offset, ..Self::new(from.size) };
        screen.feed(from.state.as_bytes(), &mut Effects::unviewed());
        if let Some(terminal) = &mut screen.terminal {
            terminal.canvas.scrollback.forget_lines();
        }
        screen
    }

    /// The present size.
    pub fn size(&self) -> Size {
        self.size
    }

    /// Changes the size. The main screen is wrapped anew with the rows above it, and the alternate one is cropped.
    pub fn resize(&mut self, size: Size) {
        self.size = size;
        if let Some(terminal) = &mut self.terminal {
            terminal.canvas.resize(size);
        }
    }

    /// Answers queries with a viewer's colours and cells from now on. What that leaves out stays as it was.
    ///
    /// Gives the report to write to a program that asked to be told of a change of theme.
    pub fn set_appearance(&mut self, appearance: Appearance) -> Option<&'static [u8]> {
        self.appearance = appearance.or(self.appearance);
        let terminal = self.terminal.as_mut()?;
        let before = std::mem::replace(&mut terminal.appearance, self.appearance);
        let is_due = before.background != self.appearance.background
            && terminal.modes.get(modes::THEME_REPORTS) == Some(true);
        is_due.then(|| terminal.theme().as_bytes())
    }

    /// Takes the program's next output, which may be cut anywhere. What comes of it replaces the
    /// contents of `effects`.
    pub fn feed(&mut self, output: &[u8], effects: &mut Effects) {
        effects.clear();
        if !output.is_empty() {
            let terminal = self.terminal.get_or_insert_with(|| {
                let mut terminal = Box::new(Terminal::new(self.size));
                terminal.appearance = self.appearance;
                terminal
            });
            terminal.feed(&mut self.scanner, output, effects);
        }
    }

    /// The bytes that bring a terminal of this size to this state. They hold no query, and every
    /// later [`Effects::shown`] continues from them.
    ///
    /// They clear the terminal, and take its modes to be the defaults. To repaint a terminal that
    /// has shown this screen before, write [`Leave::undo`](crate::Leave::undo) first.
    pub fn restore(&self) -> Vec<u8> {
        self.look(restore::restore).into_bytes()
    }

    /// Its state once it has been fed `offset` bytes, from which a [`Replay`] can go on. There is none in the
    /// middle of a sequence or a character.
    pub fn checkpoint(&mut self, offset: u64) -> Option<Checkpoint> {
        let terminal = self.terminal.as_mut().filter(|_| !self.scanner.is_unfinished())?;
        let state = restore::restore_below("", terminal, self.size.rows().into());
        let scrollback = &mut terminal.canvas.scrollback;
        let history = scrollback.lines.as_ref().map(|lines| History {
            since: if scrollback.was_erased { 0 } else { self.lines_since },
            lines: lines.out.clone(),
        });
        if history.as_ref().is_none_or(|history| history.lines.len() > MAX_REPEATED_LEN) {
            scrollback.forget_lines();
            self.lines_since = offset;
        }
        Some(Checkpoint { offset, size: self.size, state, history })
    }

    /// What the screen shows now.
    pub fn snapshot(&self) -> Snapshot {
        self.look(|terminal| snapshot::snapshot(terminal, &VecDeque::new()))
    }

    /// The text of [`Snapshot::joined`], which costs less than a whole snapshot.
    pub fn text(&self) -> String {
        self.terminal
            .as_ref()
            .map(|terminal| snapshot::joined(&terminal.canvas))
            .unwrap_or_default()
    }

    /// Which line of [`text`](Self::text) holds the cursor, counted from 0. It may lie past the last.
    pub fn cursor_line(&self) -> usize {
        self.terminal.as_ref().map_or(0, |terminal| snapshot::cursor_line(&terminal.canvas))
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
        self.terminal.as_ref().is_some_and(|terminal| terminal.canvas.is_alternate())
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
            None => at(&Terminal::new(self.size)),
        }
    }
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Screen").field("size", &self.size).finish_non_exhaustive()
    }
}

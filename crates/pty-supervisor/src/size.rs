//! The size of a terminal.

use rustix::termios::Winsize;

/// The size of a terminal, in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    /// The width.
    pub cols: u16,
    /// The height.
    pub rows: u16,
}

/// 80 columns by 24 rows.
impl Default for Size {
    fn default() -> Self {
        Self { cols: 80, rows: 24 }
    }
}

impl Size {
    /// Adds the size of the whole text area in pixels, which programs that draw images ask for.
    pub const fn with_pixels(self, pixel_width: u16, pixel_height: u16) -> WindowSize {
        WindowSize { cells: self, pixel_width, pixel_height }
    }
}

/// A [`Size`] with its pixels. Whatever takes one of the two takes the other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WindowSize {
    /// The size in characters.
    pub cells: Size,
    /// The width of the text area. Zero means unknown.
    pub pixel_width: u16,
    /// Its height.
    pub pixel_height: u16,
}

impl From<Size> for WindowSize {
    fn from(cells: Size) -> Self {
        cells.with_pixels(0, 0)
    }
}

impl WindowSize {
    pub(crate) fn to_winsize(self) -> Winsize {
        let Self { cells: Size { cols, rows }, pixel_width, pixel_height } = self;
        Winsize { ws_col: cols, ws_row: rows, ws_xpixel: pixel_width, ws_ypixel: pixel_height }
    }
}

//! How many cells a character takes.

use unicode_width::UnicodeWidthChar;

/// The width of a character that begins a grapheme, or 0 for one that cannot.
#[inline]
pub(crate) fn of(c: char) -> usize {
    // Terminals show a soft hyphen.
    if c == '\u{ad}' { 1 } else { c.width().unwrap_or(0).min(2) }
}

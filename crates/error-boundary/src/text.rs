//! Text that stays on one line, and within a size.

use std::fmt::{self, Write};

use crate::catch;

/// Ends text that was cut short.
pub(crate) const TRUNCATED: &str = "<truncated>";
const FORMATTER_FAILED: &str = "<formatter failed>";
const FORMATTER_PANICKED: &str = "<formatter panicked>";

/// The most that [`append`] adds beyond its limit.
pub(crate) const PLACEHOLDER_BYTES: usize = FORMATTER_PANICKED.len();

/// Shows `text` on one line, with every character that could control a terminal escaped.
///
/// Control characters (C0, DEL and C1), the Unicode line and paragraph separators and the
/// bidirectional controls are written as Rust escapes. A backslash is left alone, so escaping twice
/// changes nothing more; the result is for reading, not for parsing back.
///
/// ```
/// use exeunt_error_boundary::escaped;
///
/// assert_eq!(escaped("naïve\n\x1b[2J").to_string(), r"naïve\n\u{1b}[2J");
/// assert_eq!(format!("{:<6}|", escaped("a\tb")), r"a\tb  |");
/// ```
pub fn escaped(text: &str) -> Escaped<'_> {
    Escaped(text)
}

/// The [`Display`](fmt::Display) adapter that [`escaped`] returns. It honours width and precision.
#[derive(Debug, Clone, Copy)]
pub struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.contains(needs_escape) {
            return f.pad(self.0);
        }
        let mut shown = String::new();
        self.0.chars().for_each(|c| push_escaped(&mut shown, c));
        f.pad(&shown)
    }
}

fn needs_escape(c: char) -> bool {
    let separator = matches!(c, '\u{2028}' | '\u{2029}');
    let direction_mark = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}');
    let direction_override = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || separator || direction_mark || direction_override
}

fn push_escaped(text: &mut String, c: char) {
    if needs_escape(c) {
        text.extend(c.escape_default());
    } else {
        text.push(c);
    }
}

/// Adds at most `limit` bytes of `value` to `text`, escaped, whatever its formatters do.
///
/// Where the value is incomplete, a placeholder follows and says why.
pub(crate) fn append(text: &mut String, limit: usize, value: fmt::Arguments<'_>) {
    let mut out = Bounded { end: text.len() + limit, text, full: false };
    let formatted = catch(|| out.write_fmt(value));
    // A full buffer is checked first, because it may be what made the formatter fail or panic.
    out.text.push_str(match formatted {
        _ if out.full => TRUNCATED,
        Ok(Ok(())) => "",
        Ok(Err(fmt::Error)) => FORMATTER_FAILED,
        Err(_) => FORMATTER_PANICKED,
    });
}

/// Fails any write past `end`, which stops any formatter that propagates errors.
struct Bounded<'a> {
    text: &'a mut String,
    end: usize,
    full: bool,
}

impl Write for Bounded<'_> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        for c in piece.chars() {
            let before = self.text.len();
            push_escaped(self.text, c);
            self.full |= self.text.len() > self.end;
            if self.full {
                self.text.truncate(before);
                return Err(fmt::Error);
            }
        }
        Ok(())
    }
}

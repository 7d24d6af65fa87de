//! Keys, and their names.

use std::fmt;
use std::str::FromStr;

// The bits that xterm and kitty both use.
pub(super) const SHIFT: u8 = 1;
pub(super) const ALT: u8 = 2;
pub(super) const CTRL: u8 = 4;

const MODIFIERS: [(&str, u8); 9] = [
    ("C", CTRL),
    ("Ctrl", CTRL),
    ("Control", CTRL),
    ("M", ALT),
    ("A", ALT),
    ("Alt", ALT),
    ("Meta", ALT),
    ("S", SHIFT),
    ("Shift", SHIFT),
];

/// The first name of each key is the one that is printed.
const NAMES: [(&str, Code); 37] = [
    ("Enter", Code::Char('\r')),
    ("Return", Code::Char('\r')),
    ("Tab", Code::Char('\t')),
    ("Escape", Code::Char('\x1b')),
    ("Esc", Code::Char('\x1b')),
    ("Backspace", Code::Char('\x7f')),
    ("BSpace", Code::Char('\x7f')),
    ("Space", Code::Char(' ')),
    ("Up", Code::Cursor('A')),
    ("Down", Code::Cursor('B')),
    ("Right", Code::Cursor('C')),
    ("Left", Code::Cursor('D')),
    ("Home", Code::Cursor('H')),
    ("End", Code::Cursor('F')),
    ("Insert", Code::Tilde(2)),
    ("IC", Code::Tilde(2)),
    ("Delete", Code::Tilde(3)),
    ("Del", Code::Tilde(3)),
    ("DC", Code::Tilde(3)),
    ("PageUp", Code::Tilde(5)),
    ("PgUp", Code::Tilde(5)),
    ("PPage", Code::Tilde(5)),
    ("PageDown", Code::Tilde(6)),
    ("PgDn", Code::Tilde(6)),
    ("NPage", Code::Tilde(6)),
    ("F1", Code::Function('P')),
    ("F2", Code::Function('Q')),
    ("F3", Code::Function('R')),
    ("F4", Code::Function('S')),
    ("F5", Code::Tilde(15)),
    ("F6", Code::Tilde(17)),
    ("F7", Code::Tilde(18)),
    ("F8", Code::Tilde(19)),
    ("F9", Code::Tilde(20)),
    ("F10", Code::Tilde(21)),
    ("F11", Code::Tilde(23)),
    ("F12", Code::Tilde(24)),
];

/// A key with its modifiers, such as `Enter`, `C-c`, `M-x`, `S-Up`, `F5` or `q`.
///
/// Names and modifiers ignore case. `C-C` is `C-c`; with Shift it is `C-S-c`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "String", into = "String"))]
pub struct Key {
    pub(super) code: Code,
    pub(super) modifiers: u8,
}

/// A key, by the shape of its encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Code {
    /// Never an upper-case ASCII letter: that is the lower-case one with Shift.
    Char(char),
    /// `CSI` or `SS3`, by the mode, and then a letter.
    Cursor(char),
    /// `SS3` and a letter.
    Function(char),
    /// `CSI`, a number and `~`.
    Tilde(u8),
}

/// A name that is not a [`Key`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{given:?} is not a key: expected one character or Enter, Tab, Escape, Backspace, Space, Up, \
     Down, Left, Right, Home, End, Insert, Delete, PageUp, PageDown or F1 to F12, after any of \
     C- (Ctrl), M- (Alt) and S- (Shift)"
)]
pub struct KeyError {
    given: String,
}

impl Key {
    /// The key that submits a line.
    pub const ENTER: Self = Self { code: Code::Char('\r'), modifiers: 0 };
}

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(given: &str) -> Result<Self, KeyError> {
        let (mut name, mut modifiers) = match given.strip_prefix('^') {
            Some(rest) if rest.len() == 1 => (rest, CTRL),
            _ => (given, 0),
        };
        while let Some((prefix, rest)) = name.split_once(['-', '+'])
            && let Some(modifier) = look_up(&MODIFIERS, prefix)
        {
            (name, modifiers) = (rest, modifiers | modifier);
        }
        let code = match name.parse::<char>() {
            Ok(c) if !c.is_control() => {
                if c.is_ascii_uppercase() && modifiers & CTRL == 0 {
                    modifiers |= SHIFT;
                }
                Code::Char(c.to_ascii_lowercase())
            }
            _ if name.eq_ignore_ascii_case("BTab") => {
                modifiers |= SHIFT;
                Code::Char('\t')
            }
            _ => look_up(&NAMES, name).ok_or_else(|| KeyError { given: given.to_owned() })?,
        };
        Ok(Self { code, modifiers })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (prefix, modifier) in [("C-", CTRL), ("M-", ALT), ("S-", SHIFT)] {
            if self.modifiers & modifier != 0 {
                f.write_str(prefix)?;
            }
        }
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (None, Code::Char(c)) => write!(f, "{c}"),
            (named, _) => f.write_str(named.map_or("", |(name, _)| name)),
        }
    }
}

impl TryFrom<String> for Key {
    type Error = KeyError;

    fn try_from(name: String) -> Result<Self, KeyError> {
        name.parse()
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

//! The bytes that a terminal sends for a key.

use super::InputModes;
use super::key::{ALT, CTRL, Code, Key, SHIFT};

// Flags of the kitty keyboard protocol.
const DISAMBIGUATE: u8 = 1;
const ALTERNATE_KEYS: u8 = 4;
const ALL_KEYS: u8 = 8;
const WITH_TEXT: u8 = 16;

impl Key {
    /// What a terminal in these modes sends when the key is pressed. No release follows.
    pub fn encode(self, modes: InputModes) -> Vec<u8> {
        let is_kitty = modes.kitty_flags & (DISAMBIGUATE | ALL_KEYS) != 0;
        let held = self.modifiers + 1;
        let text = match (self.code, self.modifiers) {
            (Code::Char(c), _) if is_kitty => self.kitty(c, modes),
            (Code::Char(c), _) => self.xterm(c, modes),
            // `CSI R` is a cursor report, so the kitty protocol gives F3 a number.
            (Code::Function('R'), _) if is_kitty => {
                return Self { code: Code::Tilde(13), ..self }.encode(modes);
            }
            (Code::Cursor(c), 0) if modes.application_cursor && !is_kitty => format!("\x1bO{c}"),
            (Code::Function(c), 0) if !is_kitty => format!("\x1bO{c}"),
            (Code::Cursor(c) | Code::Function(c), 0) => format!("\x1b[{c}"),
            (Code::Cursor(c) | Code::Function(c), _) => format!("\x1b[1;{held}{c}"),
            (Code::Tilde(number), 0) => format!("\x1b[{number}~"),
            (Code::Tilde(number), _) => format!("\x1b[{number};{held}~"),
        };
        text.into_bytes()
    }

    fn shifted(self, c: char) -> char {
        if self.modifiers & SHIFT == 0 { c } else { c.to_ascii_uppercase() }
    }

    /// Whether the key types a character, as opposed to giving a command.
    fn is_text(self, c: char) -> bool {
        self.modifiers & !SHIFT == 0 && !c.is_control()
    }

    fn kitty(self, c: char, modes: InputModes) -> String {
        let has = |flag| modes.kitty_flags & flag != 0;
        let is_bare = self.modifiers == 0 && c != '\x1b';
        if !has(ALL_KEYS) && (is_bare || self.is_text(c)) {
            return self.legacy(c, modes);
        }
        let mut code = u32::from(c).to_string();
        if has(ALTERNATE_KEYS) && self.shifted(c) != c {
            code = format!("{code}:{}", u32::from(self.shifted(c)));
        }
        match self.modifiers + 1 {
            held if has(WITH_TEXT) && self.is_text(c) => {
                format!("\x1b[{code};{held};{}u", u32::from(self.shifted(c)))
            }
            1 => format!("\x1b[{code}u"),
            held => format!("\x1b[{code};{held}u"),
        }
    }

    fn xterm(self, c: char, modes: InputModes) -> String {
        let is_plain =
            self.modifiers == 0 || self.is_text(c) || (c, self.modifiers) == ('\t', SHIFT);
        let is_extended = match modes.modify_other_keys {
            0 => false,
            // The first level covers only what has no encoding of its own.
            1 if matches!(c, '\r' | '\t') => self.modifiers != ALT,
            1 => self.modifiers & CTRL != 0 && control_code(c).is_none(),
            _ => true,
        };
        if is_extended && !is_plain {
            format!("\x1b[27;{};{}~", self.modifiers + 1, u32::from(self.shifted(c)))
        } else {
            self.legacy(c, modes)
        }
    }

    fn legacy(self, c: char, modes: InputModes) -> String {
        let mut text = String::from(if self.modifiers & ALT == 0 { "" } else { "\x1b" });
        match (c, control_code(c)) {
            ('\t', _) if self.modifiers & SHIFT != 0 => text.push_str("\x1b[Z"),
            ('\r', _) if modes.newline => text.push_str("\r\n"),
            (_, Some(code)) if self.modifiers & CTRL != 0 => text.push(code.into()),
            _ => text.push(self.shifted(c)),
        }
        text
    }
}

/// The byte that Ctrl makes of a key.
pub(super) fn control_code(c: char) -> Option<u8> {
    Some(match c {
        'a'..='z' | '@' | '['..='_' => c as u8 & 0x1f,
        ' ' | '2' => 0,
        '3'..='7' => c as u8 - b'3' + 0x1b,
        '/' | '-' => 0x1f,
        '8' | '?' => 0x7f,
        '\x7f' => 0x08,
        _ => return None,
    })
}

//! Input to a program: encoding keys and pastes, and finding the detach key.

mod detach;
mod encode;
mod key;

pub use detach::{DetachKey, DetachKeyError, DetachWatch, Input};
pub use key::{Key, KeyError};

use self::key::Code;
use crate::scan::ESC;

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

/// The modes that decide how input is encoded. The default is a terminal as it starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct InputModes {
    /// The program wants pastes between markers.
    pub bracketed_paste: bool,
    /// The arrows, Home and End begin with `ESC O`.
    pub application_cursor: bool,
    /// Enter sends a line feed after its carriage return.
    pub newline: bool,
    /// The flags of the kitty keyboard protocol.
    pub kitty_flags: u8,
    /// The level of xterm's modifyOtherKeys, from 0 to 2.
    pub modify_other_keys: u8,
}

/// Text that would end its own paste, after which the rest would be taken as typed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the text holds the marker that ends a paste (ESC [ 201 ~) at byte {offset}")]
#[non_exhaustive]
pub struct PasteError {
    /// Where the marker begins.
    pub offset: usize,
}

/// The bytes that paste `text`: between markers if the program asked for them, else unchanged.
pub fn paste(text: &[u8], modes: InputModes) -> Result<Vec<u8>, PasteError> {
    if !modes.bracketed_paste {
        return Ok(text.to_vec());
    }
    match text.windows(PASTE_END.len()).position(|window| window == PASTE_END) {
        Some(offset) => Err(PasteError { offset }),
        None => Ok([PASTE_START, text, PASTE_END].concat()),
    }
}

/// What other terminals send for the keys where they differ from xterm: tmux, screen, rxvt and the Linux console.
const FOREIGN_KEYS: [(&[u8], Code); 13] = [
    (b"\x1b[1~", Code::Cursor('H')),
    (b"\x1b[7~", Code::Cursor('H')),
    (b"\x1b[4~", Code::Cursor('F')),
    (b"\x1b[8~", Code::Cursor('F')),
    (b"\x1b[11~", Code::Function('P')),
    (b"\x1b[12~", Code::Function('Q')),
    (b"\x1b[13~", Code::Function('R')),
    (b"\x1b[14~", Code::Function('S')),
    (b"\x1b[[A", Code::Function('P')),
    (b"\x1b[[B", Code::Function('Q')),
    (b"\x1b[[C", Code::Function('R')),
    (b"\x1b[[D", Code::Function('S')),
    (b"\x1b[[E", Code::Tilde(15)),
];

/// Gives what a viewer has typed the encoding of xterm, which is the terminal that the program was told of.
///
/// Input that begins or ends a paste is left as it is.
pub fn as_xterm(typed: &[u8], modes: InputModes) -> Vec<u8> {
    let has = |marker: &[u8]| typed.windows(marker.len()).any(|window| window == marker);
    if has(PASTE_START) || has(PASTE_END) {
        return typed.to_vec();
    }
    let (mut out, mut rest) = (Vec::with_capacity(typed.len()), typed);
    while let Some(&first) = rest.first() {
        match FOREIGN_KEYS.iter().find(|(foreign, _)| first == ESC && rest.starts_with(foreign)) {
            Some(&(foreign, code)) => {
                out.extend(Key { code, modifiers: 0 }.encode(modes));
                rest = &rest[foreign.len()..];
            }
            None => {
                out.push(first);
                rest = &rest[1..];
            }
        }
    }
    out
}

//! Input to a program: encoding keys and pastes, and finding the detach key.

mod detach;
mod encode;
mod key;

pub use detach::{DetachKey, DetachKeyError, DetachWatch, Input};
pub use key::{Key, KeyError};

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

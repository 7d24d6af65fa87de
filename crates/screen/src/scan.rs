//! Cuts a program's output into whole tokens.
//!
//! A sequence or character that is not finished yet is held, so whoever passes tokens on is always
//! between two of them. What is malformed or abandoned is dropped: were it passed on, removing a
//! query after it could splice it to later bytes and make a new one.

use crate::csi::Csi;

pub(crate) const ESC: u8 = 0x1b;
pub(crate) const BEL: u8 = 0x07;
pub(crate) const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;
const DEL: u8 = 0x7f;

/// A longer escape or control sequence is dropped.
const MAX_SEQUENCE: usize = 256;
/// A longer string (a title, a clipboard, an image) is dropped.
const MAX_STRING: usize = 1 << 20;
/// The room that is kept once a long string has passed.
const IDLE_ROOM: usize = 4096;

/// One unit of output. `raw` is its bytes, less any control characters that interrupted it.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(feature = "emulator"), expect(dead_code, reason = "only a screen passes bytes on"))]
pub(crate) enum Token<'a> {
    /// Printable ASCII.
    Ascii(&'a [u8]),
    /// Any other printable character. Invalid UTF-8 reads as U+FFFD.
    Char(char),
    /// A C0 control.
    Control(u8),
    /// `ESC`, then `body`.
    Escape {
        body: &'a [u8],
        raw: &'a [u8],
    },
    Csi {
        csi: &'a Csi,
        raw: &'a [u8],
    },
    /// `ESC`, then `kind` (`]` for OSC, `P` for DCS, `_` for APC), `body` and a terminator.
    String {
        kind: u8,
        body: &'a [u8],
        raw: &'a [u8],
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Ground,
    Utf8,
    Escape,
    Csi,
    String,
    /// After an `ESC` in a string.
    StringEnd,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Scanner {
    state: State,
    held: Vec<u8>,
    /// What is held will be dropped when it ends.
    is_too_long: bool,
    csi: Csi,
}

/// The result of one step on buffered bytes.
enum Step {
    Unfinished,
    Char(char),
    Control(u8),
    Escape,
    Csi,
    String { terminator: usize },
}

impl Scanner {
    /// Takes the next whole token off the front of `input`. `None` means that `input` is used up.
    #[inline(always)]
    pub(crate) fn next<'t, 'i: 't>(&'t mut self, input: &mut &'i [u8]) -> Option<Token<'t>> {
        loop {
            let bytes = *input;
            let &first = bytes.first()?;
            if self.state == State::Ground {
                // Nearly every token lies whole in one read, and is never copied.
                match first {
                    b' '..=b'~' => {
                        let (text, rest) = bytes.split_at(printable_len(bytes));
                        *input = rest;
                        return Some(Token::Ascii(text));
                    }
                    ESC => {
                        if let [_, b'[', rest @ ..] = bytes
                            && let Some(len) = self.csi.parse(rest)
                            && len + 2 <= MAX_SEQUENCE
                        {
                            *input = &rest[len..];
                            return Some(Token::Csi { csi: &self.csi, raw: &bytes[..len + 2] });
                        }
                    }
                    ..b' ' => {
                        *input = &bytes[1..];
                        return Some(Token::Control(first));
                    }
                    DEL.. => {
                        if let Some(c) = first_char(bytes) {
                            *input = &bytes[c.len_utf8()..];
                            if c.is_control() {
                                continue;
                            }
                            return Some(Token::Char(c));
                        }
                    }
                }
            }
            return Some(match self.step(input) {
                Step::Unfinished => continue,
                Step::Char(c) => Token::Char(c),
                Step::Control(byte) => Token::Control(byte),
                Step::Escape => Token::Escape { body: &self.held[1..], raw: &self.held },
                Step::Csi => Token::Csi { csi: &self.csi, raw: &self.held },
                Step::String { terminator } => Token::String {
                    kind: self.held[1],
                    body: &self.held[2..self.held.len() - terminator],
                    raw: &self.held,
                },
            });
        }
    }

    /// Whether the input so far stops in the middle of a token.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.state != State::Ground
    }

    /// Whether the input so far stops in the middle of a string.
    pub(crate) fn is_in_string(&self) -> bool {
        matches!(self.state, State::String | State::StringEnd)
    }

    /// Advances by a byte, or by a run of a string's bytes. `input` is not empty.
    fn step(&mut self, input: &mut &[u8]) -> Step {
        let bytes = *input;
        let byte = bytes[0];
        *input = &bytes[1..];
        match (self.state, byte) {
            (State::Utf8, _) => {
                self.held.push(byte);
                let c = match str::from_utf8(&self.held) {
                    Ok(text) => text.chars().find(|c| !c.is_control()),
                    Err(error) if error.error_len().is_none() => return Step::Unfinished,
                    Err(_) => {
                        *input = bytes;
                        Some(char::REPLACEMENT_CHARACTER)
                    }
                };
                self.state = State::Ground;
                return c.map_or(Step::Unfinished, Step::Char);
            }
            (State::StringEnd, b'\\') => return self.end_string(b"\x1b\\"),
            (State::StringEnd, _) => {
                *input = bytes;
                self.begin(State::Escape, ESC);
            }
            (State::String, ESC) => self.state = State::StringEnd,
            (_, ESC) => self.begin(State::Escape, ESC),
            (_, CAN | SUB) => self.state = State::Ground,
            (State::Ground, 0xc2..=0xf4) => self.begin(State::Utf8, byte),
            (State::Ground, _) => return Step::Char(char::REPLACEMENT_CHARACTER),
            (State::String, BEL) if self.held[1] == b']' => return self.end_string(&[BEL]),
            (State::String, ..b' ' | DEL) => {}
            (State::String, _) => {
                let len = bytes.iter().position(u8::is_ascii_control).unwrap_or(bytes.len());
                self.hold(&bytes[..len], MAX_STRING);
                *input = &bytes[len..];
            }
            (State::Escape | State::Csi, ..b' ') => return Step::Control(byte),
            (State::Escape | State::Csi, DEL..) => {}
            (State::Escape | State::Csi, _) => return self.extend_sequence(byte),
        }
        Step::Unfinished
    }

    fn begin(&mut self, state: State, first: u8) {
        (self.state, self.is_too_long) = (state, false);
        self.held.clear();
        self.held.shrink_to(IDLE_ROOM);
        self.held.push(first);
    }

    fn hold(&mut self, bytes: &[u8], limit: usize) {
        self.is_too_long |= self.held.len() + bytes.len() > limit;
        if !self.is_too_long {
            self.held.extend_from_slice(bytes);
        }
    }

    fn extend_sequence(&mut self, byte: u8) -> Step {
        self.hold(&[byte], MAX_SEQUENCE);
        match (self.state, self.held.len(), byte) {
            (State::Escape, 2, b'[') => self.state = State::Csi,
            (State::Escape, 2, b']' | b'P' | b'X' | b'^' | b'_') => self.state = State::String,
            (State::Escape, _, b'0'..) => {
                self.state = State::Ground;
                if !self.is_too_long {
                    return Step::Escape;
                }
            }
            (State::Csi, _, b'@'..) => {
                self.state = State::Ground;
                if !self.is_too_long && self.csi.parse(&self.held[2..]).is_some() {
                    return Step::Csi;
                }
            }
            _ => {}
        }
        Step::Unfinished
    }

    fn end_string(&mut self, terminator: &[u8]) -> Step {
        self.state = State::Ground;
        // Some terminals end a string at a C1 control, and would obey whatever follows it.
        let is_text = |text: &str| !text[1..].contains(char::is_control);
        if self.is_too_long || !str::from_utf8(&self.held).is_ok_and(is_text) {
            return Step::Unfinished;
        }
        self.held.extend_from_slice(terminator);
        Step::String { terminator: terminator.len() }
    }
}

/// How many bytes of printable ASCII `bytes` begins with. Looks at eight at a time.
#[inline]
fn printable_len(bytes: &[u8]) -> usize {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // The top bit of a byte ends up set if it is below 0x20 or above 0x7e. A carry can only
        // spoil bytes after the first such one.
        let others = (word.wrapping_sub(0x20 * EACH) | word.wrapping_add(EACH)) & (0x80 * EACH);
        if others != 0 {
            return index * 8 + others.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| matches!(byte, b' '..=b'~')).count()
}

/// The character that `bytes` begins with, if it is whole, valid and from U+007F to U+FFFF. This
/// is a short cut: `str::from_utf8` judges the rest.
#[inline]
fn first_char(bytes: &[u8]) -> Option<char> {
    let push = |code: u32, byte: u8| code << 6 | u32::from(byte & 0x3f);
    let (code, least) = match *bytes {
        [DEL, ..] => (DEL.into(), 0),
        [a @ 0xc0..=0xdf, b @ 0x80..=0xbf, ..] => (push((a & 0x1f).into(), b), 0x80),
        [a @ 0xe0..=0xef, b @ 0x80..=0xbf, c @ 0x80..=0xbf, ..] => {
            (push(push((a & 0x0f).into(), b), c), 0x800)
        }
        _ => return None,
    };
    char::from_u32(code).filter(|_| code >= least)
}

/// The number of an OSC string, and what follows its semicolon.
pub(crate) fn split_osc(body: &[u8]) -> Option<(u16, &str)> {
    let Ok(body) = str::from_utf8(body) else { return None };
    let (code, rest) = body.split_once(';').unwrap_or((body, ""));
    Some((number(code)?, rest))
}

/// `text` as a decimal number, if it is one.
pub(crate) fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

/// Appends formatted text to a `Vec<u8>`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {
        $out.extend_from_slice(format!($($format)*).as_bytes())
    };
}
pub(crate) use put;

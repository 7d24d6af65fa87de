//! Finding the detach key in what a user types.

use std::fmt;
use std::str::FromStr;

use super::key::{CTRL, Code, Key, SHIFT};
use super::{PASTE_END, PASTE_START};
use crate::csi::Csi;
use crate::scan::ESC;

/// No key or report is longer than this, so anything longer is passed on as it is.
const MAX_SEQUENCE: usize = 64;
/// Caps Lock and Num Lock, which the kitty protocol reports as modifiers.
const LOCKS: u16 = 64 | 128;
const RELEASE: u16 = 3;

/// The key that detaches a viewer: Ctrl with a letter, Space or one of `\ ] ^ _`.
///
/// It is written like a [`Key`] (`C-]`, `Ctrl-a`, `^a`), and the default is `Ctrl-\`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "String", into = "String"))]
pub struct DetachKey(u8);

/// A name that is not a [`DetachKey`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{given:?} cannot be the detach key: expected Ctrl with a letter, Space or one of \\ ] ^ _, \
     such as C-a; C-i, C-j and C-m are Tab and Enter"
)]
pub struct DetachKeyError {
    given: String,
}

/// Looks for a [`DetachKey`] in a user's input, whichever keyboard protocol is on.
#[derive(Debug, Clone)]
pub struct DetachWatch {
    key: DetachKey,
    state: State,
    /// The control sequence so far.
    sequence: Vec<u8>,
    /// How much of `sequence` has been passed on.
    passed: usize,
}

/// What a piece of input held.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// The detach key. It and whatever followed it were not passed on.
    pub detach: bool,
    /// Some other key press or a paste, as opposed to only focus, mouse and key release reports.
    pub typed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Ground,
    Sequence,
    /// In an X10 mouse report, with this many bytes to come.
    Mouse(u8),
    /// In a paste, this far into what may be its end marker.
    Paste(usize),
}

impl DetachKey {
    /// Starts to look for this key.
    pub fn watch(self) -> DetachWatch {
        DetachWatch { key: self, state: State::Ground, sequence: Vec::new(), passed: 0 }
    }

    fn control_code(self) -> u8 {
        self.0 & 0x1f
    }

    /// Whether a press that is reported as one of `codes`, with `held` modifiers, is this key.
    fn is(self, codes: &[u16], held: u16) -> bool {
        let mut modifiers = held.saturating_sub(1) & !LOCKS;
        if !self.0.is_ascii_alphabetic() {
            // On some layouts the symbol takes Shift.
            modifiers &= !u16::from(SHIFT);
        }
        let is_key =
            |code: &u16| [self.0, self.0.to_ascii_uppercase()].map(u16::from).contains(code);
        modifiers == u16::from(CTRL) && codes.iter().any(is_key)
    }
}

impl DetachWatch {
    /// Appends to `forward` what the program should get of `input`.
    ///
    /// A sequence that a read cuts short waits for its end. `ESC` and `ESC [` are keys in their own
    /// right and never wait, so no timer is needed.
    pub fn feed(&mut self, input: &[u8], forward: &mut Vec<u8>) -> Input {
        let mut found = Input::default();
        for &byte in input {
            if self.state == State::Sequence && !self.continues_with(byte) {
                self.pass(forward);
                (self.state, found.typed) = (State::Ground, true);
            }
            match self.state {
                State::Sequence => self.extend(byte, forward, &mut found),
                State::Ground if byte == ESC => {
                    (self.state, self.passed) = (State::Sequence, 0);
                    self.sequence.clear();
                    self.sequence.push(ESC);
                }
                State::Ground | State::Mouse(_) if byte == self.key.control_code() => {
                    // A mouse report holds a NUL for a position that is out of its range.
                    found.detach = self.state == State::Ground || byte != 0;
                    if !found.detach {
                        self.plain(byte, forward, &mut found);
                    }
                }
                State::Ground | State::Mouse(_) | State::Paste(_) => {
                    self.plain(byte, forward, &mut found);
                }
            }
            if found.detach {
                self.state = State::Ground;
                return found;
            }
        }
        if self.state == State::Sequence && self.sequence.len() <= 2 {
            found.typed |= self.passed < self.sequence.len();
            self.pass(forward);
        }
        found
    }

    fn plain(&mut self, byte: u8, forward: &mut Vec<u8>, found: &mut Input) {
        forward.push(byte);
        found.typed |= !matches!(self.state, State::Mouse(_));
        self.state = match self.state {
            State::Mouse(left @ 2..) => State::Mouse(left - 1),
            State::Paste(at) if byte != PASTE_END[at] => State::Paste((byte == ESC).into()),
            State::Paste(at) if at + 1 < PASTE_END.len() => State::Paste(at + 1),
            State::Ground | State::Sequence | State::Mouse(_) | State::Paste(_) => State::Ground,
        };
    }

    fn continues_with(&self, byte: u8) -> bool {
        match self.sequence.len() {
            1 => byte == b'[',
            len => len < MAX_SEQUENCE && matches!(byte, b' '..=b'~'),
        }
    }

    fn pass(&mut self, forward: &mut Vec<u8>) {
        forward.extend_from_slice(&self.sequence[self.passed..]);
        self.passed = self.sequence.len();
    }

    fn extend(&mut self, byte: u8, forward: &mut Vec<u8>, found: &mut Input) {
        self.sequence.push(byte);
        if self.sequence.len() == 2 || byte < b'@' {
            return;
        }
        self.state = match self.sequence.as_slice() {
            PASTE_START => State::Paste(0),
            b"\x1b[M" => State::Mouse(3),
            _ => State::Ground,
        };
        let mut csi = Csi::default();
        if csi.parse(&self.sequence[2..]).is_some() {
            let mut groups = csi.groups();
            let (codes, event) = (groups.next().unwrap_or(&[]), groups.next().unwrap_or(&[]));
            let held = event.first().copied().unwrap_or(0);
            let is_press = event.get(1) != Some(&RELEASE);
            found.detach = match csi.command() {
                (0, 0, b'u') => is_press && self.key.is(codes, held),
                (0, 0, b'~') => codes == [27] && self.key.is(&[csi.value(2)], held),
                _ => false,
            };
            if found.detach {
                return;
            }
            let is_report =
                csi.command().0 != 0 || matches!(csi.action(), b'I' | b'O' | b'M' | b't');
            found.typed |= is_press && !is_report;
        }
        self.pass(forward);
    }
}

impl Default for DetachKey {
    fn default() -> Self {
        Self(b'\\')
    }
}

impl FromStr for DetachKey {
    type Err = DetachKeyError;

    fn from_str(given: &str) -> Result<Self, DetachKeyError> {
        match given.parse() {
            Ok(Key { code: Code::Char(c @ ('a'..='z' | ' ' | '\\'..='_')), modifiers: CTRL })
                if !matches!(c, 'i' | 'j' | 'm') =>
            {
                Ok(Self(c as u8))
            }
            _ => Err(DetachKeyError { given: given.to_owned() }),
        }
    }
}

impl fmt::Display for DetachKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ctrl-{}", Key { code: Code::Char(self.0.into()), modifiers: 0 })
    }
}

impl TryFrom<String> for DetachKey {
    type Error = DetachKeyError;

    fn try_from(name: String) -> Result<Self, DetachKeyError> {
        name.parse()
    }
}

impl From<DetachKey> for String {
    fn from(key: DetachKey) -> Self {
        key.to_string()
    }
}

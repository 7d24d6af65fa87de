//! What a user's terminal looks like, and how to ask it.

use std::mem;

use crate::scan::{BEL, ESC, number, split_osc};

/// Red, green and blue.
pub type Rgb = [u8; 3];

/// No answer is longer than this, so anything longer is passed on as it is.
const MAX_ANSWER: usize = 128;

/// A terminal's colours and the size of its cells, as far as they are known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct Appearance {
    /// A cell's width and height in pixels.
    pub cell: Option<(u16, u16)>,
    /// The colour of plain text.
    pub foreground: Option<Rgb>,
    /// The colour behind it.
    pub background: Option<Rgb>,
    /// The cursor's colour.
    pub cursor: Option<Rgb>,
    /// The first sixteen colours.
    pub palette: [Option<Rgb>; 16],
}

impl Appearance {
    /// Whether nothing is known.
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// What `self` knows, and the rest from `earlier`.
    #[must_use]
    pub fn or(self, earlier: Self) -> Self {
        Self {
            cell: self.cell.or(earlier.cell),
            foreground: self.foreground.or(earlier.foreground),
            background: self.background.or(earlier.background),
            cursor: self.cursor.or(earlier.cursor),
            palette: std::array::from_fn(|index| self.palette[index].or(earlier.palette[index])),
        }
    }
}

/// Asks a terminal for its colours, and takes the answers out of what it sends.
#[derive(Debug, Clone, Default)]
pub struct AppearanceWatch {
    appearance: Appearance,
    /// How many rounds of questions have not been answered to their end.
    rounds: usize,
    /// Some of the present round's answers have come, so the rest will.
    is_answering: bool,
    is_outdated: bool,
    /// The start of what may be an answer.
    held: Vec<u8>,
}

impl AppearanceWatch {
    /// The questions to write to the terminal. The last is one that every terminal answers.
    pub fn ask(&mut self) -> Vec<u8> {
        (self.rounds, self.is_outdated) = (self.rounds + 1, false);
        let slots =
            (10..=12).map(|code| code.to_string()).chain((0..16).map(|at| format!("4;{at}")));
        (slots.map(|slot| format!("\x1b]{slot};?\x1b\\")).collect::<String>() + "\x1b[c").into()
    }

    /// Whether answers are still to come.
    pub fn is_waiting(&self) -> bool {
        self.rounds > 0
    }

    /// Whether the terminal has said that its theme has changed since it was last asked.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    /// The colours that it has given so far.
    pub fn appearance(&self) -> Appearance {
        self.appearance
    }

    /// Appends to `forward` all of `input` but the answers, which may be cut anywhere.
    pub fn feed(&mut self, input: &[u8], forward: &mut Vec<u8>) {
        let input = [&mem::take(&mut self.held), input].concat();
        let mut rest = &input[..];
        while let Some(start) = rest.iter().position(|&byte| byte == ESC) {
            forward.extend_from_slice(&rest[..start]);
            rest = &rest[start..];
            match self.take_answer(rest) {
                Some(0) => return self.held.extend_from_slice(rest),
                Some(len) => rest = &rest[len..],
                None => {
                    forward.push(ESC);
                    rest = &rest[1..];
                }
            }
        }
        forward.extend_from_slice(rest);
    }

    /// The length of the answer that `bytes` begin with, which is 0 if it is unfinished.
    fn take_answer(&mut self, bytes: &[u8]) -> Option<usize> {
        let unfinished = (bytes.len() < MAX_ANSWER).then_some(0);
        match bytes {
            // These are keys in their own right.
            [ESC] | [ESC, b'[' | b']'] => unfinished.filter(|_| self.is_answering),
            [ESC, b'[', b'?', rest @ ..] => {
                let Some(len) = rest.iter().position(|byte| !matches!(byte, b'0'..=b';')) else {
                    return unfinished;
                };
                match (&rest[..len], rest[len]) {
                    (_, b'c') if self.is_waiting() => {
                        (self.rounds, self.is_answering) = (self.rounds - 1, false);
                    }
                    (b"997;1" | b"997;2", b'n') => self.is_outdated = true,
                    _ => return None,
                }
                Some(len + 4)
            }
            [ESC, b']', b'0'..=b'9', ..] if self.is_waiting() => {
                let Some(len) = bytes[2..].iter().position(u8::is_ascii_control) else {
                    return unfinished;
                };
                let (body, end) = bytes[2..].split_at(len);
                let terminator = match end {
                    [BEL, ..] => 1,
                    [ESC, b'\\', ..] => 2,
                    [ESC] => return unfinished,
                    _ => return None,
                };
                self.note_colour(body).map(|()| 2 + len + terminator)
            }
            _ => None,
        }
    }

    fn note_colour(&mut self, body: &[u8]) -> Option<()> {
        let Appearance { foreground, background, cursor, palette, .. } = &mut self.appearance;
        let (slot, spec) = match split_osc(body)? {
            (10, spec) => (foreground, spec),
            (11, spec) => (background, spec),
            (12, spec) => (cursor, spec),
            (4, rest) => {
                let (index, spec) = rest.split_once(';')?;
                (palette.get_mut(number::<usize>(index)?)?, spec)
            }
            _ => return None,
        };
        (*slot, self.is_answering) = (parse_colour(spec), true);
        Some(())
    }
}

/// Takes `rgb:r/g/b` and `#rgb`, with one to four digits for each part.
pub(crate) fn parse_colour(spec: &str) -> Option<Rgb> {
    let hex = |part: &str| {
        let digits = part.chars().map(|c| c.to_digit(16));
        (1..=4).contains(&part.len()).then_some(())?;
        digits
            .rev()
            .enumerate()
            .map(|(place, digit)| Some(digit? << (4 * place)))
            .sum::<Option<u32>>()
    };
    if let Some(parts) = spec.strip_prefix("rgb:") {
        // Each part is a fraction of the largest value that its digits can hold.
        let scale = |part: &str| Some((hex(part)? * 255 / ((1 << (4 * part.len())) - 1)) as u8);
        let mut parts = parts.splitn(3, '/').map(scale);
        return Some([parts.next()??, parts.next()??, parts.next()??]);
    }
    // Here the digits are the most significant ones.
    let digits = spec.strip_prefix('#').filter(|digits| digits.len().is_multiple_of(3))?;
    let len = digits.len() / 3;
    let part =
        |index: usize| Some((hex(digits.get(index * len..)?.get(..len)?)? << 8 >> (4 * len)) as u8);
    Some([part(0)?, part(1)?, part(2)?])
}

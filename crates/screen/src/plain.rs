//! Output as plain text.

use crate::csi::Csi;
use crate::scan::{Scanner, Token};

/// A move to the right becomes at most this many spaces.
const MAX_GAP: usize = 128;

/// A streaming filter that leaves valid UTF-8 with no control characters but `\n` and `\t`.
///
/// Escape sequences are dropped. So that words stay apart, text after a move to the right follows
/// spaces, and text after a move to another row or a bare carriage return begins a new line.
#[derive(Debug, Clone, Default)]
pub struct PlainText {
    scanner: Scanner,
    line: LineState,
}

#[derive(Debug, Clone, Copy, Default)]
struct LineState {
    has_text: bool,
    /// The cursor has left the text, so more text belongs on a new line.
    left: bool,
    /// The spaces that more text would follow.
    gap: usize,
}

impl PlainText {
    /// A filter at the start of a stream.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends the text in `output` to `text`. An unfinished character waits for the next call.
    pub fn feed(&mut self, mut output: &[u8], text: &mut Vec<u8>) {
        let Self { scanner, line } = self;
        while let Some(token) = scanner.next(&mut output) {
            match token {
                Token::Ascii(run) => line.write(run, text),
                Token::Char(c) => line.write(c.encode_utf8(&mut [0; 4]).as_bytes(), text),
                Token::Control(b'\t') => line.write(b"\t", text),
                Token::Control(b'\n'..=b'\x0c') | Token::Escape { body: b"D" | b"E", .. } => {
                    text.push(b'\n');
                    *line = LineState::default();
                }
                Token::Control(b'\r') => line.leave(),
                Token::Csi { csi, .. } => line.follow(csi),
                Token::Control(_) | Token::Escape { .. } | Token::String { .. } => {}
            }
        }
    }
}

impl LineState {
    fn write(&mut self, bytes: &[u8], text: &mut Vec<u8>) {
        if self.left {
            text.push(b'\n');
        }
        text.resize(text.len() + self.gap, b' ');
        text.extend_from_slice(bytes);
        *self = Self { has_text: true, left: false, gap: 0 };
    }

    fn leave(&mut self) {
        (self.left, self.gap) = (self.has_text, 0);
    }

    fn follow(&mut self, csi: &Csi) {
        match csi.command() {
            (0, 0, b'C') => self.gap = (self.gap + csi.count(0)).min(MAX_GAP),
            (0, 0, b'G') if csi.count(0) > 1 => self.gap = self.gap.max(1),
            (0, 0, b'A' | b'B' | b'E' | b'F' | b'G' | b'H' | b'd' | b'f') => self.leave(),
            _ => {}
        }
    }
}

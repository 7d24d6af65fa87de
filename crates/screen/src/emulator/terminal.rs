//! Obeys each token, and decides whether viewers get it.
//!
//! vte's own processor is not used: it buffers strings without bound, reserves 2 MiB for
//! synchronized updates, and cannot say which bytes a query was.

use alacritty_terminal::vte::ansi::{CharsetIndex, Handler, StandardCharset};

use super::canvas::Canvas;
use super::modes::Modes;
use super::palette::Palette;
use super::report::Status;
use super::strings::Titles;
use super::{Effects, query, sgr};
use crate::Size;
use crate::csi::Csi;
use crate::scan::{Scanner, Token, put};

/// The private modes that are not passed to viewers: VT52 mode, 132 columns, and resize reports,
/// which a terminal answers at once.
const WITHHELD: [u16; 3] = [2, 3, 2048];
/// In insert mode every copy of a repeated character shifts its row, so there are fewer.
const MAX_INSERTED_REPEAT: usize = 16;

pub(super) struct Terminal {
    pub(super) canvas: Canvas,
    pub(super) modes: Modes,
    pub(super) palette: Palette,
    pub(super) titles: Titles,
    pub(super) status: Status,
    /// What REP would repeat: the last character, if no other token has come since.
    repeatable: Option<char>,
}

impl Terminal {
    pub(super) fn new(size: Size, scrollback: usize) -> Self {
        Self {
            canvas: Canvas::new(size, scrollback),
            modes: Modes::default(),
            palette: Palette::default(),
            titles: Titles::default(),
            status: Status::default(),
            repeatable: None,
        }
    }

    pub(super) fn feed(&mut self, scanner: &mut Scanner, mut output: &[u8], effects: &mut Effects) {
        while let Some(token) = scanner.next(&mut output) {
            let last = self.repeatable.take();
            match token {
                Token::Ascii(text) => {
                    self.canvas.write_ascii(text);
                    self.repeatable = text.last().map(|&byte| byte.into());
                    effects.show(text);
                }
                Token::Char(c) => {
                    self.canvas.write(c);
                    self.repeatable = Some(c);
                    effects.show(c.encode_utf8(&mut [0; 4]).as_bytes());
                }
                Token::Control(byte) => {
                    if self.control(byte) {
                        effects.show(&[byte]);
                    }
                }
                Token::Csi { csi, raw } if csi.command() == (0, 0, b'm') => {
                    sgr::apply(csi, &mut self.canvas.cursor_mut().template);
                    effects.show(raw);
                }
                Token::Csi { csi, .. } if csi.command() == (0, 0, b'b') => {
                    self.repeat(last, csi.count(0), effects);
                }
                Token::Csi { csi, raw } => {
                    if self.edit(csi) || self.configure(csi, effects) {
                        effects.show(raw);
                    }
                }
                Token::Escape { body, raw } => {
                    if self.escape(body, effects) {
                        effects.show(raw);
                    }
                }
                Token::String { kind, body, raw } => {
                    if self.string(kind, body, raw, effects) {
                        effects.show(raw);
                    }
                }
            }
        }
    }

    /// Repeats the last character for at most a row, so that eight bytes cannot cause 65,535 writes.
    fn repeat(&mut self, last: Option<char>, count: usize, effects: &mut Effects) {
        let Some(c) = last else { return };
        let count =
            count.min(if self.canvas.insert { MAX_INSERTED_REPEAT } else { self.canvas.cols() });
        (0..count).for_each(|_| self.canvas.write(c));
        // A viewer who has just joined has no last character, so the first copy is spelt out.
        let shown = if count == 1 { c.to_string() } else { format!("{c}\x1b[{}b", count - 1) };
        effects.show(shown.as_bytes());
    }

    /// Obeys a control character, and says whether viewers get it.
    #[inline]
    fn control(&mut self, byte: u8) -> bool {
        let canvas = &mut self.canvas;
        match byte {
            b'\r' => canvas.term.carriage_return(),
            b'\n'..=0x0c => {
                canvas.cancel_wrap();
                canvas.term.linefeed();
                if self.modes.newline {
                    canvas.term.carriage_return();
                }
            }
            0x08 => canvas.term.backspace(),
            b'\t' => canvas.tab_forward(1),
            0x0e => canvas.set_charset(CharsetIndex::G1),
            0x0f => canvas.set_charset(CharsetIndex::G0),
            // ENQ asks for the answerback message, which is empty.
            0x05 => return false,
            _ => {}
        }
        true
    }

    /// Obeys an escape sequence, and says whether viewers get it.
    fn escape(&mut self, body: &[u8], effects: &mut Effects) -> bool {
        let canvas = &mut self.canvas;
        match *body {
            [b'7'] => canvas.save_cursor(),
            [b'8'] => canvas.restore_cursor(),
            [action @ (b'D' | b'E' | b'M')] => {
                canvas.cancel_wrap();
                match action {
                    b'M' => canvas.term.reverse_index(),
                    _ => canvas.term.linefeed(),
                }
                if action == b'E' {
                    canvas.term.carriage_return();
                }
            }
            [b'H'] => {
                let col = canvas.col();
                canvas.tab_stops[col] = true;
            }
            [action @ (b'=' | b'>')] => self.modes.keypad = action == b'=',
            [slot @ (b'(' | b')'), set] => canvas.term.configure_charset(
                if slot == b'(' { CharsetIndex::G0 } else { CharsetIndex::G1 },
                match set {
                    b'0' => StandardCharset::SpecialCharacterAndLineDrawing,
                    _ => StandardCharset::Ascii,
                },
            ),
            [b'c'] => {
                canvas.reset();
                (self.modes, self.palette) = Default::default();
                self.status.clear(effects);
            }
            [b'Z'] => {
                put!(effects.replies, "{}", query::IDENTITY);
                return false;
            }
            _ => {}
        }
        true
    }

    /// Obeys `csi` if it moves the cursor or changes cells, and says whether it did.
    fn edit(&mut self, csi: &Csi) -> bool {
        let canvas = &mut self.canvas;
        let (count, row, col) = (csi.count(0), canvas.row(), canvas.col());
        match csi.command() {
            (0, 0, b'A') => canvas.up(count),
            (0, 0, b'B' | b'e') => canvas.down(count),
            (0, 0, b'C' | b'a') => canvas.term.move_forward(count),
            (0, 0, b'D') => canvas.term.move_backward(count),
            (0, 0, b'E') => {
                canvas.down(count);
                canvas.term.carriage_return();
            }
            (0, 0, b'F') => {
                canvas.up(count);
                canvas.term.carriage_return();
            }
            (0, 0, b'G' | b'`') => canvas.go_to(row, count - 1),
            (0, 0, b'H' | b'f') => canvas.go_to(canvas.top() + count - 1, csi.count(1) - 1),
            (0, 0, b'd') => canvas.go_to(canvas.top() + count - 1, col),
            (0, 0, b'I') => canvas.tab_forward(count),
            (0, 0, b'Z') => canvas.tab_back(count),
            (0 | b'?', 0, b'J') => canvas.erase_in_screen(csi.value(0)),
            (0 | b'?', 0, b'K') => canvas.erase_in_row(csi.value(0)),
            (0, 0, b'@') => canvas.insert_cells(count),
            (0, 0, b'P') => canvas.delete_cells(count),
            (0, 0, b'X') => canvas.erase_cells(count),
            (0, 0, action @ (b'L' | b'M' | b'S' | b'T')) => {
                canvas.cancel_wrap();
                canvas.blanking_rows(|term| match action {
                    b'L' => term.insert_blank_lines(count),
                    b'M' => term.delete_lines(count),
                    b'S' => term.scroll_up(count),
                    _ => term.scroll_down(count),
                });
            }
            (0, 0, b'r') => canvas.set_region(match csi.value(1) {
                0 => count - 1..canvas.rows(),
                bottom => count - 1..bottom.into(),
            }),
            (0, 0, b's') => canvas.save_cursor(),
            (0, 0, b'u') => canvas.restore_cursor(),
            _ => return false,
        }
        true
    }

    /// Obeys or answers any other `csi`, and says whether viewers get it.
    fn configure(&mut self, csi: &Csi, effects: &mut Effects) -> bool {
        let (first, on) = (csi.value(0), csi.action() == b'h');
        match csi.command() {
            (b'?', 0, b'h' | b'l') => return self.set_private_modes(csi, effects),
            (0, 0, b'h' | b'l') => csi.values().iter().for_each(|&mode| self.set_mode(mode, on)),
            (0, 0, b'g') if first == 0 => {
                let col = self.canvas.col();
                self.canvas.tab_stops[col] = false;
            }
            (0, 0, b'g') if first == 3 => self.canvas.tab_stops.fill(false),
            (0, b' ', b'q') if first <= 6 => self.modes.cursor_style = first,
            (0, b'!', b'p') => {
                self.canvas.soft_reset();
                self.modes.keypad = false;
                self.modes.set(1, false);
                self.modes.set(25, true);
            }
            (b'>', 0, b'u') => self.modes.keys().push(first),
            (b'<', 0, b'u') => self.modes.keys().pop(csi.count(0)),
            (b'=', 0, b'u') => self.modes.keys().set(first, csi.value(1)),
            (b'>', 0, b'm') if first == 4 => {
                self.modes.modify_other_keys = csi.value(1).min(2) as u8
            }
            (b'>', 0, b'm') if csi.values() == [0] => self.modes.modify_other_keys = 0,
            (b'>', 0, b'n') if first == 4 => self.modes.modify_other_keys = 0,
            (0, 0, b't') if first == 22 => self.titles.push(),
            // One pop too many would take the title that a viewer saved for itself.
            (0, 0, b't') if first == 23 => return self.titles.pop(),
            _ => return !self.answer(csi, effects),
        }
        true
    }

    pub(super) fn mode(&self, mode: u16) -> Option<bool> {
        match mode {
            4 => Some(self.canvas.insert),
            20 => Some(self.modes.newline),
            _ => None,
        }
    }

    fn set_mode(&mut self, mode: u16, on: bool) {
        match mode {
            4 => self.canvas.insert = on,
            20 => self.modes.newline = on,
            _ => {}
        }
    }

    pub(super) fn private_mode(&self, mode: u16) -> Option<bool> {
        match mode {
            6 => Some(self.canvas.origin),
            7 => Some(self.canvas.wraps()),
            47 | 1047 | 1049 => Some(self.canvas.alternate.is_some()),
            _ => self.modes.get(mode),
        }
    }

    /// Says whether viewers get the sequence as it is. If not, they have got the rest of it.
    fn set_private_modes(&mut self, csi: &Csi, effects: &mut Effects) -> bool {
        let (canvas, on) = (&mut self.canvas, csi.action() == b'h');
        let is_whole = !csi.values().iter().any(|mode| WITHHELD.contains(mode));
        for &mode in csi.values().iter().filter(|mode| !WITHHELD.contains(mode)) {
            match mode {
                6 => {
                    canvas.origin = on;
                    canvas.go_to(0, 0);
                }
                7 => canvas.set_wraps(on),
                47 | 1047 | 1049 => {
                    canvas.switch_screen(mode, on);
                    self.modes.follow_screen(on);
                }
                1048 if on => canvas.save_cursor(),
                1048 => canvas.restore_cursor(),
                _ => self.modes.set(mode, on),
            }
            if !is_whole {
                effects.show(format!("\x1b[?{mode}{}", char::from(csi.action())).as_bytes());
            }
        }
        is_whole
    }
}

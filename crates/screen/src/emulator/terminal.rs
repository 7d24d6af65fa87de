//! Obeys each token, and decides whether viewers get it.

use super::canvas::Canvas;
use super::modes::Modes;
use super::notifier::Notifier;
use super::palette::Palette;
use super::report::Status;
use super::strings::Titles;
use super::{Effects, graphemes, query};
use crate::csi::Csi;
use crate::scan::{BEL, Scanner, Token, put};
use crate::{Appearance, Size, width};

/// The private modes that are not passed to viewers: VT52 mode, 132 columns, reverse wrapping, left and
/// right margins, and resize reports. A viewer that obeyed them would no longer show what we do.
const WITHHELD: [u16; 6] = [2, COLUMNS, 45, 69, 1045, 2048];
/// DECCOLM, of which only the clearing of the screen is obeyed.
const COLUMNS: u16 = 3;
/// In insert mode every copy of a repeated character shifts its row, so there are fewer.
const MAX_INSERTED_REPEAT: usize = 16;

#[derive(Clone)]
pub(super) struct Terminal {
    pub(super) canvas: Canvas,
    pub(super) modes: Modes,
    pub(super) palette: Palette,
    pub(super) titles: Titles,
    pub(super) status: Status,
    pub(super) appearance: Appearance,
    pub(super) notifier: Notifier,
    /// What REP would repeat: the last character, if no other token has come since.
    repeatable: Option<char>,
}

impl Terminal {
    pub(super) fn new(size: Size) -> Self {
        Self {
            canvas: Canvas::new(size),
            modes: Modes::default(),
            palette: Palette::default(),
            titles: Titles::default(),
            status: Status::default(),
            appearance: Appearance::default(),
            notifier: Notifier::default(),
            repeatable: None,
        }
    }

    pub(super) fn feed(&mut self, scanner: &mut Scanner, mut output: &[u8], effects: &mut Effects) {
        while let Some(token) = scanner.next(&mut output) {
            self.obey(token, effects);
        }
    }

    #[inline(always)]
    pub(super) fn obey(&mut self, token: Token<'_>, effects: &mut Effects) {
        let last = self.repeatable.take();
        match token {
            Token::Ascii(text) => {
                self.canvas.write_ascii(text);
                self.repeatable = text.last().map(|&byte| byte.into());
                effects.show(text);
            }
            Token::Char(c) => {
                self.canvas.write(c);
                self.repeatable = Some(c).filter(|&c| !graphemes::may_join(c, width::of(c)));
                effects.show(c.encode_utf8(&mut [0; 4]).as_bytes());
            }
            Token::Control(byte) => {
                if self.control(byte, effects) {
                    effects.show(&[byte]);
                }
            }
            Token::Csi { csi, raw } if csi.command() == (0, 0, b'm') => {
                self.canvas.cursor.pen.apply(csi);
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
    fn control(&mut self, byte: u8, effects: &mut Effects) -> bool {
        let canvas = &mut self.canvas;
        match byte {
            b'\r' => canvas.go_to_col(0),
            b'\n'..=0x0c => {
                canvas.line_feed();
                if self.modes.newline {
                    canvas.go_to_col(0);
                }
            }
            0x08 => canvas.go_to_col(canvas.cursor.col.saturating_sub(1)),
            b'\t' => canvas.tab(),
            0x0e | 0x0f => canvas.cursor.is_shifted = byte == 0x0e,
            BEL => effects.notification = Some(effects.notification.take().unwrap_or_default()),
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
            [b'D'] => canvas.line_feed(),
            [b'E'] => {
                canvas.line_feed();
                canvas.go_to_col(0);
            }
            [b'M'] => canvas.reverse_line_feed(),
            [b'H'] => canvas.tab_stops[canvas.cursor.col] = true,
            [b'#', b'8'] => canvas.fill_with_test_pattern(),
            // Rows of double width or height would put a viewer's cursor elsewhere than ours.
            [b'#', b'3'..=b'6'] => return false,
            [action @ (b'=' | b'>')] => self.modes.keypad = action == b'=',
            [slot @ (b'(' | b')'), set] => {
                canvas.cursor.draws_lines[usize::from(slot == b')')] = set == b'0'
            }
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
        let (count, row, col) = (csi.count(0), canvas.cursor.row, canvas.cursor.col);
        match csi.command() {
            (0, 0, b'A') => canvas.up(count),
            (0, 0, b'B' | b'e') => canvas.down(count),
            (0, 0, b'C' | b'a') => canvas.go_to_col(col + count),
            (0, 0, b'D') => canvas.go_to_col(col.saturating_sub(count)),
            (0, 0, b'E') => {
                canvas.down(count);
                canvas.go_to_col(0);
            }
            (0, 0, b'F') => {
                canvas.up(count);
                canvas.go_to_col(0);
            }
            (0, 0, b'G' | b'`') => canvas.go_to_col(count - 1),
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
                canvas.wrap_due = false;
                match action {
                    b'L' => canvas.insert_rows(row, count),
                    b'M' => canvas.delete_rows(row, count),
                    b'S' => canvas.scroll_up(count),
                    _ => canvas.insert_rows(canvas.region.start, count),
                }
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
            (0, 0, b'g') if first == 0 => self.canvas.tab_stops[self.canvas.cursor.col] = false,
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
            6 => Some(self.canvas.cursor.origin),
            7 => Some(self.canvas.wraps),
            47 | 1047 | 1049 => Some(self.canvas.is_alternate()),
            _ => self.modes.get(mode),
        }
    }

    /// Says whether viewers get the sequence as it is. If not, they have got the rest of it.
    fn set_private_modes(&mut self, csi: &Csi, effects: &mut Effects) -> bool {
        let (canvas, on) = (&mut self.canvas, csi.action() == b'h');
        let is_whole = !csi.values().iter().any(|mode| WITHHELD.contains(mode));
        for &mode in csi.values() {
            match mode {
                COLUMNS => {
                    canvas.set_region(0..canvas.rows());
                    canvas.erase_in_screen(2);
                    effects.show(b"\x1b[r\x1b[2J");
                    continue;
                }
                _ if WITHHELD.contains(&mode) => continue,
                6 => {
                    canvas.cursor.origin = on;
                    canvas.go_to(0, 0);
                }
                7 => (canvas.wraps, canvas.wrap_due) = (on, canvas.wrap_due && on),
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

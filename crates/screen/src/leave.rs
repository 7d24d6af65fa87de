//! Undoing what a viewer did to the user's terminal.

use std::collections::BTreeSet;

use crate::csi::Csi;
use crate::scan::{CAN, Scanner, Token, number, put, split_osc};

/// Terminals keep no deeper stacks than this, so more pops would undo nothing.
const MAX_DEPTH: u16 = 4096;

/// Watches what is written to a terminal, and gives the bytes that undo it.
///
/// A terminal cannot be asked for its title, so write [`Leave::SAVE_TITLE`] first, and
/// [`watch`](Self::watch) it like anything else. Modes go back to a terminal's defaults, and only
/// those that were changed are mentioned.
#[derive(Debug, Clone, Default)]
pub struct Leave {
    scanner: Scanner,
    changes: Changes,
}

#[derive(Debug, Clone, Default)]
struct Changes {
    /// The private modes that are not at their default.
    modes: BTreeSet<u16>,
    /// The mode that switched to the alternate screen.
    alternate: Option<u16>,
    /// Of the main screen, then of the alternate one.
    kitty: [KittyKeys; 2],
    /// The resources of `CSI > n m`, of which 4 is modifyOtherKeys.
    key_options: BTreeSet<u16>,
    insert: bool,
    newline: bool,
    keypad: bool,
    region: bool,
    pen: bool,
    charsets: bool,
    tab_stops: bool,
    cursor_style: bool,
    titles_pushed: u16,
    /// The title was set while no earlier one was saved.
    title_lost: bool,
    /// The OSC strings that reset what others have set.
    resets: BTreeSet<&'static str>,
    palette: BTreeSet<u8>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct KittyKeys {
    pushed: u16,
    /// The flags were set while nothing was pushed.
    base_set: bool,
}

impl Leave {
    /// Pushes the title on the terminal's own stack, from where [`undo`](Self::undo) pops it.
    pub const SAVE_TITLE: &'static [u8] = b"\x1b[22;0t";

    /// A watcher of a terminal that nothing has been written to.
    pub fn new() -> Self {
        Self::default()
    }

    /// Notes bytes that were written to the terminal. They may be cut anywhere.
    pub fn watch(&mut self, mut written: &[u8]) {
        let Self { scanner, changes } = self;
        while let Some(token) = scanner.next(&mut written) {
            match token {
                Token::Control(0x0e) => changes.charsets = true,
                Token::Escape { body, .. } => changes.escape(body),
                Token::Csi { csi, .. } => changes.csi(csi),
                Token::String { kind: b']', body, .. } => changes.osc(body),
                Token::Ascii(_) | Token::Char(_) | Token::Control(_) | Token::String { .. } => {}
            }
        }
    }

    /// Whether the terminal has been switched to its alternate screen.
    pub fn is_on_alternate_screen(&self) -> bool {
        self.changes.alternate.is_some()
    }

    /// The bytes that undo every change so far, which the watcher then forgets.
    ///
    /// The text stays, and so does the cursor, which may be in the middle of a line.
    pub fn undo(&mut self) -> Vec<u8> {
        let Self { scanner, changes } = std::mem::take(self);
        let mut out = Vec::new();
        if scanner.is_unfinished() {
            out.push(CAN);
        }
        if scanner.is_in_string() {
            // Not every terminal lets CAN end a string.
            out.extend_from_slice(b"\x1b\\");
        }
        changes.undo_screens(&mut out);
        changes.undo_layout(&mut out);
        changes.undo_modes(&mut out);
        changes.undo_looks(&mut out);
        out
    }
}

/// Whether a terminal starts with this private mode on: wrapping, key repeat and the cursor.
fn starts_on(mode: u16) -> bool {
    matches!(mode, 7 | 8 | 25)
}

impl Changes {
    fn escape(&mut self, body: &[u8]) {
        match body {
            b"=" | b">" => self.keypad = body == b"=",
            b"H" => self.tab_stops = true,
            b"(B" | b")B" | b"*B" | b"+B" => {}
            b"n" | b"o" | [b'('..=b'+', ..] => self.charsets = true,
            // Terminals differ in what else a full reset covers, and undoing twice does no harm.
            b"c" => self.alternate = None,
            _ => {}
        }
    }

    fn csi(&mut self, csi: &Csi) {
        let on = csi.action() == b'h';
        let kitty = &mut self.kitty[usize::from(self.alternate.is_some())];
        match csi.command() {
            (0, 0, b'm') => self.pen |= csi.values() != [0],
            (b'?', 0, b'h' | b'l') => csi.values().iter().for_each(|&mode| self.mode(mode, on)),
            (0, 0, b'h' | b'l') => {
                for mode in csi.values() {
                    match mode {
                        4 => self.insert = on,
                        20 => self.newline = on,
                        _ => {}
                    }
                }
            }
            (0, 0, b'r') => self.region = csi.count(0) > 1 || csi.value(1) > 0,
            (0, 0, b'g') => self.tab_stops = true,
            (0, b' ', b'q') => self.cursor_style = csi.value(0) != 0,
            (b'>', 0, b'u') => kitty.pushed = (kitty.pushed + 1).min(MAX_DEPTH),
            (b'<', 0, b'u') => kitty.pushed = kitty.pushed.saturating_sub(csi.value(0).max(1)),
            (b'=', 0, b'u') => kitty.base_set |= kitty.pushed == 0,
            (b'>', 0, b'm' | b'n') => {
                self.key_options.insert(csi.value(0));
            }
            (0, 0, b't') => match csi.value(0) {
                22 => self.titles_pushed = (self.titles_pushed + 1).min(MAX_DEPTH),
                23 => self.titles_pushed = self.titles_pushed.saturating_sub(1),
                _ => {}
            },
            _ => {}
        }
    }

    fn mode(&mut self, mode: u16, on: bool) {
        match mode {
            47 | 1047 | 1049 => self.alternate = on.then(|| self.alternate.unwrap_or(mode)),
            // This one saves or restores the cursor, and is no state.
            1048 => {}
            _ if on == starts_on(mode) => {
                self.modes.remove(&mode);
            }
            _ => {
                self.modes.insert(mode);
            }
        }
    }

    fn osc(&mut self, body: &[u8]) {
        let Some((code, rest)) = split_osc(body) else { return };
        match code {
            0..=2 => self.title_lost |= self.titles_pushed == 0,
            4 => self.palette.extend(rest.split(';').step_by(2).filter_map(number::<u8>)),
            8 => self.resets.extend(["8;;"]),
            9 if rest.starts_with("4;") => self.resets.extend(["9;4;0"]),
            10..=19 => {
                // Each further value sets the next colour.
                let all = ["110", "111", "112", "113", "114", "115", "116", "117", "118", "119"];
                self.resets
                    .extend(all[usize::from(code - 10)..].iter().take(rest.split(';').count()));
            }
            22 => self.resets.extend(["22;"]),
            7501 => self.resets.extend(["7501;state=clear"]),
            _ => {}
        }
    }

    /// Each screen has its own stack of key modes, which can be reached only while it is showing.
    fn undo_screens(&self, out: &mut Vec<u8>) {
        let [main, alternate] = self.kitty;
        let mut showing = self.alternate;
        if showing.is_none() && alternate != KittyKeys::default() {
            put!(out, "\x1b[?1049h");
            showing = Some(1049);
        }
        if let Some(mode) = showing {
            alternate.undo(out);
            put!(out, "\x1b[?{mode}l");
        }
        main.undo(out);
    }

    fn undo_layout(&self, out: &mut Vec<u8>) {
        if self.modes.contains(&6) {
            // Leaving origin mode homes the cursor, and restoring the cursor would bring the mode
            // back. The bottom row is where a prompt does the least harm.
            put!(out, "\x1b[?6l\x1b[r\x1b[9999H");
        } else if self.region {
            put!(out, "\x1b7\x1b[r\x1b8");
        }
        if self.tab_stops {
            // Past the right margin the moves stop, and so a stop at the last column is cleared.
            put!(out, "\x1b7\x1b[3g\r{}\x1b[g\x1b8", "\x1b[8C\x1bH".repeat(125));
        }
    }

    fn undo_modes(&self, out: &mut Vec<u8>) {
        for &mode in self.modes.iter().filter(|&&mode| mode != 6) {
            put!(out, "\x1b[?{mode}{}", if starts_on(mode) { 'h' } else { 'l' });
        }
        for option in &self.key_options {
            put!(out, "\x1b[>{option}m");
        }
        let resets = [
            (self.insert, "\x1b[4l"),
            (self.newline, "\x1b[20l"),
            (self.keypad, "\x1b>"),
            (self.charsets, "\x1b(B\x1b)B\x1b*B\x1b+B\x0f"),
            (self.cursor_style, "\x1b[0 q"),
            (self.pen, "\x1b[0m"),
        ];
        out.extend(resets.iter().filter(|(is_due, _)| *is_due).flat_map(|(_, text)| text.bytes()));
    }

    fn undo_looks(&self, out: &mut Vec<u8>) {
        for index in &self.palette {
            put!(out, "\x1b]104;{index}\x1b\\");
        }
        for reset in &self.resets {
            put!(out, "\x1b]{reset}\x1b\\");
        }
        put!(out, "{}", "\x1b[23;0t".repeat(self.titles_pushed.into()));
        if self.title_lost {
            put!(out, "\x1b]0;\x1b\\");
        }
    }
}

impl KittyKeys {
    fn undo(self, out: &mut Vec<u8>) {
        if self.pushed > 0 {
            put!(out, "\x1b[<{}u", self.pushed);
        }
        if self.base_set {
            put!(out, "\x1b[=0u");
        }
    }
}

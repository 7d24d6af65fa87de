//! The sequences that would make a terminal write to its program.
//!
//! None reaches a viewer. Those that a program may wait for are answered here. The rest ask about
//! features that this terminal lacks, and get no answer.

use super::Effects;
use super::terminal::Terminal;
use crate::csi::Csi;
use crate::scan::put;

/// A VT220 with colour.
pub(super) const IDENTITY: &str = "\x1b[?62;22c";
/// A cell's width and height in pixels, until a viewer's are known.
const CELL: (u16, u16) = (8, 16);

impl Terminal {
    /// Answers `csi` if it is a query, and says whether it was.
    pub(super) fn answer(&self, csi: &Csi, effects: &mut Effects) -> bool {
        let Self { canvas, modes, .. } = self;
        let (rows, cols, first) = (canvas.rows(), canvas.cols(), csi.value(0));
        let (width, height) = self.appearance.cell.unwrap_or(CELL);
        let (width, height, out) = (usize::from(width), usize::from(height), &mut effects.replies);
        match (csi.command(), first) {
            ((0, 0, b'c'), 0) => put!(out, "{IDENTITY}"),
            ((b'>', 0, b'c'), 0) => put!(out, "\x1b[>1;10;0c"),
            ((b'=', 0, b'c'), 0) => put!(out, "\x1bP!|00000000\x1b\\"),
            ((b'>', 0, b'q'), 0) => put!(out, "\x1bP>|exeunt({})\x1b\\", env!("CARGO_PKG_VERSION")),
            ((0, 0, b'n'), 5) => put!(out, "\x1b[0n"),
            ((prefix @ (0 | b'?'), 0, b'n'), 6) => {
                let prefix = if prefix == 0 { "" } else { "?" };
                let row = canvas.cursor.row.saturating_sub(canvas.top());
                put!(out, "\x1b[{prefix}{};{}R", row + 1, canvas.cursor.col + 1);
                effects.cursor_asked = true;
            }
            ((b'?', 0, b'n'), 996) => put!(out, "{}", self.theme()),
            ((0, b'$', b'p'), _) => put!(out, "\x1b[{first};{}$y", setting(self.mode(first))),
            ((b'?', b'$', b'p'), _) => {
                put!(out, "\x1b[?{first};{}$y", setting(self.private_mode(first)));
            }
            ((b'?', 0, b'u'), _) => put!(out, "\x1b[?{}u", modes.input().kitty_flags),
            ((b'?', 0, b'm'), 4) => put!(out, "\x1b[>4;{}m", modes.modify_other_keys),
            ((b'?', 0, b'S'), _) => put!(out, "\x1b[?{first};1S"),
            ((0, 0, b'x'), 0 | 1) => put!(out, "\x1b[{};1;1;128;128;1;0x", first + 2),
            ((0, 0, b't'), 11) => put!(out, "\x1b[1t"),
            ((0, 0, b't'), 13) => put!(out, "\x1b[3;0;0t"),
            ((0, 0, b't'), 14 | 15) => {
                put!(out, "\x1b[{};{};{}t", first - 10, rows * height, cols * width);
            }
            ((0, 0, b't'), 16) => put!(out, "\x1b[6;{height};{width}t"),
            ((0, 0, b't'), 18 | 19) => put!(out, "\x1b[{};{rows};{cols}t", first - 10),
            // Reporting the title would let a file that is printed type its own text.
            ((0, 0, b't'), 20) => put!(out, "\x1b]L\x1b\\"),
            ((0, 0, b't'), 21) => put!(out, "\x1b]l\x1b\\"),
            // These go with the queries: moving or resizing a viewer's window, and printing.
            ((0, 0, b't') | (0 | b'?', 0, b'i'), _) => {}
            (
                (_, 0, b'c' | b'x')
                | (0 | b'?', 0, b'n')
                | (b'>', 0, b'q')
                | (b'?', 0, b'm' | b'g')
                | (0, b'$', b'u' | b'w')
                | (0, b'&', b'u')
                | (0, b'"', b'v')
                | (0, b'*' | b'#', b'y')
                | (0, b'\'', b'w' | b'z' | b'|')
                | (0, b'#', b'R' | b'|'),
                _,
            ) => {}
            _ => return false,
        }
        true
    }

    /// The report that says whether the theme is dark or light.
    pub(super) fn theme(&self) -> &'static str {
        if self.palette.is_light(&self.appearance) { "\x1b[?997;2n" } else { "\x1b[?997;1n" }
    }

    /// Answers a DCS string if it is a query, and says whether it was.
    pub(super) fn answer_dcs(&self, body: &[u8], effects: &mut Effects) -> bool {
        let params = body.iter().take_while(|byte| matches!(byte, b'0'..=b';')).count();
        let region = &self.canvas.region;
        let reply = match &body[params..] {
            b"$qm" => {
                let mut reply = "1$r".to_owned();
                self.canvas.cursor.pen.push_parameters(&mut reply);
                reply + "m"
            }
            b"$qr" => format!("1$r{};{}r", region.start + 1, region.end),
            b"$q q" => format!("1$r{} q", self.modes.cursor_style),
            [b'$', b'q', ..] => "0$r".to_owned(),
            [b'+', b'q', ..] => "0+r".to_owned(),
            [b'+', b'Q', ..] => "0+R".to_owned(),
            _ => return false,
        };
        put!(effects.replies, "\x1bP{reply}\x1b\\");
        true
    }
}

fn setting(mode: Option<bool>) -> u8 {
    match mode {
        None => 0,
        Some(true) => 1,
        Some(false) => 2,
    }
}

/// Whether an OSC string that is not handled here would be answered by some terminal.
pub(super) fn is_osc_query(code: u16, rest: &str) -> bool {
    match code {
        // Free text: an icon's name, a directory, notifications, a shell's marks.
        1 | 7 | 9 | 133 | 633 | 777 => false,
        99 => rest
            .split(';')
            .take(1)
            .flat_map(|keys| keys.split(':'))
            .any(|key| ["p=?", "p=alive"].contains(&key)),
        60..=62 | 5113 | 5522 => true,
        1337 => ["Report", "Request", "Capabilities"].iter().any(|verb| rest.starts_with(verb)),
        _ => rest.split([';', ':']).any(|field| field.starts_with('?') || field.ends_with("=?")),
    }
}

/// Whether an APC string is a kitty graphics command that a terminal would answer.
pub(super) fn is_graphics_query(body: &[u8]) -> bool {
    let Some(command) = body.strip_prefix(b"G") else { return false };
    let keys = command.split(|&byte| byte == b';').next().unwrap_or_default();
    let has = |start: &[u8]| keys.split(|&byte| byte == b',').any(|key| key.starts_with(start));
    has(b"a=q") || ((has(b"i=") || has(b"I=")) && !has(b"q=2"))
}

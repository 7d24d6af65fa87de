//! The modes that change nothing in the cells: keys, mouse, focus, paste and the cursor's look.

use crate::InputModes;

/// The private modes that are kept and restored.
#[rustfmt::skip]
const KEPT: [u16; 21] = [
    1, 5, 9, 12, 25, 66, 67, 1000, 1002, 1003, 1004, 1005, 1006, 1007, 1015, 1016, 1034, 1036, 2004,
    SYNCHRONIZED, THEME_REPORTS,
];
/// A frame is being drawn. The emulator draws at once, and leaves the waiting to viewers.
pub(super) const SYNCHRONIZED: u16 = 2026;
/// The program wants to be told when the theme changes.
pub(super) const THEME_REPORTS: u16 = 2031;
/// Of the ways to track the mouse, and of the ways to encode it, the last one set holds.
const EXCLUSIVE: [[u16; 4]; 2] = [[9, 1000, 1002, 1003], [1005, 1006, 1015, 1016]];
/// Pushing on a full stack of kitty flags drops its oldest entry.
const MAX_KITTY_DEPTH: usize = 16;
const KITTY_FLAGS: u16 = 0b1_1111;

#[derive(Debug, Clone, Default)]
pub(super) struct Modes {
    /// Which of [`KEPT`] are not at their default.
    changed: [bool; KEPT.len()],
    pub(super) newline: bool,
    pub(super) keypad: bool,
    /// As DECSCUSR numbers it.
    pub(super) cursor_style: u16,
    pub(super) modify_other_keys: u8,
    main_keys: KittyKeys,
    /// Present while the alternate screen is showing.
    alternate_keys: Option<KittyKeys>,
}

/// One screen's flags in the kitty keyboard protocol.
#[derive(Debug, Clone, Default)]
pub(super) struct KittyKeys {
    flags: u8,
    below: Vec<u8>,
}

fn starts_on(mode: u16) -> bool {
    mode == 25
}

fn index_of(mode: u16) -> Option<usize> {
    KEPT.iter().position(|&kept| kept == mode)
}

impl Modes {
    /// Whether a private mode is on, if it is one that is kept.
    pub(super) fn get(&self, mode: u16) -> Option<bool> {
        Some(self.changed[index_of(mode)?] != starts_on(mode))
    }

    pub(super) fn set(&mut self, mode: u16, on: bool) {
        let Some(index) = index_of(mode) else { return };
        if on && let Some(family) = EXCLUSIVE.iter().find(|family| family.contains(&mode)) {
            family.iter().for_each(|&other| self.set(other, false));
        }
        self.changed[index] = on != starts_on(mode);
    }

    pub(super) fn follow_screen(&mut self, is_alternate: bool) {
        self.alternate_keys = is_alternate.then(|| self.alternate_keys.take().unwrap_or_default());
    }

    pub(super) fn keys(&mut self) -> &mut KittyKeys {
        self.alternate_keys.as_mut().unwrap_or(&mut self.main_keys)
    }

    pub(super) fn input(&self) -> InputModes {
        InputModes {
            bracketed_paste: self.get(2004) == Some(true),
            application_cursor: self.get(1) == Some(true),
            newline: self.newline,
            kitty_flags: self.alternate_keys.as_ref().unwrap_or(&self.main_keys).flags,
            modify_other_keys: self.modify_other_keys,
        }
    }

    pub(super) fn restore(&self) -> String {
        let mut out = String::new();
        if self.cursor_style != 0 {
            out += &format!("\x1b[{} q", self.cursor_style);
        }
        // A viewer who joins in mid-frame should see what there is, in case the frame never ends.
        for (&mode, changed) in KEPT.iter().zip(self.changed) {
            if changed && mode != SYNCHRONIZED {
                out += &format!("\x1b[?{mode}{}", if starts_on(mode) { 'l' } else { 'h' });
            }
        }
        if self.modify_other_keys != 0 {
            out += &format!("\x1b[>4;{}m", self.modify_other_keys);
        }
        out += if self.newline { "\x1b[20h" } else { "" };
        out += if self.keypad { "\x1b=" } else { "" };
        out
    }

    /// The kitty flags of one screen, to be written while that screen is showing.
    pub(super) fn restore_keys(&self, of_alternate: bool) -> String {
        let keys = self.alternate_keys.as_ref().filter(|_| of_alternate).unwrap_or(&self.main_keys);
        let stack = keys.below.iter().chain([&keys.flags]).enumerate();
        stack
            .map(|(depth, flags)| match (depth, flags) {
                (0, 0) => String::new(),
                (0, _) => format!("\x1b[={flags}u"),
                _ => format!("\x1b[>{flags}u"),
            })
            .collect()
    }
}

impl KittyKeys {
    pub(super) fn push(&mut self, flags: u16) {
        if self.below.len() == MAX_KITTY_DEPTH {
            self.below.remove(0);
        }
        self.below.push(self.flags);
        self.set(flags, 1);
    }

    pub(super) fn pop(&mut self, count: usize) {
        for _ in 0..count.min(MAX_KITTY_DEPTH + 1) {
            self.flags = self.below.pop().unwrap_or(0);
        }
    }

    /// Replaces the flags, or adds to them (`how` is 2), or takes from them (3).
    pub(super) fn set(&mut self, flags: u16, how: u16) {
        let flags = (flags & KITTY_FLAGS) as u8;
        self.flags = match how {
            2 => self.flags | flags,
            3 => self.flags & !flags,
            _ => flags,
        };
    }
}

//! The colours that a program has redefined, and the answers to its questions about them.

use std::collections::BTreeMap;

use crate::appearance::parse_colour;
use crate::{Appearance, Rgb};

/// A colour that can be redefined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Indexed(u8),
    /// By its OSC number: 10 is the foreground, 11 the background and 12 the cursor.
    Dynamic(u16),
}

/// xterm's first sixteen colours.
const BASIC: [u32; 16] = [
    0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5, 0x7f7f7f,
    0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
];

#[derive(Debug, Clone, Default)]
pub(super) struct Palette(BTreeMap<Slot, Rgb>);

impl Palette {
    /// A colour's name is left to viewers.
    pub(super) fn set(&mut self, slot: Slot, spec: &str) {
        if let Some(rgb) = parse_colour(spec) {
            self.0.insert(slot, rgb);
        }
    }

    pub(super) fn reset(&mut self, slot: Slot) {
        self.0.remove(&slot);
    }

    pub(super) fn reset_indexed(&mut self) {
        self.0.retain(|slot, _| matches!(slot, Slot::Dynamic(_)));
    }

    /// The body of the OSC string that states this colour.
    pub(super) fn describe(&self, slot: Slot, viewer: &Appearance) -> String {
        slot.describe(self.get(slot, viewer))
    }

    /// Whether the background is nearer to white than to black.
    pub(super) fn is_light(&self, viewer: &Appearance) -> bool {
        let [r, g, b] = self.get(Slot::Dynamic(11), viewer).map(u32::from);
        299 * r + 587 * g + 114 * b > 1000 * 255 / 2
    }

    pub(super) fn restore(&self) -> String {
        self.0.iter().map(|(slot, &rgb)| format!("\x1b]{}\x1b\\", slot.describe(rgb))).collect()
    }

    fn get(&self, slot: Slot, viewer: &Appearance) -> Rgb {
        self.0.get(&slot).copied().unwrap_or_else(|| default(slot, viewer))
    }
}

impl Slot {
    fn describe(self, rgb: Rgb) -> String {
        let [r, g, b] = rgb.map(|part| u16::from(part) * 0x101);
        format!("{};rgb:{r:04x}/{g:04x}/{b:04x}", self.prefix())
    }

    pub(super) fn prefix(self) -> String {
        match self {
            Self::Indexed(index) => format!("4;{index}"),
            Self::Dynamic(code) => code.to_string(),
        }
    }
}

/// The viewer's colour if that is known, or else xterm's, which are light grey on black.
fn default(slot: Slot, viewer: &Appearance) -> Rgb {
    let basic = |index: u8| {
        let [_, rgb @ ..] = BASIC[usize::from(index)].to_be_bytes();
        rgb
    };
    match slot {
        Slot::Dynamic(11 | 14 | 16 | 19) => viewer.background.unwrap_or(basic(0)),
        Slot::Dynamic(12) => viewer.cursor.or(viewer.foreground).unwrap_or(basic(7)),
        Slot::Dynamic(_) => viewer.foreground.unwrap_or(basic(7)),
        Slot::Indexed(index @ 0..16) => viewer.palette[usize::from(index)].unwrap_or(basic(index)),
        Slot::Indexed(index @ 16..232) => [36, 6, 1]
            .map(|place| (index - 16) / place % 6)
            .map(|step| if step == 0 { 0 } else { 55 + 40 * step }),
        Slot::Indexed(index) => [8 + 10 * (index - 232); 3],
    }
}

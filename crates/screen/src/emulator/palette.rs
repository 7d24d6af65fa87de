//! The colours that a program has redefined, and the answers to its questions about them.

use std::collections::BTreeMap;

/// A colour that can be redefined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Indexed(u8),
    /// By its OSC number: 10 is the foreground, 11 the background and 12 the cursor.
    Dynamic(u16),
}

type Rgb = [u8; 3];

/// xterm's first sixteen colours.
const BASIC: [u32; 16] = [
    0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5, 0x7f7f7f,
    0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
];

#[derive(Debug, Default)]
pub(super) struct Palette(BTreeMap<Slot, Rgb>);

impl Palette {
    /// Takes `rgb:r/g/b` and `#rgb`. A colour's name is left to viewers.
    pub(super) fn set(&mut self, slot: Slot, spec: &str) {
        if let Some(rgb) = parse(spec) {
            self.0.insert(slot, rgb);
        }
    }

    pub(super) fn reset(&mut self, slot: Slot) {
        self.0.remove(&slot);
    }

    pub(super) fn reset_indexed(&mut self) {
        self.0.retain(|slot, _| matches!(slot, Slot::Dynamic(_)));
    }

    /// The body of the OSC string that states, or sets, this colour.
    pub(super) fn describe(&self, slot: Slot) -> String {
        let rgb = self.0.get(&slot).copied().unwrap_or_else(|| default(slot));
        let [r, g, b] = rgb.map(|part| u16::from(part) * 0x101);
        format!("{};rgb:{r:04x}/{g:04x}/{b:04x}", slot.prefix())
    }

    pub(super) fn restore(&self) -> String {
        self.0.keys().map(|&slot| format!("\x1b]{}\x1b\\", self.describe(slot))).collect()
    }
}

impl Slot {
    pub(super) fn prefix(self) -> String {
        match self {
            Self::Indexed(index) => format!("4;{index}"),
            Self::Dynamic(code) => code.to_string(),
        }
    }
}

/// No viewer may be there to ask, so the terminal says that it is light grey on black.
fn default(slot: Slot) -> Rgb {
    match slot {
        Slot::Dynamic(11 | 14 | 16 | 19) => default(Slot::Indexed(0)),
        Slot::Dynamic(_) => default(Slot::Indexed(7)),
        Slot::Indexed(index @ 0..16) => {
            let [_, rgb @ ..] = BASIC[usize::from(index)].to_be_bytes();
            rgb
        }
        Slot::Indexed(index @ 16..232) => [36, 6, 1]
            .map(|place| (index - 16) / place % 6)
            .map(|step| if step == 0 { 0 } else { 55 + 40 * step }),
        Slot::Indexed(index) => [8 + 10 * (index - 232); 3],
    }
}

fn parse(spec: &str) -> Option<Rgb> {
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

//! Colours, attributes and links, from and to the sequences that set them.

use std::slice;

use crate::csi::Csi;

/// How a cell looks, apart from its text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Style {
    fg: Colour,
    bg: Colour,
    underline: Colour,
    attributes: u16,
    /// Its number in [`Links`](super::links::Links), or 0 for none.
    pub link: u16,
}

/// A kind, and then an index or three components. It is one word, so that styles compare quickly.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Colour(u32);

const BOLD: u16 = 1;
const DIM: u16 = 1 << 1;
const ITALIC: u16 = 1 << 2;
const BLINK: u16 = 1 << 3;
const RAPID_BLINK: u16 = 1 << 4;
const INVERSE: u16 = 1 << 5;
const HIDDEN: u16 = 1 << 6;
const STRIKEOUT: u16 = 1 << 7;
const OVERLINE: u16 = 1 << 8;
const SUPERSCRIPT: u16 = 1 << 9;
const SUBSCRIPT: u16 = 1 << 10;
/// Three bits hold the kind of underline, as `4:n` numbers it.
const UNDERLINE_SHIFT: u16 = 11;
const UNDERLINE: u16 = 0b111 << UNDERLINE_SHIFT;

/// Each attribute's mask, its value and its parameter.
const ATTRIBUTES: [(u16, u16, &str); 16] = {
    const fn flag(bit: u16, code: &str) -> (u16, u16, &str) {
        (bit, bit, code)
    }
    const fn underline(kind: u16, code: &str) -> (u16, u16, &str) {
        (UNDERLINE, kind << UNDERLINE_SHIFT, code)
    }
    [
        flag(BOLD, ";1"),
        flag(DIM, ";2"),
        flag(ITALIC, ";3"),
        underline(1, ";4"),
        underline(2, ";4:2"),
        underline(3, ";4:3"),
        underline(4, ";4:4"),
        underline(5, ";4:5"),
        flag(BLINK, ";5"),
        flag(RAPID_BLINK, ";6"),
        flag(INVERSE, ";7"),
        flag(HIDDEN, ";8"),
        flag(STRIKEOUT, ";9"),
        flag(OVERLINE, ";53"),
        flag(SUPERSCRIPT, ";73"),
        flag(SUBSCRIPT, ";74"),
    ]
};

impl Style {
    pub(super) const PLAIN: Self = Self {
        fg: Colour::DEFAULT,
        bg: Colour::DEFAULT,
        underline: Colour::DEFAULT,
        attributes: 0,
        link: 0,
    };

    /// The style of a cell that is erased with this pen: only the background stays.
    pub(super) fn erased(self) -> Self {
        Self { bg: self.bg, ..Self::PLAIN }
    }

    pub(super) fn with_link(self, link: u16) -> Self {
        Self { link, ..self }
    }

    /// Applies an SGR sequence.
    #[inline]
    pub(super) fn apply(&mut self, csi: &Csi) {
        // Nearly all have no colon, and for those the compiler drops half of the work.
        match csi.has_subparameters() {
            false => self.apply_each(csi.values().iter().map(slice::from_ref)),
            true => self.apply_each(csi.groups()),
        }
    }

    #[inline]
    fn apply_each<'a>(&mut self, mut groups: impl Iterator<Item = &'a [u16]>) {
        while let Some(&[code, ref rest @ ..]) = groups.next() {
            match code {
                0 => *self = Self::PLAIN.with_link(self.link),
                1 => self.attributes |= BOLD,
                2 => self.attributes |= DIM,
                3 => self.attributes |= ITALIC,
                4 => {
                    let kind = rest.first().copied().filter(|&kind| kind <= 5).unwrap_or(1);
                    self.replace(UNDERLINE, kind << UNDERLINE_SHIFT);
                }
                5 => self.attributes |= BLINK,
                6 => self.attributes |= RAPID_BLINK,
                7 => self.attributes |= INVERSE,
                8 => self.attributes |= HIDDEN,
                9 => self.attributes |= STRIKEOUT,
                21 => self.replace(UNDERLINE, 2 << UNDERLINE_SHIFT),
                22 => self.attributes &= !(BOLD | DIM),
                23 => self.attributes &= !ITALIC,
                24 => self.attributes &= !UNDERLINE,
                25 => self.attributes &= !(BLINK | RAPID_BLINK),
                27 => self.attributes &= !INVERSE,
                28 => self.attributes &= !HIDDEN,
                29 => self.attributes &= !STRIKEOUT,
                30..=37 => self.fg = Colour::named(code - 30),
                39 => self.fg = Colour::DEFAULT,
                40..=47 => self.bg = Colour::named(code - 40),
                49 => self.bg = Colour::DEFAULT,
                53 => self.attributes |= OVERLINE,
                55 => self.attributes &= !OVERLINE,
                59 => self.underline = Colour::DEFAULT,
                73 => self.replace(SUBSCRIPT, SUPERSCRIPT),
                74 => self.replace(SUPERSCRIPT, SUBSCRIPT),
                75 => self.attributes &= !(SUPERSCRIPT | SUBSCRIPT),
                90..=97 => self.fg = Colour::named(code - 82),
                100..=107 => self.bg = Colour::named(code - 92),
                38 | 48 | 58 => {
                    let colour = match *rest {
                        [] => Colour::extended(groups.by_ref().map(|group| group[0])),
                        // The full form has a colour space before the components.
                        [2, _, r, g, b, ..] => Colour::extended([2, r, g, b].into_iter()),
                        _ => Colour::extended(rest.iter().copied()),
                    };
                    match (code, colour) {
                        (_, None) => {}
                        (38, Some(colour)) => self.fg = colour,
                        (48, Some(colour)) => self.bg = colour,
                        (_, Some(colour)) => self.underline = colour,
                    }
                }
                _ => {}
            }
        }
    }

    fn replace(&mut self, old: u16, new: u16) {
        self.attributes = self.attributes & !old | new;
    }

    /// Appends the parameters of the SGR sequence that sets this style, whatever came before.
    pub(super) fn push_parameters(self, out: &mut String) {
        out.push('0');
        let held = ATTRIBUTES.iter().filter(|&&(mask, value, _)| self.attributes & mask == value);
        out.extend(held.map(|(.., code)| *code));
        for (base, colour) in [(30, self.fg), (40, self.bg), (50, self.underline)] {
            colour.push_parameters(base, out);
        }
    }
}

impl Colour {
    const DEFAULT: Self = Self(0);
    /// One of the sixteen that have parameters of their own.
    const NAMED: u8 = 1;
    const RGB: u8 = 2;
    const INDEXED: u8 = 5;

    fn named(index: u16) -> Self {
        Self(u32::from_le_bytes([Self::NAMED, index as u8, 0, 0]))
    }

    #[inline]
    fn extended(mut values: impl Iterator<Item = u16>) -> Option<Self> {
        let mut next = || values.next().filter(|&value| value <= 255).map(|value| value as u8);
        Some(Self(u32::from_le_bytes(match next()? {
            Self::RGB => [Self::RGB, next()?, next()?, next()?],
            Self::INDEXED => [Self::INDEXED, next()?, 0, 0],
            _ => return None,
        })))
    }

    /// `base` is 30 for the foreground, 40 for the background and 50 for the underline.
    fn push_parameters(self, base: u8, out: &mut String) {
        let mut push = |separator, number: u8| {
            out.push_str(separator);
            let digits = [100, 10, 1].into_iter().filter(|&place| number >= place || place == 1);
            out.extend(digits.map(|place| char::from(b'0' + number / place % 10)));
        };
        // A terminal that lacks underline colours skips them only in the form with colons.
        let (separator, before_rgb) = if base == 50 { (":", "::") } else { (";", ";") };
        match self.0.to_le_bytes() {
            [Self::NAMED, index @ 0..8, ..] => push(";", base + index),
            [Self::NAMED, index, ..] => push(";", base + 52 + index),
            [Self::INDEXED, index, ..] => {
                push(";", base + 8);
                push(separator, Self::INDEXED);
                push(separator, index);
            }
            [Self::RGB, r, g, b] => {
                push(";", base + 8);
                push(separator, Self::RGB);
                push(before_rgb, r);
                push(separator, g);
                push(separator, b);
            }
            _ => {}
        }
    }
}

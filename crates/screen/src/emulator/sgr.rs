//! Colours and attributes, from and to SGR sequences.

use std::slice;

use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{Color, NamedColor, Rgb};

use crate::csi::Csi;

const FOREGROUND: Color = Color::Named(NamedColor::Foreground);
const BACKGROUND: Color = Color::Named(NamedColor::Background);

#[rustfmt::skip]
const NAMED: [NamedColor; 16] = {
    use NamedColor::*;
    [
        Black, Red, Green, Yellow, Blue, Magenta, Cyan, White, BrightBlack, BrightRed, BrightGreen,
        BrightYellow, BrightBlue, BrightMagenta, BrightCyan, BrightWhite,
    ]
};

const ATTRIBUTES: [(Flags, &str); 11] = [
    (Flags::BOLD, ";1"),
    (Flags::DIM, ";2"),
    (Flags::ITALIC, ";3"),
    (Flags::UNDERLINE, ";4"),
    (Flags::DOUBLE_UNDERLINE, ";4:2"),
    (Flags::UNDERCURL, ";4:3"),
    (Flags::DOTTED_UNDERLINE, ";4:4"),
    (Flags::DASHED_UNDERLINE, ";4:5"),
    (Flags::INVERSE, ";7"),
    (Flags::HIDDEN, ";8"),
    (Flags::STRIKEOUT, ";9"),
];

/// The flags that describe a cell's layout, and not its style.
const LAYOUT: Flags = Flags::WRAPLINE
    .union(Flags::WIDE_CHAR)
    .union(Flags::WIDE_CHAR_SPACER)
    .union(Flags::LEADING_WIDE_CHAR_SPACER);

/// Applies an SGR sequence to the cell that new text is modelled on.
#[inline]
pub(super) fn apply(csi: &Csi, pen: &mut Cell) {
    // Nearly all have no colon, and for those the compiler drops half of the work.
    match csi.has_subparameters() {
        false => apply_each(csi.values().iter().map(slice::from_ref), pen),
        true => apply_each(csi.groups(), pen),
    }
}

#[inline]
fn apply_each<'a>(mut groups: impl Iterator<Item = &'a [u16]>, pen: &mut Cell) {
    let named = |index: u16| Color::Named(NAMED[usize::from(index)]);
    while let Some(&[code, ref rest @ ..]) = groups.next() {
        match code {
            0 => *pen = Cell::default(),
            1 => pen.flags.insert(Flags::BOLD),
            2 => pen.flags.insert(Flags::DIM),
            3 => pen.flags.insert(Flags::ITALIC),
            4 => underline(pen, rest.first().copied().unwrap_or(1)),
            7 => pen.flags.insert(Flags::INVERSE),
            8 => pen.flags.insert(Flags::HIDDEN),
            9 => pen.flags.insert(Flags::STRIKEOUT),
            21 => underline(pen, 2),
            22 => pen.flags.remove(Flags::DIM_BOLD),
            23 => pen.flags.remove(Flags::ITALIC),
            24 => underline(pen, 0),
            27 => pen.flags.remove(Flags::INVERSE),
            28 => pen.flags.remove(Flags::HIDDEN),
            29 => pen.flags.remove(Flags::STRIKEOUT),
            30..=37 => pen.fg = named(code - 30),
            39 => pen.fg = FOREGROUND,
            40..=47 => pen.bg = named(code - 40),
            49 => pen.bg = BACKGROUND,
            59 => pen.set_underline_color(None),
            90..=97 => pen.fg = named(code - 82),
            100..=107 => pen.bg = named(code - 92),
            38 | 48 | 58 => {
                let colour = match *rest {
                    [] => extended(groups.by_ref().map(|group| group[0])),
                    // The full form has a colour space before the components.
                    [2, _, r, g, b, ..] => extended([2, r, g, b].into_iter()),
                    _ => extended(rest.iter().copied()),
                };
                match (code, colour) {
                    (_, None) => {}
                    (38, Some(colour)) => pen.fg = colour,
                    (48, Some(colour)) => pen.bg = colour,
                    (_, colour) => pen.set_underline_color(colour),
                }
            }
            _ => {}
        }
    }
}

fn underline(pen: &mut Cell, style: u16) {
    pen.flags.remove(Flags::ALL_UNDERLINES);
    pen.flags.insert(match style {
        0 => Flags::empty(),
        2 => Flags::DOUBLE_UNDERLINE,
        3 => Flags::UNDERCURL,
        4 => Flags::DOTTED_UNDERLINE,
        5 => Flags::DASHED_UNDERLINE,
        _ => Flags::UNDERLINE,
    });
}

#[inline]
fn extended(mut values: impl Iterator<Item = u16>) -> Option<Color> {
    let mut next = || values.next().filter(|&value| value <= 255).map(|value| value as u8);
    match next()? {
        2 => Some(Color::Spec(Rgb { r: next()?, g: next()?, b: next()? })),
        5 => Some(Color::Indexed(next()?)),
        _ => None,
    }
}

/// How a cell looks, apart from its character.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Style {
    fg: Color,
    bg: Color,
    underline: Option<Color>,
    flags: Flags,
}

impl Style {
    pub(super) const PLAIN: Self =
        Self { fg: FOREGROUND, bg: BACKGROUND, underline: None, flags: Flags::empty() };

    pub(super) fn of(cell: &Cell) -> Self {
        let Cell { fg, bg, flags, .. } = *cell;
        Self { fg, bg, underline: cell.underline_color(), flags: flags.difference(LAYOUT) }
    }

    /// The parameters of the SGR sequence that sets this style, whatever came before.
    pub(super) fn parameters(self) -> String {
        let mut text = String::from("0");
        let held = ATTRIBUTES.iter().filter(|(flag, _)| self.flags.contains(*flag));
        text.extend(held.map(|(_, code)| *code));
        for (base, colour) in [(30, Some(self.fg)), (40, Some(self.bg)), (50, self.underline)] {
            text += &match colour {
                Some(Color::Named(name)) => match name as usize {
                    index @ 0..8 => format!(";{}", base + index),
                    index @ 8..16 => format!(";{}", base + 52 + index),
                    _ => continue,
                },
                // A terminal that lacks underline colours skips them only in the form with colons.
                Some(Color::Indexed(index)) if base == 50 => format!(";58:5:{index}"),
                Some(Color::Spec(Rgb { r, g, b })) if base == 50 => format!(";58:2::{r}:{g}:{b}"),
                Some(Color::Indexed(index)) => format!(";{};5;{index}", base + 8),
                Some(Color::Spec(Rgb { r, g, b })) => format!(";{};2;{r};{g};{b}", base + 8),
                None => continue,
            };
        }
        text
    }
}

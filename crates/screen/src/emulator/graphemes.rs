//! Which characters continue a grapheme. One takes one or two cells, as in tmux 3.6.

use unicode_width::UnicodeWidthStr;

const ZERO_WIDTH_JOINER: char = '\u{200d}';
const EMOJI_PRESENTATION: char = '\u{fe0f}';

fn is_skin_tone(c: char) -> bool {
    matches!(c, '\u{1f3fb}'..='\u{1f3ff}')
}

fn is_half_a_flag(c: char) -> bool {
    matches!(c, '\u{1f1e6}'..='\u{1f1ff}')
}

/// Whether a character of that width can continue a grapheme of a single character.
#[inline]
pub(super) fn may_join(c: char, width: usize) -> bool {
    width == 0 || is_skin_tone(c) || is_half_a_flag(c)
}

/// The width of a grapheme once `next`, which is not ASCII, is added. `None` if that begins another.
pub(super) fn joined(grapheme: &str, width: usize, next: char) -> Option<usize> {
    let last = grapheme.chars().next_back()?;
    if next == EMOJI_PRESENTATION {
        Some(2)
    } else if crate::width::of(next) == 0 || last == ZERO_WIDTH_JOINER {
        Some(width)
    } else if is_half_a_flag(next) {
        (is_half_a_flag(last) && grapheme.len() == last.len_utf8()).then_some(2)
    } else {
        // The tables know which emoji take a skin tone.
        (is_skin_tone(next) && format!("{last}{next}").width() == 2).then_some(2)
    }
}

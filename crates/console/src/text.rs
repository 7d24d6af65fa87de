//! Other people's text, made safe to show and cut to a width.

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use exeunt_client::words::{checkbox, count, from_home, project_of, quoted};
use exeunt_detached::escaped;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// The text as it is drawn: a tab is four spaces, and whatever could steer a terminal is spelled out.
pub(crate) fn visible(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    escaped(&text.replace('\t', "    ")).to_string().into()
}

/// The columns that the text takes when it is drawn.
pub(crate) fn width(text: &str) -> usize {
    visible(text).width()
}

/// Cuts one line into rows of at most `columns`, after a space where it can. No byte is left out.
pub(crate) fn wrap(line: &str, columns: usize) -> Vec<Range<usize>> {
    let (mut rows, mut start, mut used) = (Vec::new(), 0, 0);
    // Where the last word of this row begins, and how much of the row lies before it.
    let mut word = None;
    for (at, grapheme) in line.grapheme_indices(true) {
        let needs = width(grapheme);
        while used + needs > columns && at > start {
            let (cut, before) = word.take().unwrap_or((at, used));
            rows.push(start..cut);
            (start, used) = (cut, used - before);
        }
        used += needs;
        if grapheme == " " {
            word = Some((at + 1, used));
        }
    }
    rows.push(start..line.len());
    rows
}

/// The text as it is drawn, ending in `…` if it is wider than `columns`.
pub(crate) fn clip(text: &str, columns: usize) -> String {
    let (mut clipped, mut used, mut before_mark) = (String::new(), 0, 0);
    for grapheme in text.graphemes(true).map(visible) {
        if used < columns {
            before_mark = clipped.len();
        }
        used += grapheme.width();
        if used > columns {
            clipped.truncate(before_mark);
            clipped.extend((columns > 0).then_some('…'));
            break;
        }
        clipped.push_str(&grapheme);
    }
    clipped
}

/// The first line that has anything on it, as far as a row could show it.
pub(crate) fn headline(text: &str) -> &str {
    let line = text.trim_start().lines().next().unwrap_or_default();
    &line[..line.floor_char_boundary(512)]
}

/// The first lines, or as much as they would hold on a narrow screen, and a word on what is left out.
pub(crate) fn excerpt(text: &str, lines: usize) -> Cow<'_, str> {
    let text = text.trim_end();
    let by_lines = text.match_indices('\n').nth(lines - 1).map_or(text.len(), |(at, _)| at);
    match text.split_at(by_lines.min(text.floor_char_boundary(lines * 160))) {
        (whole, "") => whole.into(),
        (head, _) => format!("{head}\n… the rest is not shown").into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn rows(line: &str, columns: usize) -> Vec<&str> {
        wrap(line, columns).into_iter().map(|row| &line[row]).collect()
    }

    #[test]
    fn a_line_breaks_after_a_space_where_it_can() {
        assert_eq!(rows("one two three", 8), ["one two ", "three"]);
        assert_eq!(rows("a unbreakable", 6), ["a ", "unbrea", "kable"]);
        assert_eq!(rows("日本語です", 5), ["日本", "語で", "す"]);
        assert_eq!(rows("", 5), [""]);
    }

    #[test]
    fn nobodys_text_can_steer_the_terminal() {
        assert_eq!(visible("a\x1b[2J\u{202e}\tb"), r"a\u{1b}[2J\u{202e}    b");
    }

    #[test]
    fn what_is_clipped_says_so() {
        assert_eq!(
            [clip("日本語", 6), clip("日本語", 5), clip("日本語", 4)],
            ["日本語", "日本…", "日…"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rows_fit_and_leave_nothing_out(line in "[ a日é\t\x1b👍]{0,60}", columns in 6..30usize) {
            prop_assert!(rows(&line, columns).iter().all(|row| width(row) <= columns));
            prop_assert_eq!(rows(&line, columns).concat(), line.clone());
            prop_assert!(clip(&line, columns).width() <= columns);
        }
    }
}

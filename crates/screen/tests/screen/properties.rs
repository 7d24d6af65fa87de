//! Seeded properties, over output that is dense in what changes a terminal's state.

use exeunt_screen::{
    Checkpoint, Effects, Leave, PlainText, Replay, Screen, Size, TextFinder, Transcript, history,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::{feed, interrogate, text};

const TEXT: &[&str] = &[
    "a",
    "bc",
    " ",
    "hello world",
    "qx",
    "中",
    "文字",
    "é",
    "e\u{301}",
    "\u{301}",
    "🙂",
    "⚠️",
    "👍🏽",
    "\r",
    "\n",
    "\r\n",
    "\t",
    "\x08",
    "\x0e",
    "\x0f",
    "\x07",
];
const SEQUENCES: &[&str] = &[
    "7",
    "8",
    "D",
    "E",
    "M",
    "H",
    "=",
    ">",
    "c",
    "(0",
    "(B",
    ")0",
    "[!p",
    "[s",
    "[u",
    "[m",
    "[1m",
    "[2;3m",
    "[4m",
    "[5;53m",
    "#8",
    "]8;;https://a\x07",
    "]8;id=1;https://b\x07",
    "]8;;\x07",
    "[4:3m",
    "[7;9m",
    "[31m",
    "[42m",
    "[97;104m",
    "[38;5;200m",
    "[48;2;1;2;3m",
    "[58:2::4:5:6m",
    "[4h",
    "[4l",
    "[20h",
    "[20l",
    "[>1u",
    "[>31u",
    "[<u",
    "[=3u",
    "[=1;3u",
    "[>4;2m",
    "[>4m",
    "[3 q",
    "[0 q",
    "[22t",
    "[23t",
    "]0;one\x07",
    "]2;twö\x1b\\",
    "]2;\x07",
    "]4;1;#123456\x07",
    "]104\x07",
    "]11;rgb:1/2/3\x07",
    "]7501;state=done\x07",
    "[6n",
    "[c",
    "Z",
    "[?u",
    "]11;?\x1b\\",
    "]7501;?\x07",
    "P$qm\x1b\\",
    "[?2004$p",
    "_Ga=q,i=1\x1b\\",
];
const MODES: &[u16] =
    &[1, 3, 5, 6, 7, 12, 25, 47, 1000, 1002, 1004, 1006, 1047, 1048, 1049, 1049, 2004, 2026];

fn piece() -> impl Strategy<Value = Vec<u8>> {
    let action = select(b"@ABCDEFGHIJKLMPSTXZbdgr".as_slice());
    prop_oneof![
        8 => select(TEXT).prop_map(String::from),
        4 => select(SEQUENCES).prop_map(|body| format!("\x1b{body}")),
        4 => (0..6, 0..9, action).prop_map(|(a, b, c)| format!("\x1b[{a};{b}{}", char::from(c))),
        2 => (select(MODES), select(&['h', 'l'])).prop_map(|(mode, to)| format!("\x1b[?{mode}{to}")),
    ]
    .prop_map(String::into_bytes)
}

/// Pieces, of which some are cut short and some are noise. A CAN leaves nothing unfinished.
fn output() -> impl Strategy<Value = Vec<u8>> {
    let cut = (piece(), any::<Index>()).prop_map(|(all, at)| all[..at.index(all.len())].to_vec());
    let piece = prop_oneof![40 => piece(), 1 => cut, 1 => vec(any::<u8>(), 1..4)];
    vec(piece, 0..80).prop_map(|pieces| [pieces.concat(), vec![0x18]].concat())
}

fn noise() -> impl Strategy<Value = Vec<u8>> {
    let syntax = select(b"\x1b\x1b\x1b[[[]P_\\;;:?>0123456789\x07\n".as_slice());
    vec(prop_oneof![any::<u8>(), b'@'..=b'~', syntax.clone(), syntax], 0..600)
}

fn size() -> impl Strategy<Value = Size> {
    (2..14u16, 1..7u16).prop_map(|(cols, rows)| Size::clamped(cols, rows))
}

/// Compares what shows, and then uncovers what is hidden and compares that.
fn assert_alike(left: &mut Screen, right: &mut Screen) {
    for probe in ["", "q\tx", "\x1b8q", "\x1b[<u\x1b[23t", "\x1b[?1049lq", "\x1b8q\n\n\n"] {
        for screen in [&mut *left, &mut *right] {
            feed(screen, probe);
        }
        let (ours, theirs) = (left.snapshot(), right.snapshot());
        assert_eq!(
            (ours.lines, ours.ansi, ours.cursor, ours.title, ours.alternate),
            (theirs.lines, theirs.ansi, theirs.cursor, theirs.title, theirs.alternate),
            "after {probe:?}"
        );
        assert_eq!(left.input_modes(), right.input_modes());
        assert_eq!(interrogate(left), interrogate(right));
    }
}

fn restored(screen: &Screen) -> Screen {
    let mut viewer = Screen::new(screen.size());
    assert_eq!(feed(&mut viewer, screen.restore()).replies(), b"");
    viewer
}

/// `PROPTEST_CASES` asks for a longer run.
pub(crate) fn config() -> Config {
    let cases = Config::default().cases.max(400);
    Config { cases, rng_seed: RngSeed::Fixed(7501), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn restoring_into_a_fresh_emulator_gives_the_same_state(
        sizes in (size(), size()), before in output(), after in output(), resizes: bool,
    ) {
        let mut screen = Screen::new(sizes.0);
        feed(&mut screen, before);
        if resizes {
            screen.resize(sizes.1);
        } else {
            feed(&mut screen, after);
        }
        let mut viewer = restored(&screen);
        prop_assert_eq!(viewer.snapshot(), screen.snapshot());
        assert_alike(&mut viewer, &mut screen);
    }

    #[test]
    fn a_viewer_who_joins_anywhere_ends_in_the_same_state(
        size in size(), output in output(), at: Index,
    ) {
        let (before, after) = output.split_at(at.index(output.len() + 1));
        let mut screen = Screen::new(size);
        let mut effects = Effects::new();
        effects.set_viewed(false);
        screen.feed(before, &mut effects);
        let mut viewer = restored(&screen);
        effects.set_viewed(true);
        screen.feed(after, &mut effects);
        prop_assert!(feed(&mut viewer, effects.shown()).replies().is_empty());
        assert_alike(&mut viewer, &mut screen);
    }

    #[test]
    fn a_replay_from_a_checkpoint_is_the_replay_from_the_start(
        first in size(), rounds in vec((output(), 0..150usize, size()), 1..5), at: Index,
    ) {
        let (mut screen, mut whole) = (Screen::new(first), Replay::new(&Checkpoint::start(first)));
        let mut late = None::<Replay>;
        for (round, (output, lines, size)) in rounds.iter().enumerate() {
            let output = [&b"line\r\n".repeat(*lines), &output[..]].concat();
            feed(&mut screen, &output);
            late.iter_mut().chain([&mut whole]).for_each(|replay| replay.feed(&output));
            if round == at.index(rounds.len()) {
                let checkpoint = screen.checkpoint(1).unwrap();
                prop_assume!(checkpoint.history.is_some());
                late.insert(Replay::new(&checkpoint)).prepend(&checkpoint.history.unwrap());
            }
            screen.resize(*size);
            late.iter_mut().chain([&mut whole]).for_each(|replay| replay.resize(*size));
        }
        prop_assert_eq!(whole.snapshot(0), screen.snapshot());
        prop_assert_eq!(late.unwrap().snapshot(9999), whole.snapshot(9999));
    }

    #[test]
    fn no_resize_loses_or_doubles_text_and_every_reader_has_the_same(
        first in size(), output in output(), sizes in vec(size(), 1..5), viewer in size(),
    ) {
        let letters = |text: &str| text.replace(char::is_whitespace, "");
        let mut replay = Replay::new(&Checkpoint::start(first));
        replay.feed(&[&output[..], b"\x1b[?1049l"].concat());
        let before = letters(&replay.snapshot(9999).text());
        sizes.into_iter().for_each(|size| replay.resize(size));
        prop_assert_eq!(&letters(&replay.snapshot(9999).text()), &before);

        let mut attached = Replay::new(&Checkpoint::start(viewer));
        attached.feed(&replay.restore(9999, viewer));
        prop_assert_eq!(&letters(&attached.snapshot(9999).text()), &before);
        if viewer == replay.size() {
            prop_assert_eq!(attached.snapshot(9999), replay.snapshot(9999));
        }
        let mut text = String::new();
        Transcript::new(replay).finish(&mut text);
        prop_assert_eq!(letters(&text), before);
    }

    #[test]
    fn any_split_gives_the_same_result(
        size in size(), output in prop_oneof![output(), noise()], steps in vec(1..9usize, 1..5),
    ) {
        let mut whole = Screen::new(size);
        let effects = feed(&mut whole, &output);
        let (mut whole_text, mut whole_leave) = (Vec::new(), Leave::new());
        PlainText::new().feed(&output, &mut whole_text);
        whole_leave.watch(&output);

        let (mut screen, mut plain, mut leave) = (Screen::new(size), PlainText::new(), Leave::new());
        let (mut shown, mut replies, mut reports, mut text) = (vec![], vec![], vec![], vec![]);
        let (mut rest, mut steps) = (output.as_slice(), steps.iter().cycle());
        while !rest.is_empty() {
            let read = rest.split_off(..rest.len().min(*steps.next().unwrap())).unwrap();
            let effects = feed(&mut screen, read);
            shown.extend_from_slice(effects.shown());
            replies.extend_from_slice(effects.replies());
            reports.extend_from_slice(effects.reports());
            plain.feed(read, &mut text);
            leave.watch(read);
        }
        prop_assert_eq!(shown, effects.shown());
        prop_assert_eq!(replies, effects.replies());
        prop_assert_eq!(reports, effects.reports());
        prop_assert_eq!(screen.restore(), whole.restore());
        prop_assert_eq!(text, whole_text);
        prop_assert_eq!(leave.undo(), whole_leave.undo());
    }

    #[test]
    fn random_bytes_are_harmless(rounds in vec((size(), prop_oneof![noise(), output()]), 1..4)) {
        let mut screen = Screen::new(Size::MIN);
        for (size, noise) in rounds {
            screen.resize(size);
            let effects = feed(&mut screen, &noise);
            let replay = [history(&noise, size, 9), screen.restore(), effects.shown().to_vec()];
            prop_assert!(feed(&mut Screen::new(size), replay.concat()).replies().is_empty());

            let snapshot = screen.snapshot();
            prop_assert!(snapshot.cursor.col < size.cols() && snapshot.cursor.row < size.rows());
            let printed = snapshot.lines.concat() + &snapshot.title.unwrap_or_default();
            prop_assert!(!printed.contains(char::is_control));

            let mut plain = Vec::new();
            PlainText::new().feed(&noise, &mut plain);
            prop_assert!(!text(&plain).replace(['\n', '\t'], "").contains(char::is_control));
            let mut finder = TextFinder::new(r"[\p{Cc}--\n\t]").unwrap().size(size);
            prop_assert_eq!(finder.feed(&noise), None);
        }
    }

    #[test]
    fn leaving_at_any_byte_puts_every_mode_back(size in size(), output in output(), at: Index) {
        let shown = feed(&mut Screen::new(size), output).shown().to_vec();
        let written = [Leave::SAVE_TITLE, &shown[..at.index(shown.len() + 1)]].concat();
        let (mut terminal, mut leave) = (Screen::new(size), Leave::new());
        feed(&mut terminal, &written);
        leave.watch(&written);
        feed(&mut terminal, leave.undo());

        let mut fresh = Screen::new(size);
        prop_assert_eq!(interrogate(&mut terminal), interrogate(&mut fresh));
        for screen in [&mut terminal, &mut fresh] {
            feed(screen, "\x1b[H\x1b[2Jq\tq");
        }
        prop_assert_eq!(terminal.snapshot(), fresh.snapshot());
    }
}

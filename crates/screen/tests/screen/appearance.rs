//! Learning a viewer's colours, and giving them to the program.

use exeunt_screen::{Appearance, AppearanceWatch, Screen};

use crate::{cuts, feed, screen, text};

fn light() -> Appearance {
    let mut light = Appearance::default();
    (light.cell, light.background) = (Some((10, 21)), Some([255, 255, 240]));
    (light.foreground, light.palette[1]) = (Some([0, 0, 0]), Some([170, 0, 0]));
    light
}

#[test]
fn a_program_is_told_the_viewers_colours_and_cells_until_it_sets_its_own() {
    let mut screen = Screen::new("8x2".parse().unwrap());
    screen.set_appearance(light());
    screen.set_appearance(Appearance::default());
    let mut ask = |question: &str| text(feed(&mut screen, question).replies()).to_owned();
    assert_eq!(ask("\x1bc\x1b]11;?\x07"), "\x1b]11;rgb:ffff/ffff/f0f0\x07");
    assert_eq!(ask("\x1b]4;1;?\x07"), "\x1b]4;1;rgb:aaaa/0000/0000\x07");
    assert_eq!(ask("\x1b[14t\x1b[16t\x1b[?996n"), "\x1b[4;42;80t\x1b[6;21;10t\x1b[?997;2n");
    assert_eq!(ask("\x1b]11;#000\x07\x1b[?996n"), "\x1b[?997;1n");
}

#[test]
fn only_a_program_that_asked_is_told_of_a_new_theme() {
    assert_eq!(screen("8x2", "x").set_appearance(light()), None);
    let mut screen = screen("8x2", "\x1b[?2031h");
    assert_eq!(screen.set_appearance(light()).map(text), Some("\x1b[?997;2n"));
    assert_eq!(screen.set_appearance(light()), None);
}

#[test]
fn answers_are_taken_out_of_the_keys_wherever_a_read_ends() {
    let mut terminal = screen("8x2", "x");
    terminal.set_appearance(light());
    let answers = feed(&mut terminal, AppearanceWatch::default().ask());
    let input = [b"a\x1b[A", answers.replies(), b"\x1b]11;rgb:0/0/0\x07\x1b"].concat();
    // Before any answer, an Escape that ends a read is a key.
    for reads in cuts(&input).filter(|reads| reads.len() == 2 && !(5..=6).contains(&reads[0].len()))
    {
        let (mut watch, mut keys) = (AppearanceWatch::default(), Vec::new());
        watch.ask();
        reads.iter().for_each(|read| watch.feed(read, &mut keys));
        assert_eq!(text(&keys), "a\x1b[A\x1b]11;rgb:0/0/0\x07\x1b", "{reads:?}");
        assert!(!watch.is_waiting());
        assert_eq!(watch.appearance().background, light().background);
        assert_eq!(watch.appearance().palette[1], light().palette[1]);
    }
}

#[test]
fn a_report_of_a_new_theme_asks_for_new_questions() {
    let (mut watch, mut keys) = (AppearanceWatch::default(), Vec::new());
    watch.feed(b"\x1b[?997;2nx", &mut keys);
    assert_eq!((watch.is_outdated(), text(&keys)), (true, "x"));
    watch.ask();
    assert!(!watch.is_outdated());
}

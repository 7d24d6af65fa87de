//! Any error or payload becomes one bounded line.

use std::error::Error;
use std::{fmt, io, mem};

use exeunt_error_boundary::{
    BoxError, Description, Failure, describe, describe_panic, escaped, find_cause,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::hostile::{self, Defect, Hostile};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Chained(String, #[source] Option<BoxError>);

fn chain<M: ToString>(messages: impl IntoIterator<Item = M>, last: Option<BoxError>) -> BoxError {
    let messages: Vec<_> = messages.into_iter().collect();
    let wrap = |source, message: &M| Some(Chained(message.to_string(), source).into());
    messages.iter().rev().fold(last, wrap).unwrap()
}

fn text(error: BoxError) -> String {
    describe(&Failure::new(error)).into()
}

#[test]
fn an_ordinary_chain_is_joined_outermost_first() {
    assert_eq!(text(chain(["cannot start", "no shell"], None)), "cannot start: no shell");
    let error = anyhow::anyhow!("no shell").context("cannot start");
    assert_eq!(describe(&*error).as_str(), "cannot start: no shell");
    assert_eq!(text(error.into()), "cannot start: no shell");
}

#[test]
fn every_hostile_error_has_its_fixed_description() {
    for (error, expected) in hostile::errors() {
        assert_eq!(describe(&error).as_str(), expected);
        assert_eq!(text(io::Error::other(error).into()), expected);
    }
}

#[test]
fn a_hostile_source_does_not_hide_the_error_above_it() {
    for (error, alone) in hostile::errors() {
        // The outer error takes the place of one link.
        let links =
            if error.0 == Defect::SourceNeverEnds { &alone["bad: ".len()..] } else { &alone };
        assert_eq!(text(chain(["outer"], Some(error.into()))), format!("outer: {links}"));
    }
}

#[test]
fn a_message_that_cannot_be_shown_does_not_hide_its_cause() {
    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Outer(Hostile, #[source] fmt::Error);

    let error = Outer(Hostile(Defect::DisplayPanics), fmt::Error);
    assert_eq!(text(error.into()), format!("bad<formatter panicked>: {}", fmt::Error));
    let huge = chain(["x".repeat(1 << 20), "the cause".into()], None);
    assert_eq!(text(huge), format!("{}<truncated>: the cause", "x".repeat(1024)));
}

#[test]
fn every_payload_has_its_fixed_description() {
    for (payload, expected) in hostile::payloads() {
        assert_eq!(describe_panic(&*payload).as_str(), expected);
        assert_eq!(Failure::from_panic(payload).to_string(), expected);
    }
}

#[test]
fn a_panic_is_described_as_a_source_too() {
    let panic = Failure::from_panic(Box::new("oops"));
    assert_eq!(text(chain(["outer"], Some(panic.into()))), "outer: panicked: oops");
}

#[test]
fn a_loop_is_left_within_two_laps() {
    #[derive(Debug)]
    struct Ring(&'static str, fn() -> &'static Ring);
    impl fmt::Display for Ring {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }
    }
    impl Error for Ring {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self.1())
        }
    }
    static HEN: Ring = Ring("hen", || &EGG);
    static EGG: Ring = Ring("egg", || &HEN);

    // Which of the two it is depends on whether the compiler gave `Ring` one vtable or several.
    let laps = ["hen: egg: <source loops>", "hen: egg: hen: <source loops>"];
    assert!(laps.contains(&describe(&HEN).as_str()), "{}", describe(&HEN));
}

#[test]
fn a_source_at_the_address_of_its_error_is_no_loop() {
    #[derive(Debug, thiserror::Error)]
    #[error("outer")]
    #[repr(transparent)]
    struct Outer(#[source] Chained);

    assert_eq!(describe(&Outer(Chained("inner".into(), None))).as_str(), "outer: inner");
}

#[test]
fn only_what_is_past_a_limit_is_cut() {
    let fits = "x".repeat(1024);
    assert_eq!(text(fits.clone().into()), fits);
    assert_eq!(text(format!("{fits}y").into()), format!("{fits}<truncated>"));
    assert!(text(chain(1..=32, None)).ends_with(": 31: 32"));
    assert!(text(chain(1..=33, None)).ends_with(": 32: <truncated>"));
}

#[test]
fn a_cut_never_splits_a_character_or_an_escape() {
    let room_for_one = "x".repeat(1023);
    for wide in ['é', '\n'] {
        let cut = text(format!("{room_for_one}{wide}").into());
        assert_eq!(cut, format!("{room_for_one}<truncated>"));
    }
}

#[test]
fn a_long_chain_fills_the_description_and_stops() {
    let text = text(chain(vec!["x".repeat(2000); 30], None));
    assert!((4000..=Description::MAX_BYTES).contains(&text.len()), "{}", text.len());
    assert!(text.ends_with("x<truncated>: <truncated>"));
}

#[test]
fn placeholders_at_the_very_end_stay_within_the_bound() {
    for last in 850..=1024 {
        for defect in [Defect::DisplayPanics, Defect::SourcePanics, Defect::SourceLoops] {
            let messages = [1024, 1024, 1024, last].map(|length| "x".repeat(length));
            let text = text(chain(messages, Some(Hostile(defect).into())));
            assert!(text.len() <= Description::MAX_BYTES, "{last}: {}", text.len());
        }
    }
}

#[test]
fn whatever_could_steer_a_terminal_is_escaped() {
    let steering = "\0\x07\x1b\x7f\u{85}\u{9b}\u{2028}\u{2029}\u{61c}\u{200e}\u{200f}\
                    \u{202a}\u{202e}\u{2066}\u{2069}";
    for c in steering.chars() {
        assert_eq!(escaped(&format!("a{c}b")).to_string(), format!("a\\u{{{:x}}}b", c as u32));
    }
    let plain = r#"naïve 日本語 👩‍💻 "C:\dir" 'x'"#;
    assert_eq!(escaped(plain).to_string(), plain);
}

#[test]
fn text_is_padded_as_it_is_shown() {
    assert_eq!(format!("{:<6}|{:>3}", escaped("a\tb"), escaped("c")), r"a\tb  |  c");
    assert_eq!(format!("{:.3}", describe(&io::Error::other("abcdef"))), "abc");
}

#[test]
fn a_cause_is_found_through_sources_failures_and_io_errors() {
    let inner = Failure::new(io::Error::other(chain(["middle"], Some(fmt::Error.into()))));
    let error = chain(["outer"], Some(inner.into()));
    assert_eq!(find_cause(&*error), Some(&fmt::Error));
    assert_eq!(find_cause::<Chained>(&*error).unwrap().0, "outer");
    assert!(find_cause::<io::Error>(&*error).is_some());
    assert!(find_cause::<Hostile>(&*error).is_none());
}

#[test]
fn a_search_ends_on_every_hostile_chain() {
    for (error, _) in hostile::errors() {
        assert_eq!(find_cause::<fmt::Error>(&error), None);
        assert!(find_cause::<Hostile>(&error).is_some());
        mem::forget(error);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_chain_gives_one_bounded_line(
        messages in prop::collection::vec(("(?s).{0,8}", 0..300_usize), 1..40),
        last: prop::sample::Index,
    ) {
        let errors = hostile::errors().into_iter().map(|(error, _)| Failure::new(error));
        let mut errors: Vec<_> = errors.collect();
        let last = errors.swap_remove(last.index(errors.len()));
        let messages = messages.iter().map(|(piece, times)| piece.repeat(*times));
        let line = text(chain(messages, Some(last.into())));
        prop_assert!(line.len() <= Description::MAX_BYTES);
        prop_assert!(!line.contains(char::is_control));
        prop_assert_eq!(escaped(&line).to_string(), line);
    }
}

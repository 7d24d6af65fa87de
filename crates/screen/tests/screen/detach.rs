//! The detach key.

use exeunt_screen::{DetachKey, Key};

use crate::{cuts, screen, text};

/// Whether the key was found, whether anything was typed, and what was passed on.
fn watch(key: DetachKey, reads: &[&[u8]]) -> (bool, bool, String) {
    let (mut watch, mut forward, mut typed) = (key.watch(), Vec::new(), false);
    let detach = reads.iter().any(|read| {
        let input = watch.feed(read, &mut forward);
        typed |= input.typed;
        input.detach
    });
    (detach, typed, text(&forward).to_owned())
}

#[test]
fn the_key_is_found_in_every_encoding_and_across_reads() {
    for key in [
        "\x1c",
        "\x1b\x1c",
        "\x1b[92;5u",
        "\x1b[92;5:1u",
        "\x1b[92;133u",
        "\x1b[1105::92;5u",
        "\x1b[55:92;6u",
        "\x1b[27;5;92~",
    ] {
        let input = format!("a{key}b");
        for reads in cuts(input.as_bytes()) {
            let (detach, _, forward) = watch(DetachKey::default(), &reads);
            assert!(detach && "a\x1b[".starts_with(&forward), "{reads:?}");
        }
    }
    assert_eq!(watch(DetachKey::default(), &[b"a\x1b[92", b";5ub"]), (true, true, "a".into()));
}

#[test]
fn any_key_is_found_in_any_mode_that_a_program_can_set() {
    for modes in ["", "\x1b[>1u", "\x1b[>31u", "\x1b[>4;1m", "\x1b[>4;2m"] {
        for name in ["C-a", "C-]", "C-Space", "C-_", "C-^", "C-\\"] {
            let bytes = name.parse::<Key>().unwrap().encode(screen("9x1", modes).input_modes());
            assert_eq!(watch(name.parse().unwrap(), &[&bytes]), (true, false, String::new()));
        }
    }
}

#[test]
fn everything_else_is_passed_on_whole() {
    let long = format!("\x1b[{}", "1".repeat(200));
    for input in [
        "\\é\x1b",
        "\x1b[",
        "\x1b\x1b[A\x1bOP",
        "\x1b[92u\x1b[92;7u\x1b[92;5:3u\x1b[27;3;92~",
        "\x1b[200~\x1c\x1b[92;5u\x1b\x1b[201~",
        &long,
    ] {
        for reads in cuts(input.as_bytes()) {
            assert_eq!(watch(DetachKey::default(), &reads), (false, true, input.into()));
        }
    }
}

#[test]
fn the_key_works_again_after_a_paste() {
    for reads in cuts(b"\x1b[200~a\x1b\x1b[201~\x1c") {
        assert!(watch(DetachKey::default(), &reads).0);
    }
}

#[test]
fn reports_are_not_typing() {
    for report in
        ["\x1b[I\x1b[O", "\x1b[<35;4;5M\x1b[<0;4;5m", "\x1b[M !!", "\x1b[32;4;5M", "\x1b[97;1:3u"]
    {
        assert_eq!(
            watch(DetachKey::default(), &[report.as_bytes()]),
            (false, false, report.into())
        );
        assert!(watch(DetachKey::default(), &[report.as_bytes(), b"x"]).1);
    }
    assert!(!watch("C-Space".parse().unwrap(), &[b"\x1b[M \0!"]).0);
}

#[test]
fn a_key_that_is_needed_for_typing_is_refused() {
    assert_eq!(DetachKey::default().to_string(), "Ctrl-\\");
    assert_eq!("Ctrl-\\".parse(), Ok(DetachKey::default()));
    for name in ["a", "C-m", "C-[", "M-a", "C-Up", "C-é", ""] {
        assert!(name.parse::<DetachKey>().is_err(), "{name}");
    }
}

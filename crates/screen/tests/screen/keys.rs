//! Keys and pastes.

use exeunt_screen::{Key, paste};

use crate::{screen, text};

/// After a program has written `output`, each key is sent as its bytes.
#[track_caller]
fn check(output: &str, keys: &[(&str, &str)]) {
    let modes = screen("9x1", output).input_modes();
    for (name, bytes) in keys {
        let key: Key = name.parse().unwrap();
        assert_eq!(text(&key.encode(modes)), *bytes, "{name}");
        assert_eq!(key.to_string().parse(), Ok(key));
    }
}

#[test]
fn keys_are_sent_as_xterm_sends_them() {
    check("", &[("Enter", "\r"), ("tab", "\t"), ("Esc", "\x1b"), ("Backspace", "\x7f")]);
    check("", &[("q", "q"), ("Q", "Q"), ("é", "é"), ("-", "-"), ("^", "^"), ("Space", " ")]);
    check("", &[("C-c", "\x03"), ("Ctrl+C", "\x03"), ("^d", "\x04"), ("C-Space", "\0")]);
    check("", &[("M-x", "\x1bx"), ("M-X", "\x1bX"), ("C-M-\\", "\x1b\x1c"), ("M--", "\x1b-")]);
    check("", &[("Up", "\x1b[A"), ("C-Left", "\x1b[1;5D"), ("S-Tab", "\x1b[Z")]);
    check("", &[("F1", "\x1bOP"), ("F5", "\x1b[15~"), ("S-F12", "\x1b[24;2~"), ("Del", "\x1b[3~")]);
}

#[test]
fn keys_follow_the_cursor_and_newline_modes() {
    check("\x1b[?1h", &[("Up", "\x1bOA"), ("Home", "\x1bOH"), ("S-Up", "\x1b[1;2A")]);
    check("\x1b[20h", &[("Enter", "\r\n")]);
}

#[test]
fn keys_follow_the_kitty_flags() {
    check("\x1b[>1u", &[("C-c", "\x1b[99;5u"), ("Esc", "\x1b[27u"), ("S-Enter", "\x1b[13;2u")]);
    check("\x1b[>1u", &[("Enter", "\r"), ("A", "A"), ("F3", "\x1b[13~"), ("F1", "\x1b[P")]);
    check("\x1b[>8u", &[("Enter", "\x1b[13u"), ("a", "\x1b[97u"), ("A", "\x1b[97;2u")]);
    check("\x1b[>28u", &[("A", "\x1b[97:65;2;65u"), ("C-a", "\x1b[97;5u")]);
    check("\x1b[>1u\x1b[<u", &[("C-c", "\x03")]);
}

#[test]
fn keys_follow_modify_other_keys() {
    check("\x1b[>4;1m", &[("C-c", "\x03"), ("C-1", "\x1b[27;5;49~"), ("C-Tab", "\x1b[27;5;9~")]);
    check("\x1b[>4;2m", &[("C-c", "\x1b[27;5;99~"), ("A", "A"), ("Enter", "\r")]);
}

#[test]
fn a_bad_key_name_is_quoted_with_the_good_ones() {
    for name in ["", "Entr", "C-", "F13", "X-a", "\x1b"] {
        let message = name.parse::<Key>().unwrap_err().to_string();
        assert!(message.starts_with(&format!("{name:?}")) && message.contains("PageUp"));
    }
}

#[test]
fn a_paste_is_bracketed_only_where_asked_for() {
    let pasted = |output| paste(b"a\nb", screen("9x1", output).input_modes()).unwrap();
    assert_eq!(pasted(""), b"a\nb");
    assert_eq!(pasted("\x1b[?2004h"), b"\x1b[200~a\nb\x1b[201~");
}

#[test]
fn a_paste_cannot_end_itself() {
    let modes = screen("9x1", "\x1b[?2004h").input_modes();
    assert_eq!(paste(b"ab\x1b[201~rm\r", modes).unwrap_err().offset, 2);
}

#[test]
fn another_terminals_keys_become_xterms_but_not_in_a_paste() {
    let modes = crate::screen("9x1", "\x1b[?1h").input_modes();
    let translated =
        |typed: &str| String::from_utf8(exeunt_screen::as_xterm(typed.as_bytes(), modes)).unwrap();
    assert_eq!(
        translated("a\x1b[1~\x1b[8~\x1b[[A\x1b[1;5~\x1b"),
        "a\x1bOH\x1bOF\x1bOP\x1b[1;5~\x1b"
    );
    assert_eq!(translated("\x1b[200~\x1b[1~"), "\x1b[200~\x1b[1~");
}

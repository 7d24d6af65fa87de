//! A usage error shows what was typed as text.

use crate::support::{Finish, Home};

#[test]
fn a_usage_error_echoes_no_escape_sequence_raw() {
    const EVIL: &str = "\x1b]0;owned\x07\x1b[2J\r\u{9b}31m";
    let (home, option) = (Home::new(), format!("--{EVIL}"));
    for args in [
        &[EVIL][..],
        &[&option],
        &["status", EVIL],
        &["status", "w", EVIL],
        &["status", &option],
        &["task", EVIL],
        &["wait", "w", "--timeout", EVIL],
        &["wait", "w", "--text", &format!("({EVIL}")],
        &["wait", "w", "--status", EVIL],
        &["run", "--size", EVIL, "true"],
        &["run", "--log-limit", EVIL, "true"],
        &["keys", "w", EVIL],
        &["completions", EVIL],
        &["host", "add", "box", "--ssh", EVIL],
    ] {
        // Colours are on as on a terminal, where nothing is stripped.
        let ran = home.command(args).env("CLICOLOR_FORCE", "1").finish().code(2).says("owned");
        assert!(!ran.stderr.contains(|c: char| c.is_control() && c != '\n'), "{:?}", ran.stderr);
    }
}

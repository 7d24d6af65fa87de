//! The crate, through its public API.
#![cfg(test)]

mod appearance;
mod detach;
mod differential;
mod emulation;
mod graphemes;
mod hostile;
mod keys;
mod leave;
mod notifications;
mod properties;
mod queries;
mod replay;
mod restore;
mod status;
mod text;
mod tmux;
mod transcript;
mod values;
mod vt100;

use exeunt_screen::{Effects, Screen};

/// A screen of `size` that has been fed `output`.
fn screen(size: &str, output: impl AsRef<[u8]>) -> Screen {
    let mut screen = Screen::new(size.parse().unwrap());
    feed(&mut screen, output);
    screen
}

fn feed(screen: &mut Screen, output: impl AsRef<[u8]>) -> Effects {
    let mut effects = Effects::new();
    screen.feed(output.as_ref(), &mut effects);
    effects
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// Every way to cut `bytes` in two, and then the way that cuts everywhere.
fn cuts(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let in_two = (0..=bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    in_two.chain([bytes.chunks(1).collect()])
}

/// What a program can find out about the terminal's modes, region, pen and colours by asking.
fn interrogate(screen: &mut Screen) -> String {
    let modes = [1, 5, 6, 7, 9, 12, 25, 1000, 1002, 1003, 1004, 1005, 1006, 1049, 2004];
    let questions = modes.map(|mode| format!("\x1b[?{mode}$p")).concat()
        + "\x1b[4$p\x1b[20$p\x1b[?u\x1b[?4m\x1bP$qm\x1b\\\x1bP$qr\x1b\\\x1bP$q q\x1b\\"
        + "\x1b]4;1;?\x07\x1b]10;?;?\x07";
    text(feed(screen, questions).replies()).to_owned()
}

//! A viewer joins a program that is in the middle of an escape sequence, and then leaves.

use exeunt_screen::{Effects, Key, Leave, Screen, Size};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let size: Size = "40x5".parse()?;
    let mut screen = Screen::new(size);
    let mut effects = Effects::new();

    // Nobody is watching, and still the program's query is answered.
    screen.feed(b"\x1b[?1h\x1b[?2004hbuilding\x1b[6n \x1b[3", &mut effects);
    println!("reply to the program: {}", effects.replies().escape_ascii());
    let up = "Up".parse::<Key>()?.encode(screen.input_modes());
    println!("the Up key, as it wants it: {}", up.escape_ascii());

    let mut for_viewer = screen.restore();
    screen.feed(b"2mok\x1b[0m", &mut effects);
    for_viewer.extend_from_slice(effects.shown());

    // A second screen stands in for the viewer's terminal.
    let mut terminal = Screen::new(size);
    terminal.feed(&for_viewer, &mut effects);
    assert_eq!(terminal.snapshot(), screen.snapshot());
    print!("the viewer sees: {}", terminal.snapshot().text());

    let mut leave = Leave::new();
    leave.watch(&for_viewer);
    println!("on leaving it writes: {}", leave.undo().escape_ascii());
    Ok(())
}

//! What a step that takes long says meanwhile.

use crate::support::*;

#[test]
fn a_slow_stop_shows_progress_on_a_terminal_and_nowhere_else() {
    let home = Home::new();
    home.start_ready(
        &["--name", "deaf"],
        &format!("trap '' TERM HUP; echo ready; {}", home.gate("go")),
    );
    let stop = || home.command(&["stop", "deaf", "--grace", "1h"]);
    let scripted = home.blocked("deaf", &mut stop());
    let mut terminal = Terminal::run(stop(), 80, 24);
    terminal.wait_text("stopping deaf, with a grace of 1h: ");
    home.open("go");
    assert_eq!(terminal.finish().code(), Some(0));
    assert_eq!(scripted.finish().passes().stderr, "");
}

//! What an agent gets wrong is noted, and its turn goes on.

use super::*;

#[test]
fn a_banner_stray_lines_and_unknown_updates_are_noted() {
    let home = replaying("+banner stray stray reply");
    let id = home.spawn_for("other", &["--approve=always"]);
    assert_eq!(home.outcome(&id, 0)["result"], "It is 42.");
    for notice in ["Welcome!", "log: \u{fffd}", "level", "from_the_future", "that is invalid"] {
        home.assert_noted(&id, notice);
    }
    assert_eq!(home.journalled(&id, "notice", "text").len(), 5);
}

#[test]
fn the_notices_of_a_noisy_agent_are_bounded() {
    let home = replaying("noise reply");
    let id = home.spawn_for("other", &["--wait", "--approve=always"]);
    let notices = home.journalled(&id, "notice", "text");
    assert_eq!(notices.len(), 17);
    assert_has(&notices[16], "which is not noted");
}

#[test]
fn half_a_surrogate_pair_becomes_a_replacement_character() {
    let home = replaying("surrogate reply");
    let id = home.spawn_for("other", &["--wait"]);
    assert_eq!(home.journalled(&id, "tool_call", "title"), ["cut \u{fffd}"]);
}

#[test]
fn a_tool_call_puts_a_break_between_messages_that_have_no_ids() {
    let home = replaying("look shell reply");
    assert_eq!(
        home.outcome(&home.spawn_for("gemini", &[]), 0)["result"],
        "I will look.\n\nIt is 42."
    );
}

#[test]
fn history_is_no_part_of_a_reply_however_late_it_is_replayed() {
    for scenes in ["reply\nreply", "+late reply\nhistory reply"] {
        let home = replaying(scenes);
        let first = home.spawn_for("gemini", &["--wait"]);
        let id = home.task(&["spawn", "--continue", &first, "two"]).passes().line();
        assert_eq!(home.outcome(&id, 0)["result"], "It is 42.");
        assert_eq!(home.journalled(&id, "text", "text"), ["It is ", "42."]);
    }
}

//! A terminal's log as text.

use super::{peak_memory, send};
use crate::support::{Finish, Home, wait_until};

#[track_caller]
fn plain(home: &Home, id: &str, options: &[&str]) -> String {
    home.run(&[&["logs", "--plain", id], options].concat()).passes().text()
}

#[test]
fn a_progress_bar_is_its_last_state() {
    let home = Home::new();
    for options in [&[][..], &["--pipe"]] {
        let id = home.start(
            options,
            r"for i in $(seq 1000); do printf '\rfetching %s' $i; done; echo; echo ok",
        );
        home.wait(&id);
        assert_eq!(plain(&home, &id, &[]), "fetching 1000\nok\n");
        assert_eq!(plain(&home, &id, &["--tail", "2"]), "fetching 1000\nok\n");
    }
}

#[test]
fn the_tail_of_a_ui_is_the_foot_of_its_screen() {
    let home = Home::new();
    let frame = r"\033[3A\033[2K> %s\n\033[2Ktab\033[8Gamend\033[5Gto\n\033[2Kready %s\n";
    let id = home.start(&[], &format!(r"seq 50; echo; echo; echo; for i in $(seq 300); do printf '{frame}' $i $i; done; exec sleep 600"));
    home.wait_text(&id, "ready 300");
    let tail = plain(&home, &id, &["--tail", "5"]);
    assert_eq!(tail, "49\n50\n> 300\ntab to amend\nready 300\n");
    assert!(home.run(&["screen", &id]).passes().text().ends_with(&tail));
    home.wait_text(&id, "> 17\ntab to amend");
}

#[test]
fn an_offset_gives_the_lines_that_were_written_to_since() {
    let home = Home::new();
    let id =
        home.start_ready(&[], r#"seq 30; printf 'ready> '; read line; printf 'got\t%s\n' "$line""#);
    let offset = send(&home, &id, &["--submit", "hi"]);
    let end = home.wait(&id)["log_end"].to_string();
    assert_eq!(plain(&home, &id, &["--from", &offset]), "ready> hi\ngot\thi\n");
    assert_eq!(plain(&home, &id, &["--from", &offset, "--tail", "1"]), "got\thi\n");
    assert_eq!(plain(&home, &id, &["--from", &end]), "");
}

#[test]
fn a_follower_gets_a_line_once_it_is_finished_and_at_the_size_that_it_was_written_for() {
    let home = Home::new();
    let script = format!(
        r"printf 'a\nready 10%%'; {}; printf '\r\033[Kb\n%030d\n\033[2A\033[Jc' 0",
        home.gate("go")
    );
    let id = home.start_ready(&[], &script);
    let follower = home.command(&["logs", "--plain", "-f", &id]).begin();
    wait_until("the first line", || follower.stdout() == "a\n");
    home.run(&["resize", &id, "20x24"]).passes();
    home.open("go");
    assert_eq!(follower.finish().passes().text(), "a\nb\nc");
}

#[test]
fn any_tail_of_a_long_log_is_the_end_of_the_whole_and_the_whole_takes_bounded_memory() {
    let home = Home::new();
    let id = home.start(&["--log-limit", "40MiB"], "seq -f %099g 500000");
    home.wait(&id);
    let reader = home.command(&["logs", "--plain", &id]).begin();
    let (mut reader, mut peak) = (reader, 0);
    wait_until("most of the log", || {
        peak = if reader.stdout().len() < 30 << 20 { peak_memory(reader.process()) } else { peak };
        reader.has_ended()
    });
    let whole = reader.finish().code(3).says("dropped").text();
    assert!(peak < 70, "{peak} MiB");
    for count in [3, 5000, 100_000] {
        let tail = plain(&home, &id, &["--tail", &count.to_string()]);
        assert!(tail.len() == count * 100 && whole.ends_with(&tail), "{count}");
    }
    assert!(home.run(&["logs", "--plain", "--tail", "499999", &id]).code(3).text() == whole);
}

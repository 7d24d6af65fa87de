//! Viewers and scripts at a worker's terminal.
#![cfg(feature = "emulator")]

use exeunt_host::evidence::WorkerId;
use exeunt_host::{Attachment, Awaited, Condition, Host, Input, LocalHost, Shown, Typed, View};
use exeunt_screen::Size;
use futures_util::{SinkExt, TryStreamExt};

use super::{DEADLINE, check, log, sh, start};

/// Starts a script on a raw terminal, where `key` reads one byte.
async fn on_terminal(host: &LocalHost, script: &str) -> WorkerId {
    let prelude = "key() { dd bs=1 count=1 2>/dev/null; }; stty raw -echo";
    let id = start(host, sh(&format!("{prelude}; {script}")).pty(Size::default())).await;
    host.wait_for(&id, Condition::text("ready").unwrap()).await.unwrap();
    id
}

/// A viewer that has its first picture.
async fn view(host: &LocalHost, id: &WorkerId, view: View) -> Attachment {
    let mut viewer = host.attach(id, view).await.unwrap();
    assert_eq!(viewer.output.try_next().await, Ok(Some(Shown::Repaint)));
    viewer
}

/// All that is still to be shown, with `<repaint>` for each of those.
async fn rest(viewer: Attachment) -> String {
    let text = viewer.output.map_ok(|shown| match shown {
        Shown::Output(_, bytes) => String::from_utf8(bytes).unwrap(),
        Shown::Repaint => "<repaint>".to_owned(),
        _ => String::new(),
    });
    text.try_collect().await.unwrap()
}

async fn send(host: &LocalHost, id: &WorkerId, input: Input) -> u64 {
    host.send(id, input.patience(DEADLINE)).await.unwrap().offset
}

#[test]
fn a_query_is_answered_by_the_keeper_and_kept_from_viewers() {
    check(async |host| {
        let script = r"printf ready; key; printf '\033[5n'; key >/dev/null; key; key; key";
        let id = on_terminal(host, script).await;
        let viewer = view(host, &id, View::default()).await;
        send(host, &id, Input::text(">")).await;
        assert!(rest(viewer).await.ends_with(">[0n"));
        assert_eq!(log(host, &id).await, b"ready>\x1b[5n[0n");
    });
}

#[test]
fn a_read_only_viewer_neither_resizes_nor_types() {
    check(async |host| {
        let id = on_terminal(host, "printf ready; key; stty size").await;
        let small = View::default().size(Size::clamped(40, 10)).read_only(true);
        let mut viewer = view(host, &id, small).await;
        viewer.input.send(Typed::Keys(b"!".to_vec())).await.unwrap();
        send(host, &id, Input::text(">")).await;
        host.wait(&id).await.unwrap();
        assert_eq!(log(host, &id).await, b"ready>24 80\n");
    });
}

#[test]
fn the_size_goes_back_to_a_writer_who_types() {
    check(async |host| {
        let id = on_terminal(host, "printf ready; key; stty size").await;
        let mut first = view(host, &id, View::default().size(Size::clamped(100, 30))).await;
        let second = view(host, &id, View::default().size(Size::clamped(60, 20))).await;
        first.input.send(Typed::Keys(b">".to_vec())).await.unwrap();
        host.wait(&id).await.unwrap();
        assert_eq!(log(host, &id).await, b"ready>30 100\n");
        drop(second);
    });
}

#[test]
fn a_stalled_viewer_skips_ahead_to_a_repaint() {
    check(async |host| {
        let flood = r"head -c 10000000 /dev/zero | tr '\0' x";
        let id = on_terminal(host, &format!("printf ready; key; {flood}; printf END; key")).await;
        let mut stalled = view(host, &id, View::default()).await;
        let offset = send(host, &id, Input::text(">")).await + 10_000_000;
        host.wait_for(&id, Condition::text("END").unwrap().after(offset)).await.unwrap();
        loop {
            match stalled.output.try_next().await.unwrap().unwrap() {
                Shown::Output(_, bytes) => assert!(!bytes.contains(&b'E'), "it was all kept"),
                other => break assert_eq!(other, Shown::Repaint),
            }
        }
        send(host, &id, Input::text(">")).await;
        assert!(rest(stalled).await.contains("END"));
    });
}

#[test]
fn enter_comes_in_a_later_read_than_the_paste() {
    check(async |host| {
        // The program takes one byte, and reads on only once the keeper has logged that. By then a
        // keeper that did not wait has written Enter too.
        let dir = tempfile::tempdir().unwrap();
        let gate = dir.path().join("go");
        let script = format!(
            r"printf '\033[?2004hready'; key >/dev/null; printf begun
            until [ -e {gate:?} ]; do sleep 0.01; done; dd bs=99 count=1 2>/dev/null; printf '|'; key"
        );
        let id = on_terminal(host, &script).await;
        tokio::join!(send(host, &id, Input::text("a\nb").submit(true)), async {
            host.wait_for(&id, Condition::text("begun").unwrap()).await.unwrap();
            std::fs::write(&gate, "").unwrap();
        });
        host.wait_for(&id, Condition::text(r"\|").unwrap()).await.unwrap();
        assert!(log(host, &id).await.escape_ascii().to_string().contains(r"a\nb\x1b[201~|"));
        host.wait(&id).await.unwrap();
        assert!(log(host, &id).await.ends_with(b"|\r"));
    });
}

#[test]
fn text_that_is_still_on_the_screen_is_stale_before_the_offset() {
    check(async |host| {
        let id = on_terminal(host, "printf ready; key").await;
        let offset = send(host, &id, Input::text(">")).await;
        let again = Condition::text("ready").unwrap().after(offset);
        assert!(matches!(host.wait_for(&id, again).await, Ok(Awaited::Ended(_))));
    });
}

#[test]
fn text_that_was_dropped_from_the_log_is_no_answer() {
    check(async |host| {
        let id = super::run(host, sh("printf READY6789").log_limit(4)).await;
        let awaited = host.wait_for(&id, Condition::text("READY").unwrap()).await;
        assert_eq!(awaited, Err(exeunt_host::HostError::LogGap { id, range: 0..5 }));
    });
}

/// The test runs itself, since the fault is asked for in the environment.
#[cfg(feature = "failpoints")]
#[test]
fn a_read_that_the_pump_panics_on_is_a_gap() {
    if std::env::var_os("EXEUNT_FAILPOINT").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", "terminal::a_read_that_the_pump_panics_on_is_a_gap"]);
        let ran = again.env("EXEUNT_FAILPOINT", "pump=panic").output().unwrap();
        let said = String::from_utf8_lossy(&ran.stdout);
        return assert!(said.contains("ok. 1 passed"), "{said}");
    }
    check(async |host| {
        let id = super::run(host, sh("printf lost")).await;
        assert_eq!(
            super::pieces(host, &id).await,
            [exeunt_host::Piece::Gap { range: 0..4, past_limit: false }]
        );
    });
}

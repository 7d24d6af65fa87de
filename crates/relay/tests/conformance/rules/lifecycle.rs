//! Starts, exits and what is held of them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use exeunt_exit_evidence::{Ending, Reason, Seal, Verdict};
use exeunt_host::{Condition, Host, HostError, Input, LogQuery, Start, Stream, View};
use exeunt_screen::Size;

use super::{ending, fresh_id, name, output, sh, signal, start, start_ready};

const LIVE: Verdict = Verdict::Live { orphaned: false };

pub(crate) async fn a_code_and_a_signal_are_told_apart(host: &dyn Host) {
    for (script, end) in [
        ("exit 137", Ending::Code(137)),
        ("kill -9 $$", signal(9)),
        ("exit 255", Ending::Code(255)),
    ] {
        assert_eq!(ending(host, &start(host, sh(script)).await).await, end);
    }
}

pub(crate) async fn a_start_keeps_every_option(host: &dyn Host) {
    let script = r#"printf '%s|' "$@" "$X" "$PWD" "$(stty size)"; exec sleep 600"#;
    let args = ["sh".as_ref(), "a b".as_ref(), "it's".as_ref(), OsStr::from_bytes(b"$HOME\xff")];
    let it = sh(script).args(args).env("X", "y\nz").cwd("/usr").pty(Size::clamped(91, 17));
    let id = start(host, it.name(name("all")).label("team", "red").pinned(true)).await;
    host.wait_for(&id, Condition::text(r"91\|").unwrap()).await.unwrap();

    let written = output(host, &id, LogQuery::default()).await;
    assert_eq!(written, b"a b|it's|$HOME\xff|y\r\nz|/usr|17 91|");
    assert_eq!(host.resolve(&name("all")).await, Ok(Some(id.clone())));
    let [listed] = &host.list().await.unwrap()[..] else { panic!("not one worker") };
    let run = listed.run.as_ref().unwrap();
    assert_eq!((&listed.id, &listed.verdict), (&id, &LIVE));
    assert!(run.pinned && run.notes.labels["team"] == "red");

    let timed = sh("exec sleep 600").max_time(Duration::from_millis(1), Duration::ZERO);
    let timed = host.wait(&start(host, timed).await).await.unwrap();
    assert!(timed.run.unwrap().notes.timed_out);
}

pub(crate) async fn a_failed_launch_is_no_worker(host: &dyn Host) {
    let missing = host.start(Start::new("/no/such/program").unwrap()).await.unwrap_err();
    assert_eq!(missing.code(), "not_found");
    let nowhere = host.start(sh("true").cwd("/no/such/dir")).await.unwrap_err();
    assert_eq!(nowhere.code(), "bad_directory");
    assert_eq!(host.list().await, Ok(Vec::new()));
}

pub(crate) async fn an_incarnation_starts_at_most_once(host: &dyn Host) {
    let it = sh("exit 1");
    let id = start(host, it.clone()).await;
    ending(host, &id).await;
    assert_eq!(host.start(it.clone()).await.unwrap_err().code(), "fenced");
    assert_eq!(host.remove(&id, false).await, Ok(true));
    assert_eq!(host.start(it).await.unwrap_err().code(), "fenced");
}

pub(crate) async fn a_key_makes_a_start_safe_to_retry(host: &dyn Host) {
    let first = start(host, sh("exit 1").key("k")).await;
    let again = host.start(sh("exit 1").key("k")).await.unwrap();
    assert_eq!((&again.worker.id, again.retried), (&first, true));
    let other = host.start(sh("exit 2").key("k")).await.unwrap_err();
    assert_eq!(other, HostError::KeyConflict(first));
}

pub(crate) async fn a_sealed_id_never_starts(host: &dyn Host) {
    let id = fresh_id("late");
    assert_eq!(host.seal(&id).await, Ok(Seal::Forbidden));
    assert_eq!(host.start(sh("true").with_id(id)).await.unwrap_err().code(), "fenced");
    let live = start(host, sh("exec sleep 600")).await;
    assert_eq!(host.seal(&live).await, Ok(Seal::Started(LIVE)));
}

pub(crate) async fn an_exit_is_held_until_it_is_consumed(host: &dyn Host) {
    let id = start(host, sh("printf bye; exit 23").pinned(true)).await;
    for _ in 0..2 {
        assert_eq!(ending(host, &id).await, Ending::Code(23));
        assert_eq!(host.inspect(&id).await.unwrap().ending(), Some(Ending::Code(23)));
    }
    assert_eq!(host.remove(&id, false).await, Err(HostError::Pinned(id.clone())));
    assert_eq!((host.consume(&id).await, host.consume(&id).await), (Ok(true), Ok(false)));
    assert_eq!(host.inspect(&id).await, Ok(Verdict::Unverifiable(Reason::NoRecord)));
    assert_eq!(host.seal(&id).await, Ok(Seal::Unprovable));
    assert_eq!(output(host, &id, LogQuery::default()).await, b"bye");
}

pub(crate) async fn consuming_never_touches_a_live_worker(host: &dyn Host) {
    let id = start(host, sh("exec sleep 600")).await;
    assert_eq!(host.consume(&id).await, Ok(false));
    assert_eq!(host.remove(&id, true).await, Err(HostError::Live(id.clone())));
    let worker = host.status(&id).await.unwrap();
    assert_eq!((worker.verdict, worker.run.unwrap().stop_requested), (LIVE, false));
}

pub(crate) async fn a_stale_id_touches_no_successor(host: &dyn Host) {
    let stale = fresh_id("shared");
    let successor = start_ready(host, sh("echo ready; read x; exit $x").name(name("shared"))).await;
    let reused = Verdict::Unverifiable(Reason::NameReused);

    assert_eq!(host.wait(&stale).await.unwrap().verdict, reused);
    assert_eq!(host.stop(&stale, Duration::ZERO).await.unwrap().verdict, reused);
    assert_eq!(host.consume(&stale).await, Ok(false));
    let refusals = [
        host.attach(&stale, View::default()).await.map(drop),
        host.send(&stale, Input::text("1\n")).await.map(drop),
        host.signal(&stale, "KILL".parse().unwrap()).await.map(drop),
        host.resize(&stale, Size::MIN).await,
        host.screen(&stale).await.map(drop),
        host.close_output(&stale, Stream::Stdout).await,
        host.log(&stale, LogQuery::default()).await.map(drop),
    ];
    for refusal in refusals {
        assert_eq!(refusal.unwrap_err().reason(), Some(Reason::NameReused));
    }
    host.send(&successor, Input::text("2\n")).await.unwrap();
    assert_eq!(ending(host, &successor).await, Ending::Code(2));
}

pub(crate) async fn a_stop_gives_its_grace_and_no_more(host: &dyn Host) {
    let polite = "trap 'exit 3' TERM HUP; echo ready; while :; do sleep 0.05; done";
    let polite = start_ready(host, sh(polite)).await;
    let stopped = host.stop(&polite, Duration::from_secs(600)).await.unwrap();
    assert_eq!(stopped.verdict.ending(), Some(Ending::Code(3)));
    assert!(stopped.run.unwrap().stop_requested);

    let ignores_term = start_ready(host, sh("trap '' TERM HUP; echo ready; exec sleep 600")).await;
    assert_eq!(
        host.stop(&ignores_term, Duration::ZERO).await.unwrap().verdict.ending(),
        Some(signal(9))
    );
}

pub(crate) async fn a_signal_arrives(host: &dyn Host) {
    let id = start_ready(host, sh("echo ready; exec sleep 600")).await;
    host.signal(&id, "TERM".parse().unwrap()).await.unwrap();
    assert_eq!(ending(host, &id).await, signal(15));
}

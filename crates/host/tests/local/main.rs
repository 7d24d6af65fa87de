//! The local host as a library user has it, with keepers on threads of this process.
#![cfg(test)]

mod capture;
mod prompts;
mod state;
mod terminal;

use std::time::Duration;

use exeunt_detached::Owner;
use exeunt_host::evidence::{Ending, ExitSource, Reason, Seal, Verdict, WorkerId};
use exeunt_host::supervisor::{Presence, ProcessId, Signal};
use exeunt_host::{
    Change, Condition, Cursor, Host, HostError, Input, Keepers, Limits, LocalHost, LogQuery, Piece,
    Start,
};
use futures_util::TryStreamExt;

const DEADLINE: Duration = Duration::from_secs(60);

/// Runs a test against a fresh host, and sees that its keepers end.
fn with_host(limits: Limits, test: impl AsyncFnOnce(&LocalHost)) {
    in_dir(limits, async |host, _| test(host).await);
}

/// As [`with_host`], for a test that looks into the state directory.
fn in_dir(limits: Limits, test: impl AsyncFnOnce(&LocalHost, &std::path::Path)) {
    let dir = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let keepers = Owner::new("keepers");
        let host =
            LocalHost::open(dir.path(), Keepers::InProcess(keepers.runner()), limits).unwrap();
        tokio::time::timeout(DEADLINE, test(&host, dir.path())).await.unwrap();
        for worker in host.list().await.unwrap() {
            host.stop(&worker.id, Duration::ZERO).await.unwrap();
        }
        keepers.join(DEADLINE).await.unwrap();
    });
}

fn check(test: impl AsyncFnOnce(&LocalHost)) {
    with_host(Limits::default(), test);
}

fn sh(script: &str) -> Start {
    Start::new("sh").unwrap().args(["-c", script]).pipes_with_input()
}

fn named(script: &str) -> Start {
    sh(script).name("w".parse().unwrap())
}

async fn start(host: &LocalHost, start: Start) -> WorkerId {
    host.start(start).await.unwrap().worker.id
}

async fn run(host: &LocalHost, request: Start) -> WorkerId {
    host.wait(&start(host, request).await).await.unwrap().id
}

async fn pieces(host: &LocalHost, id: &WorkerId) -> Vec<Piece> {
    host.log(id, LogQuery::default()).await.unwrap().try_collect().await.unwrap()
}

async fn log(host: &LocalHost, id: &WorkerId) -> Vec<u8> {
    let bytes = |piece| match piece {
        Piece::Output { bytes, .. } => bytes,
        Piece::Gap { range: gap, .. } => panic!("{gap:?} is missing"),
    };
    pieces(host, id).await.into_iter().flat_map(bytes).collect()
}

async fn events(host: &LocalHost, after: Option<Cursor>) -> Vec<(Cursor, WorkerId, Change)> {
    let events = host.events(after, false).await.unwrap();
    events
        .map_ok(|it| it.entry.map(|entry| (it.cursor, entry.id, entry.change)).unwrap())
        .try_collect()
        .await
        .unwrap()
}

#[test]
fn the_whole_log_is_there_with_the_verdict() {
    check(async |host| {
        let id = run(host, sh("head -c 300000 /dev/zero; exit 7")).await;
        assert_eq!(log(host, &id).await.len(), 300_000);
        assert_eq!(host.inspect(&id).await.unwrap().ending(), Some(Ending::Code(7)));
    });
}

#[test]
fn an_incarnation_starts_at_most_once() {
    check(async |host| {
        let request = sh("read line; echo $line");
        let id = start(host, request.clone()).await;
        let is_refused =
            async || matches!(host.start(request.clone()).await, Err(HostError::Fenced { .. }));
        assert!(is_refused().await);
        // The refused start has left the first one's socket and log alone.
        host.send(&id, Input::text("once").submit(true)).await.unwrap();
        host.wait(&id).await.unwrap();
        assert!(is_refused().await);
        assert_eq!(log(host, &id).await, b"once\n");
        assert!(host.remove(&id, false).await.unwrap() && is_refused().await);
    });
}

#[test]
fn a_seal_finds_the_start_or_forbids_it() {
    check(async |host| {
        let (never, live) = (sh("true"), start(host, sh("read line")).await);
        assert_eq!(host.seal(never.id()).await.unwrap(), Seal::Forbidden);
        assert!(matches!(host.start(never).await, Err(HostError::Fenced { .. })));
        assert_eq!(
            host.seal(&live).await.unwrap(),
            Seal::Started(Verdict::Live { orphaned: false })
        );
        host.stop(&live, Duration::ZERO).await.unwrap();
        assert!(host.consume(&live).await.unwrap());
        assert_eq!(host.seal(&live).await.unwrap(), Seal::Unprovable);
    });
}

#[test]
fn inspect_answers_for_the_incarnation_and_not_the_name() {
    check(async |host| {
        let old = run(host, named("exit 3")).await;
        let new = start(host, named("read line")).await;
        assert_eq!(host.inspect(&old).await.unwrap().ending(), Some(Ending::Code(3)));
        assert_eq!(host.inspect(&new).await.unwrap(), Verdict::Live { orphaned: false });
        let never = named("true").id().clone();
        assert_eq!(host.inspect(&never).await.unwrap(), Verdict::Unverifiable(Reason::NameReused));
    });
}

#[test]
fn a_stale_id_touches_no_successor() {
    check(async |host| {
        let old = run(host, named("exit 3")).await;
        let new = start(host, named("read line; exit $line")).await;
        for _held_and_then_removed in 0..2 {
            assert_eq!(host.stop(&old, Duration::ZERO).await.unwrap().id, old);
            host.signal(&old, Signal::KILL).await.unwrap_err();
            host.send(&old, Input::text("1\n")).await.unwrap_err();
            host.remove(&old, true).await.unwrap();
        }
        host.send(&new, Input::text("8\n")).await.unwrap();
        let ended = host.wait(&new).await.unwrap();
        assert_eq!(
            (ended.verdict.ending(), ended.run.unwrap().stop_requested),
            (Some(Ending::Code(8)), false)
        );
    });
}

#[test]
fn even_an_instant_exit_carries_the_stop_request() {
    check(async |host| {
        for _ in 0..30 {
            let id = start(host, Start::new("sleep").unwrap().args(["600"])).await;
            let Verdict::Exited(receipt) = host.stop(&id, DEADLINE).await.unwrap().verdict else {
                panic!()
            };
            assert!(receipt.stop_requested());
        }
    });
}

#[test]
fn consuming_leaves_the_log_and_does_nothing_to_the_living() {
    check(async |host| {
        let (live, done) = (start(host, sh("read line")).await, run(host, sh("echo out")).await);
        assert_eq!((host.consume(&live).await, host.consume(&done).await), (Ok(false), Ok(true)));
        assert_eq!(
            (host.consume(&done).await, log(host, &done).await),
            (Ok(false), b"out\n".to_vec())
        );
        assert_eq!(host.inspect(&live).await, Ok(Verdict::Live { orphaned: false }));
        assert_eq!(
            (host.remove(&done, false).await, host.remove(&done, false).await),
            (Ok(true), Ok(false))
        );
    });
}

#[test]
fn a_pinned_receipt_and_its_log_outlast_every_limit_and_a_plain_remove() {
    let mut limits = Limits::default();
    (limits.receipts, limits.ended_logs) = (1, 1);
    with_host(limits, async |host| {
        let pinned = run(host, sh("echo kept").pinned(true)).await;
        let first = run(host, sh("echo lost")).await;
        run(host, sh("true")).await;
        assert_eq!(host.inspect(&first).await, Ok(Verdict::Unverifiable(Reason::NoRecord)));
        assert_eq!(host.remove(&pinned, false).await, Err(HostError::Pinned(pinned.clone())));
        assert_eq!(log(host, &pinned).await, b"kept\n");
        assert_eq!(host.remove(&pinned, true).await, Ok(true));
    });
}

#[test]
fn a_reader_is_told_what_the_limit_dropped() {
    check(async |host| {
        let id = run(host, sh("printf 0123456789").log_limit(4)).await;
        let read = pieces(host, &id).await;
        assert!(
            matches!(&read[..], [Piece::Gap { range: gap, past_limit: true }, Piece::Output { offset: 6, bytes, .. }] if *gap == (0..6) && bytes == b"6789")
        );
    });
}

#[test]
fn events_come_in_order_and_resume_at_a_cursor() {
    check(async |host| {
        let id = run(host, sh("exit 4")).await;
        let so_far = events(host, None).await;
        let changes: Vec<_> = so_far.iter().map(|(_, of, change)| (of, change.clone())).collect();
        assert_eq!(changes, [(&id, Change::Started), (&id, Change::Exited(Ending::Code(4)))]);
        host.wait(&id).await.unwrap();
        host.consume(&id).await.unwrap();
        assert!(matches!(&events(host, Some(so_far[1].0)).await[..], [(_, _, Change::Removed)]));
    });
}

#[test]
fn a_program_that_cannot_keep_is_not_run_again_as_a_keeper() {
    check(async |_| {
        let dir = tempfile::tempdir().unwrap();
        let host = LocalHost::open(dir.path(), Keepers::ThisProgram, Limits::default()).unwrap();
        assert!(matches!(host.start(sh("true")).await, Err(HostError::Invalid(_))));

        let host = LocalHost::open(dir.path(), Keepers::Program("true".into()), Limits::default())
            .unwrap();
        let request = sh("true");
        let refusal = host.start(request.clone()).await.unwrap_err();
        assert!(refusal.to_string().contains("did not start"), "{refusal}");
        assert_eq!(host.seal(request.id()).await, Ok(Seal::Forbidden));
    });
}

/// The test runs itself, in a process that starts a worker and ends without a word.
#[test]
fn a_worker_kept_in_process_is_marked_and_ends_with_the_process() {
    const STATE: &str = "STATE_OF_THE_ENDING_PROCESS";
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let owner = Owner::new("keepers");
    let open =
        |dir| LocalHost::open(dir, Keepers::InProcess(owner.runner()), Limits::default()).unwrap();
    if let Some(dir) = std::env::var_os(STATE) {
        return runtime.block_on(async {
            let host = open(dir);
            let id = start(&host, named("trap '' HUP PIPE; echo ready; exec sleep 600")).await;
            host.wait_for(&id, Condition::text("ready").unwrap()).await.unwrap();
            std::process::exit(0)
        });
    }

    let dir = tempfile::tempdir().unwrap();
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", "a_worker_kept_in_process_is_marked_and_ends_with_the_process"]);
    assert!(again.env(STATE, dir.path()).output().unwrap().status.success());
    runtime.block_on(async {
        let host = open(dir.path().into());
        let id = host.resolve(&"w".parse().unwrap()).await.unwrap().unwrap();
        let worker = tokio::time::timeout(DEADLINE, host.wait(&id)).await.unwrap().unwrap();
        let run = worker.run.unwrap();
        assert_eq!(
            (worker.verdict.ending(), run.notes.in_process),
            (Some(Ending::StatusUnknown), true)
        );
        assert!(
            ProcessId::of(run.pid).unwrap().is_none_or(|it| Presence::of(it) == Presence::Gone)
        );
    });
}

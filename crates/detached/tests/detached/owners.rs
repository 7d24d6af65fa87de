//! An owner lists its work, cancels it and joins it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use exeunt_detached::{Cancel, Cancelled, Handlers, Owner, Work};
use tokio::sync::oneshot;
use tokio::task::yield_now;
use tokio::time::Instant;

use crate::cancellation::noting_handlers;
use crate::hostile::Fault;
use crate::support::{Calls, Log, hang, join, succeed, waits};

async fn until_cancelled(cancel: Cancel) -> Result<(), Cancelled> {
    cancel.cancelled().await;
    Err(Cancelled)
}

fn labels(owner: &Owner) -> Vec<String> {
    owner.list().iter().map(|work| work.label().to_owned()).collect()
}

#[tokio::test]
async fn work_is_listed_from_its_start_to_its_end() {
    Log::start();
    let owner = Owner::new("test");
    let second = owner.runner().run_detached("second", until_cancelled);
    owner.runner().with_context("elsewhere").run_detached("first", until_cancelled);
    assert_eq!(labels(&owner), ["first", "second"]);

    owner.list()[1].cancel();
    second.finished().await;
    assert_eq!(labels(&owner), ["first"]);
}

#[tokio::test]
async fn cancelling_an_owner_reaches_all_its_work_now_and_later_and_no_other() {
    Log::start();
    let calls = Calls::default();
    let [owner, other] = ["test", "other"].map(Owner::new);
    let start =
        |owner: &Owner| owner.runner().run_owned("job", until_cancelled, noting_handlers(&calls));
    start(&owner);
    start(&other);
    owner.cancel();
    start(&owner);
    join(&owner).await;
    assert_eq!(calls.take(), ["on_cancel"; 2]);
    assert_eq!(labels(&other), ["job"]);
}

#[tokio::test]
async fn an_owners_abort_stands_even_after_a_later_cancel() {
    Log::start();
    let (calls, owner) = (Calls::default(), Owner::new("test"));
    let start =
        || owner.runner().run_owned("job", |_| calls.step("task", hang()), noting_handlers(&calls));
    start();
    yield_now().await;
    owner.abort();
    owner.cancel();
    start();
    join(&owner).await;
    assert_eq!(calls.take(), ["task", "on_cancel", "on_cancel"]);
}

#[tokio::test]
async fn dropping_an_owner_cancels_its_work_and_the_outcome_still_lands() {
    Log::start();
    let calls = Calls::default();
    let work =
        Owner::new("test").runner().run_owned("job", until_cancelled, noting_handlers(&calls));
    work.finished().await;
    assert_eq!(calls.take(), ["on_cancel"]);
}

#[tokio::test(start_paused = true)]
async fn a_join_ends_at_its_deadline_names_what_is_late_and_cancels_nothing() {
    Log::start();
    let owner = Owner::new("server");
    owner.runner().run_detached("slow", until_cancelled);
    owner.runner().run_detached("quick", |_| succeed());
    owner.runner().run_detached("late", until_cancelled);

    let (limit, start) = (Duration::from_secs(3), Instant::now());
    let unfinished = owner.join(limit).await.unwrap_err();
    assert_eq!(start.elapsed(), limit);
    assert_eq!(unfinished.labels(), ["late", "slow"]);
    assert_eq!(unfinished.to_string(), "server still has work after 3s: late, slow");

    assert!(owner.join(limit).await.is_err());
    owner.cancel();
    join(&owner).await;
}

#[test]
fn joining_an_idle_owner_needs_no_runtime() {
    assert!(!waits(pin!(join(&Owner::new("test")))));
}

#[tokio::test]
async fn a_join_waits_for_handlers_and_for_the_work_that_they_start() {
    Log::start();
    let (calls, owner) = (Calls::default(), Owner::new("test"));
    let (release, released) = oneshot::channel::<()>();
    let (runner, handlers) = (owner.runner(), noting_handlers(&calls));
    let follow_up = Handlers::on_result(|()| async move {
        yield_now().await;
        runner.run_owned("second", |_| released, handlers);
    });
    let first = owner.runner().run_owned("first", |_| succeed(), follow_up);

    let mut joined = pin!(join(&owner));
    assert!(waits(joined.as_mut()));
    first.finished().await;
    assert!(waits(joined.as_mut()));
    release.send(()).unwrap();
    joined.await;
    assert_eq!(calls.take(), ["on_result"]);
}

#[tokio::test]
async fn finished_work_holds_nothing() {
    Log::start();
    let (owner, held) = (Owner::new("test"), Arc::new(()));
    let [in_task, in_unused_handler] = [(); 2].map(|()| Arc::clone(&held));
    let task = |_| async move {
        let _held = in_task;
        Fault::Plain.later().await
    };
    let work =
        owner.runner().run_owned("job", task, Handlers::on_result(|()| drop(in_unused_handler)));
    work.finished().await;
    assert_eq!(Arc::strong_count(&held), 1);
}

#[tokio::test]
async fn new_work_inherits_nothing_from_finished_work_and_old_handles_never_reach_it() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let runners = [owner.runner(), owner.runner().with_context("other")];
    let mut old = Vec::new();
    for round in 0..24 {
        let (runner, label) = (&runners[round / 3 % 2], format!("job {round}"));
        let task = |cancel: Cancel| async move {
            cancel.check()?;
            Fault::Plain.later().await
        };
        let work = runner.run_owned(label.clone(), task, noting_handlers(&calls));
        old.iter().for_each(Work::abort);
        work.finished().await;
        work.abort();
        old.extend((round % 4 == 0).then_some(work));

        let context = ["", r#" context="other""#][round / 3 % 2];
        let line = format!(r#"ERROR {label} failed: boom owner="test"{context}"#);
        assert_eq!((calls.take(), log.take_with_fields()), (vec!["on_error".into()], vec![line]));
    }
    assert!(old.iter().all(Work::is_finished));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn under_racing_cancels_and_aborts_each_work_reaches_exactly_one_handler() {
    const WORKS: usize = 3000;
    let (log, owner) = (Log::start(), Owner::new("test"));
    let handled: Arc<[AtomicUsize]> = (0..WORKS).map(|_| AtomicUsize::new(0)).collect();
    for n in 0..WORKS {
        let count = || {
            let handled = Arc::clone(&handled);
            move || {
                handled[n].fetch_add(1, SeqCst);
            }
        };
        let (on_result, on_error) = (count(), count());
        let handlers = Handlers::on_result(move |()| on_result())
            .on_cancel(count())
            .on_error(move |_| on_error());
        match n % 3 {
            0 => owner.runner().run_owned("racer", until_cancelled, handlers).cancel(),
            1 => owner.runner().run_owned("racer", |_| hang(), handlers).abort(),
            _ => owner.runner().run_owned("racer", |_| succeed(), handlers).abort(),
        }
    }
    join(&owner).await;
    assert!(handled.iter().all(|count| count.load(SeqCst) == 1));
    assert!(log.take_about("racer").iter().all(|line| line.starts_with("DEBUG")));
}

//! A fork settles on two axes: what the host did, and where the user is by now.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::Navigation::{Current, Superseded};
use exeunt_detached::{
    Focus, Fork, ForkOutcome, Handlers, NotParked, Owner, OwnerPool, Placement, Settlement,
    TimedOut,
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::hostile::Fault;
use crate::pool::Held;
use crate::support::{Calls, Fallible, LONG, Log, NONE};

type Id = &'static str;

const LIMIT: Duration = Duration::from_secs(3);

/// Proposes the id `proposed`, and opens whatever child comes of it.
async fn fork(
    calls: Calls,
    publish: impl Future<Output = Fallible<ForkOutcome<Id>>>,
) -> Fork<Id, Held> {
    let open = |child| calls.step("open", ready(Fallible::Ok(Held::new(child, &calls))));
    let outcome =
        ForkOutcome::attempt("fork", "proposed", LONG, calls.step("publish", publish)).await;
    outcome.open("open", LONG, open).await
}

async fn host(answer: &str) -> Fallible<ForkOutcome<Id>> {
    let error = Fault::Plain.failure();
    match answer {
        "forked" => Ok(ForkOutcome::Forked { child: "real" }),
        "rejected" => Ok(ForkOutcome::Rejected { reason: error }),
        "published_with_error" => Ok(ForkOutcome::PublishedWithError { child: "real", error }),
        _ => Err(error.into()),
    }
}

fn placement(settlement: &Settlement<Id, Held>) -> String {
    match &settlement.handle {
        Placement::None => "none".into(),
        Placement::Yours(held) => format!("yours: {}", held.0),
        Placement::Parked => "parked".into(),
        Placement::Retired(why) => format!("retired: {why}"),
    }
}

#[tokio::test]
async fn every_outcome_meets_every_navigation() {
    let table = [
        ("forked", Some("real"), Current, "yours: real"),
        ("forked", Some("real"), Superseded, "parked"),
        ("rejected", None, Current, "none"),
        ("rejected", None, Superseded, "none"),
        ("published_with_error", Some("real"), Current, "none"),
        ("published_with_error", Some("real"), Superseded, "none"),
        ("indeterminate", None, Current, "none"),
        ("indeterminate", None, Superseded, "none"),
    ];
    for (answer, child, navigation, placed) in table {
        Log::start();
        let (calls, pool) = (Calls::default(), OwnerPool::new("pool", 1));
        let settled = fork(calls.clone(), host(answer)).await.settle(navigation, &pool);
        assert_eq!((settled.outcome.name(), settled.outcome.child()), (answer, child.as_ref()));
        assert_eq!((settled.navigation, &*placement(&settled)), (navigation, placed));
        assert_eq!(pool.ids(), if placed == "parked" { &["real"][..] } else { &[] });
        assert_eq!(calls.take(), ["publish", "open"][..if answer == "forked" { 2 } else { 1 }]);
    }
}

#[tokio::test]
async fn no_answer_is_indeterminate_names_the_id_and_is_never_retried() {
    let (log, calls, pool) = (Log::start(), Calls::default(), OwnerPool::new("pool", 1));
    for fault in Fault::ALL {
        let outcome = fork(calls.clone(), fault.later()).await.settle(Current, &pool).outcome;
        let ForkOutcome::Indeterminate { proposed, error } = outcome else { panic!("{outcome:?}") };
        assert_eq!((proposed, error.to_string()), ("proposed", fault.to_string()));
        assert_eq!(calls.take(), ["publish"]);
        assert_eq!(log.take(), [format!("ERROR fork failed: {fault}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_no_rejection() {
    Log::start();
    let silence = pending::<Fallible<_>>();
    let outcome = ForkOutcome::attempt("fork", "proposed", LIMIT, silence).await;
    let ForkOutcome::Indeterminate { error, .. } = outcome else { panic!("{outcome:?}") };
    assert!(error.downcast_ref::<TimedOut>().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_child_that_cannot_be_opened_is_still_published_under_its_real_id() {
    Log::start();
    let pool = OwnerPool::<Id, Held>::new("pool", 1);
    let forked = || ForkOutcome::Forked { child: "real" };
    let mut forks = vec![forked().open("open", LIMIT, |_| pending::<Fallible<_>>()).await];
    for fault in Fault::ALL {
        forks.push(forked().open("open", LIMIT, |_| fault.later()).await);
        forks.push(forked().open("open", LIMIT, |_| ready(fault.trigger())).await);
    }
    for fork in forks {
        let outcome = fork.settle(Current, &pool).outcome;
        assert_eq!((outcome.name(), outcome.child()), ("published_with_error", Some(&"real")));
    }
}

#[tokio::test]
async fn a_full_pool_retires_the_handle_and_the_child_stays_forked() {
    Log::start();
    let (calls, pool) = (Calls::default(), OwnerPool::new("pool", 0));
    let settled = fork(calls.clone(), host("forked")).await.settle(Superseded, &pool);
    assert!(matches!(settled.handle, Placement::Retired(NotParked::Full)));
    assert_eq!(settled.outcome.name(), "forked");
    pool.shutdown().await.unwrap();
    assert_eq!(calls.take(), ["publish", "open", "real"]);
}

#[test]
fn coming_back_does_not_make_a_fork_current_again() {
    let mut focus = Focus::new("source");
    let asked = focus.capture();
    assert_eq!(focus.navigation(&asked), Current);
    focus.move_to("other");
    focus.move_to("source");
    assert_eq!(focus.navigation(&asked), Superseded);
}

#[tokio::test]
async fn moving_on_during_a_fork_cancels_nothing_and_parks_the_child() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("console"));
    let focus = Arc::new(Mutex::new(Focus::new("source")));
    let pool = Arc::new(OwnerPool::new("pool", 1));
    let (answer, answered) = oneshot::channel();

    let asked = focus.lock().capture();
    let task = fork(calls.clone(), async { host(answered.await?).await });
    let settle = Handlers::on_result({
        let (focus, pool, calls) = (Arc::clone(&focus), Arc::clone(&pool), calls.clone());
        move |fork: Fork<Id, Held>| {
            calls.note(placement(&fork.settle(focus.lock().navigation(&asked), &pool)));
        }
    });
    let work = owner.runner().run_owned("fork", |_| async { Fallible::Ok(task.await) }, settle);
    focus.lock().move_to("other");
    answer.send("forked").unwrap();
    work.finished().await;

    assert_eq!(calls.take(), ["publish", "open", "parked"]);
    assert_eq!(pool.claim(&"real").unwrap().0, "real");
    assert_eq!(log.take(), NONE);
}

//! Work whose value is awaited.

use std::io;
use std::pin::pin;

use exeunt_detached::{Owner, is_cancellation};
use tokio::sync::oneshot;

use crate::hostile::Fault;
use crate::support::{Calls, Fallible, Log, NONE, hang, join, waits};

#[tokio::test]
async fn the_value_comes_once_however_often_the_wait_was_left() {
    let (owner, (release, released)) = (Owner::new("test"), oneshot::channel::<u8>());
    let mut value = owner.runner().run_awaitable("job", |_| released);
    for _ in 0..3 {
        tokio::select! {
            _ = &mut value => panic!("it has no value yet"),
            () = tokio::task::yield_now() => {}
        }
    }
    release.send(7).unwrap();
    assert_eq!((&mut value).await.unwrap(), 7);
    assert!(waits(pin!(value)));
}

#[tokio::test]
async fn a_failure_that_is_awaited_keeps_its_type_and_is_not_logged() {
    let (log, owner) = (Log::start(), Owner::new("test"));
    let missing = anyhow::Error::from(io::Error::from(io::ErrorKind::NotFound)).context("open");
    let failure = owner.runner().run_awaitable("job", |_| async { Err::<(), _>(missing) }).await;
    let kind = failure.unwrap_err().downcast_ref::<io::Error>().map(io::Error::kind);
    assert_eq!(kind, Some(io::ErrorKind::NotFound));
    let panicked = owner.runner().run_awaitable("job", |_| Fault::Panic.later::<()>()).await;
    assert!(panicked.unwrap_err().is_panic());
    assert_eq!(log.take(), NONE);
}

#[tokio::test]
async fn a_failure_that_nobody_awaits_is_logged_and_notified() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let noted = calls.clone();
    let runner = owner
        .runner()
        .with_notifier(move |label, failure| noted.note(format!("{label} {failure}")));
    for is_dropped_first in [true, false] {
        let value = Some(runner.run_awaitable("job", |_| Fault::Plain.later::<()>()));
        let value = value.filter(|_| !is_dropped_first);
        join(&owner).await;
        drop(value);
        assert_eq!(log.take_with_fields(), [r#"ERROR job failed: boom owner="test""#]);
        assert_eq!(calls.take(), ["job boom"]);
    }
}

#[tokio::test]
async fn work_that_is_stopped_gives_a_cancellation() {
    Log::start();
    let owner = Owner::new("test");
    let aborted = owner.runner().run_awaitable("job", |_| hang());
    aborted.work().abort();
    assert!(is_cancellation(&aborted.await.unwrap_err()));
    let cancelled = owner.runner().run_awaitable("job", |cancel| async move {
        cancel.cancelled().await;
        Fallible::Ok(cancel.check()?)
    });
    drop(owner);
    assert!(is_cancellation(&cancelled.await.unwrap_err()));
}

#[tokio::test]
async fn a_runner_hears_that_its_owner_has_gone() {
    let owner = Owner::new("test");
    let runner = owner.runner();
    let mut gone = pin!(runner.cancelled());
    assert!(waits(gone.as_mut()) && !runner.is_cancelled());
    drop(owner);
    assert!(!waits(gone) && !waits(pin!(runner.cancelled())) && runner.is_cancelled());
}

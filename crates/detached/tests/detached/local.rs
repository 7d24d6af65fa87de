//! Work and handlers that are not `Send`.

use std::cell::RefCell;
use std::rc::Rc;

use exeunt_detached::{Failure, LocalHandlers, Owner};
use tokio::task::{LocalSet, yield_now};

use crate::hostile::Fault;
use crate::support::{Fallible, Log, hang, join};

type Calls = Rc<RefCell<Vec<String>>>;

/// Each holds an `Rc`, and the one for a result holds it across an await.
fn noting(calls: &Calls) -> LocalHandlers<Rc<str>> {
    let [result, cancel, error] = [(); 3].map(|()| Rc::clone(calls));
    let on_result = |value: Rc<str>| async move {
        yield_now().await;
        result.borrow_mut().push(value.to_string());
    };
    LocalHandlers::on_result(on_result)
        .on_cancel(move || cancel.borrow_mut().push("cancelled".into()))
        .on_error(move |failure: Failure| error.borrow_mut().push(failure.to_string()))
}

async fn value_after(first: impl Future<Output = Fallible>) -> Fallible<Rc<str>> {
    let value = Rc::from("value");
    first.await.map(|()| value)
}

#[tokio::test]
async fn each_outcome_of_local_work_reaches_its_handler() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let run = async {
        let runner = owner.runner();
        runner.run_local("job", |_| value_after(async { Ok(()) }), noting(&calls));
        join(&owner).await;
        runner.run_local("job", |_| value_after(Fault::Plain.later()), noting(&calls));
        join(&owner).await;
        let is_expected = Rc::new(true);
        let lenient = noting(&calls).is_cancellation(move |_| *is_expected);
        runner.run_local("job", |_| value_after(Fault::Plain.later()), lenient);
        join(&owner).await;
        runner.run_local("job", |_| value_after(hang()), noting(&calls)).abort();
        join(&owner).await;
        runner.run_local_detached("chore", |_| async {
            value_after(Fault::Plain.later()).await.map(drop)
        });
        join(&owner).await;
    };
    LocalSet::new().run_until(run).await;
    assert_eq!(calls.take(), ["value", "boom", "cancelled", "cancelled"]);
    let errors = log.take().into_iter().filter(|line| line.starts_with("ERROR"));
    assert_eq!(Vec::from_iter(errors), ["ERROR job failed: boom", "ERROR chore failed: boom"]);
}

#[tokio::test]
async fn dropping_the_local_set_reaches_on_cancel() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    let start = async { owner.runner().run_local("job", |_| value_after(hang()), noting(&calls)) };
    let work = LocalSet::new().run_until(start).await;
    assert!(work.is_finished());
    assert_eq!(calls.take(), ["cancelled"]);
    assert_eq!(log.take()[0], "WARN job had not finished when its runtime shut down");
}

#[tokio::test]
async fn outside_a_local_set_the_work_fails_and_says_why() {
    let (log, calls, owner) = (Log::start(), Calls::default(), Owner::new("test"));
    assert!(owner.runner().run_local("job", |_| value_after(hang()), noting(&calls)).is_finished());
    let ([line], [call]) = (&log.take()[..], &calls.take()[..]) else { panic!("one of each") };
    assert!(line.starts_with("ERROR job failed") && call.contains("LocalSet"), "{line}");
}

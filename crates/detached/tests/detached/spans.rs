//! The span that a line is logged in.

use std::sync::mpsc;
use std::time::Duration;

use exeunt_detached::{Handlers, Owner, Root, on_thread};
use tracing::{Instrument, info_span};

use crate::hostile::Fault;
use crate::support::{LONG, Log, join, succeed, waits};

#[tokio::test]
async fn a_failure_is_logged_in_its_starters_span() {
    let (log, owner) = (Log::start(), Owner::new("test"));
    let runner = owner.runner();
    info_span!("request").in_scope(|| {
        runner.run_detached("spanned task", |_| Fault::Plain.later());
        runner.run_blocking("spanned pool", |_| Fault::Plain.trigger());
        runner.run_thread("spanned thread", |_| Fault::Plain.trigger()).unwrap();
        let handlers = Handlers::on_result(|()| Fault::Plain.trigger::<()>());
        runner.run_owned("spanned handler", |_| succeed(), handlers);
        let unread = runner.run_awaitable("spanned value", |_| Fault::Plain.later::<()>());
        drop(unread);
    });
    join(&owner).await;
    let mut lines = log.take_about("spanned");
    lines.sort();
    let expected = ["handler", "pool", "task", "thread", "value"];
    assert_eq!(lines, expected.map(|it| format!("ERROR in request: spanned {it} failed: boom")));
}

#[tokio::test]
async fn so_is_that_of_a_call_whose_caller_has_left() {
    let (log, (release, released)) = (Log::start(), mpsc::channel::<()>());
    let mut call = Box::pin(on_thread("abandoned call", move || released.recv()));
    assert!(info_span!("request").in_scope(|| waits(call.as_mut())));
    drop((call, release));
    let logged = async {
        loop {
            match log.take_about("abandoned call").pop() {
                Some(line) => break line,
                None => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
    };
    let line = tokio::time::timeout(LONG, logged).await.unwrap();
    assert!(line.starts_with("ERROR in request: abandoned call failed"), "{line}");
}

#[tokio::test]
async fn so_is_that_of_a_step_of_an_exit() {
    let (log, root) = (Log::start(), Root::start("app"));
    root.on_exit("last step", LONG, Fault::Plain.later());
    let exit = async { root.exit(0).await }.instrument(info_span!("quit")).await;
    assert_eq!(exit.status(), 0);
    assert_eq!(log.take_about("last step"), ["ERROR in quit: last step failed: boom"]);
}

#[tokio::test]
async fn finished_work_does_not_keep_its_span_open() {
    use tracing_subscriber::registry::{LookupSpan, Registry};

    Log::start();
    let (owner, span) = (Owner::new("test"), info_span!("request"));
    let id = span.id().unwrap();
    let work = span.in_scope(|| owner.runner().run_detached("job", |_| succeed()));
    drop(span);
    let is_open = || {
        tracing::dispatcher::get_default(|all| {
            all.downcast_ref::<Registry>().unwrap().span(&id).is_some()
        })
    };
    assert!(is_open());
    work.finished().await;
    assert!(!is_open());
}

//! The latch admits one launch, and is released on every way out.

use std::future::ready;
use std::sync::Barrier;
use std::thread;

use exeunt_detached::{Handlers, Owner, SingleFlight};
use exeunt_error_boundary::catch;
use tokio::sync::oneshot;

use crate::hostile::Fault;
use crate::runtimes::runtime;
use crate::support::{Fallible, Log, hang, succeed};

fn holding<F: Future<Output = Fallible>>(
    latch: &SingleFlight,
    task: F,
) -> impl Future<Output = Fallible> + use<F> {
    let flight = latch.try_launch().expect("the latch is stuck");
    async move {
        let _held = flight;
        task.await
    }
}

#[test]
fn a_refused_launch_does_not_release_the_one_in_flight() {
    let latch = SingleFlight::new();
    let flight = latch.try_launch().unwrap();
    for _ in 0..2 {
        assert!(latch.clone().try_launch().is_none() && latch.is_in_flight());
    }
    drop(flight);
    assert!(!latch.is_in_flight());
}

#[test]
fn of_many_threads_exactly_one_is_admitted() {
    let (latch, start) = (SingleFlight::new(), Barrier::new(8));
    let launch = || {
        start.wait();
        latch.try_launch()
    };
    let flights = thread::scope(|scope| [(); 8].map(|()| scope.spawn(launch)).map(|t| t.join()));
    assert_eq!(flights.iter().flatten().flatten().count(), 1);
}

#[test]
fn a_panic_releases_the_latch() {
    let latch = SingleFlight::new();
    let launch = || {
        let _flight = latch.try_launch().unwrap();
        Fault::Panic.trigger::<()>()
    };
    assert!(catch(launch).is_err());
    assert!(!latch.is_in_flight());
}

#[tokio::test]
async fn every_ending_of_a_task_releases_the_latch() {
    Log::start();
    let (owner, latch) = (Owner::new("test"), SingleFlight::new());
    let runner = owner.runner();
    runner.run_detached("job", |_| holding(&latch, succeed())).finished().await;
    for fault in Fault::ALL {
        let task = holding(&latch, fault.later());
        runner.run_detached("job", |_| task).finished().await;
    }
    let task = holding(&latch, hang());
    let aborted = runner.run_detached("job", |_| task);
    aborted.abort();
    aborted.finished().await;

    let flight = latch.try_launch().unwrap();
    runner.run_detached("job", |_| {
        let _held = flight;
        ready(Fault::Panic.trigger())
    });
    assert!(!latch.is_in_flight());
}

#[test]
fn a_runtime_shutdown_releases_the_latch() {
    Log::start();
    let (latch, runtime) = (SingleFlight::new(), runtime());
    runtime.block_on(async {
        Owner::new("test").runner().run_detached("job", |_| holding(&latch, hang()));
    });
    assert!(latch.is_in_flight());
    drop(runtime);
    assert!(!latch.is_in_flight());
}

#[tokio::test]
async fn a_handler_finds_the_latch_free_to_launch_again() {
    Log::start();
    let (owner, latch) = (Owner::new("test"), SingleFlight::new());
    let (task, (sender, relaunched)) = (holding(&latch, hang()), oneshot::channel());
    let relaunch = move || sender.send(latch.try_launch().is_some()).unwrap();
    owner
        .runner()
        .run_owned("job", |_| task, Handlers::on_result(|()| ()).on_cancel(relaunch))
        .abort();
    assert!(relaunched.await.unwrap());
}

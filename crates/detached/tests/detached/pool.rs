//! Each handle leaves the pool once: by a claim, or by retirement.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use exeunt_detached::{BoxError, NotParked, OwnerPool, Phase, Retire, Retirement};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::hostile::Fault;
use crate::runtimes::runtime;
use crate::support::{Calls, LONG, Log, NONE, succeed};

/// A handle that is nothing but its name and its retirement.
pub(crate) struct Held(pub(crate) String, Box<dyn FnOnce() -> Retirement + Send>);

impl Held {
    /// Its retirement notes its name.
    pub(crate) fn new(name: &str, calls: &Calls) -> Self {
        Self::disposed_by(name, calls.step(name, succeed()))
    }

    fn disposed_by<E: Into<BoxError>>(
        name: &str,
        dispose: impl Future<Output = Result<(), E>> + Send + 'static,
    ) -> Self {
        Self(name.into(), Box::new(|| Retirement::new("held").phase(Phase::Dispose, LONG, dispose)))
    }
}

impl Retire for Held {
    fn into_retirement(self) -> Retirement {
        self.1()
    }
}

#[tokio::test]
async fn a_claimed_handle_is_not_retired_and_the_rest_are_retired_once() {
    Log::start();
    let (calls, pool) = (Calls::default(), OwnerPool::new("pool", 3));
    for id in ["a", "b", "c"] {
        pool.park(id, Held::new(id, &calls)).unwrap();
    }
    assert_eq!(pool.claim(&"b").unwrap().0, "b");
    assert!(pool.claim(&"b").is_none());
    assert_eq!(pool.ids(), ["a", "c"]);
    assert_eq!(calls.take(), NONE);

    for retired in [&["a", "c"][..], &[]] {
        pool.shutdown().await.unwrap();
        assert_eq!(calls.take(), retired);
    }
    assert!(pool.claim(&"a").is_none() && pool.ids().is_empty());
}

#[tokio::test]
async fn a_handle_that_cannot_be_kept_is_retired_and_evicts_no_other() {
    Log::start();
    let (calls, pool) = (Calls::default(), OwnerPool::new("pool", 1));
    let park = |id, name| pool.park(id, Held::new(name, &calls));
    assert_eq!(park(1, "kept"), Ok(()));
    assert_eq!(park(1, "duplicate"), Err(NotParked::Duplicate));
    assert_eq!(park(2, "one too many"), Err(NotParked::Full));
    assert_eq!(pool.claim(&1).unwrap().0, "kept");
    assert_eq!(park(2, "room again"), Ok(()));
    pool.shutdown().await.unwrap();
    assert_eq!(park(3, "late"), Err(NotParked::Closed));
    pool.shutdown().await.unwrap();
    assert_eq!(calls.take(), ["duplicate", "one too many", "room again", "late"]);
}

#[tokio::test]
async fn a_handle_that_retires_badly_is_counted_and_holds_up_no_other() {
    for fault in Fault::ALL {
        Log::start();
        let (calls, pool) = (Calls::default(), OwnerPool::new("pool", 3));
        pool.park(1, Held::disposed_by("fails", fault.later())).unwrap();
        pool.park(2, Held("panics".into(), Box::new(|| Fault::Panic.trigger().unwrap()))).unwrap();
        pool.park(3, Held::new("fine", &calls)).unwrap();
        let unclean = pool.shutdown().await.unwrap_err();
        assert_eq!(unclean.to_string(), "2 of the pooled handles did not retire cleanly");
        assert_eq!(calls.take(), ["fine"]);
    }
}

#[tokio::test(start_paused = true)]
async fn handles_retire_side_by_side() {
    const SLOW: Duration = Duration::from_secs(3);
    Log::start();
    let (pool, start) = (OwnerPool::new("pool", 5), Instant::now());
    for id in 0..5 {
        let slow = async {
            sleep(SLOW).await;
            succeed().await
        };
        pool.park(id, Held::disposed_by("slow", slow)).unwrap();
    }
    pool.shutdown().await.unwrap();
    assert_eq!(start.elapsed(), SLOW);
}

#[tokio::test]
async fn dropping_the_pool_retires_its_handles() {
    Log::start();
    let pool = OwnerPool::new("pool", 1);
    let (disposed, was_disposed) = oneshot::channel();
    let dispose = async { disposed.send(()).map_err(|()| "nobody listens") };
    pool.park(1, Held::disposed_by("held", dispose)).unwrap();
    drop(pool);
    was_disposed.await.unwrap();
}

#[test]
fn claims_that_race_a_shutdown_give_each_handle_one_way_out() {
    Log::start();
    let runtime = runtime();
    let names: Vec<_> = (10..60).map(|n| n.to_string()).collect();
    for _ in 0..20 {
        let (calls, start) = (Calls::default(), Barrier::new(3));
        let pool = runtime.block_on(async { OwnerPool::new("pool", names.len()) });
        names.iter().for_each(|name| pool.park(name, Held::new(name, &calls)).unwrap());
        let claim_all = || {
            start.wait();
            names.iter().filter_map(|name| pool.claim(&name)).for_each(|held| calls.note(held.0));
        };
        thread::scope(|scope| {
            scope.spawn(claim_all);
            scope.spawn(claim_all);
            start.wait();
            runtime.block_on(pool.shutdown()).unwrap();
        });
        let mut left = calls.take();
        left.sort();
        assert_eq!(left, names);
    }
}

//! How fast ended dispatches settle, from real receipt stores into real databases, all durably.
//!
//! The peer is the hosts' own share of the work: reading and consuming the receipts, with no ledger.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[expect(dead_code, reason = "the tests do more to a server")]
#[path = "../tests/recovery/postgres.rs"]
mod postgres;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use exeunt_detached::Failure;
use exeunt_exit_evidence::{
    Claim, ExitSource, Incarnation, ObservedExit, Seal, Store, Verdict, WorkerId,
};
use exeunt_recovery::{
    Coordinator, Database, HostIdentity, HostName, Launch, Order, Route, Routes,
};
use tempfile::TempDir;

/// An unoptimised build only shows that the benchmark runs.
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 3 };
const THOUSAND: usize = if cfg!(debug_assertions) { 100 } else { 1_000 };

/// A name, a count, and what gives the seconds that so many take.
type Case<'a> = (&'a str, usize, &'a dyn Fn(usize) -> f64);

#[derive(Clone)]
struct Host(Store);

impl Host {
    fn new() -> (Self, TempDir) {
        let dir = tempfile::tempdir().unwrap();
        (Self(Store::open(dir.path().join("host")).unwrap()), dir)
    }

    /// Leaves the receipt of a worker that came and went.
    fn run(&self, id: &WorkerId) {
        let claim = Claim::new(id.clone(), std::process::id(), ()).pinned(true);
        let exit = ObservedExit::waited(id.incarnation(), ExitStatus::from_raw(0));
        self.0.record_exit(&mut self.0.claim(claim).unwrap(), exit, []).unwrap();
    }
}

#[async_trait]
impl ExitSource for Host {
    type Error = Failure;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, Failure> {
        ExitSource::inspect(&self.0, id).await
    }
    async fn seal(&self, id: &WorkerId) -> Result<Seal, Failure> {
        ExitSource::seal(&self.0, id).await
    }
    async fn consume(&self, id: &WorkerId) -> Result<bool, Failure> {
        ExitSource::consume(&self.0, id).await
    }
}

#[async_trait]
impl Route for Host {
    async fn identity(&self) -> Result<HostIdentity, Failure> {
        Ok(HostIdentity::new("bench"))
    }
    async fn stop(&self, _: &WorkerId, _: Duration) -> Result<(), Failure> {
        Err(Failure::new("nothing runs here"))
    }
}

/// Each host with its name.
#[derive(Clone)]
struct Fleet(Vec<(HostName, Host)>);

impl Routes for Fleet {
    fn route(&self, name: &HostName, _sought: Option<&HostIdentity>) -> Option<Arc<dyn Route>> {
        let (_, host) = self.0.iter().find(|(it, _)| it == name)?;
        Some(Arc::new(host.clone()))
    }
}

fn coordinate<T>(database: &Database, fleet: &Fleet, job: impl AsyncFnOnce(Coordinator) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        job(Coordinator::new(database.open().await.unwrap(), Arc::new(fleet.clone()))).await
    })
}

/// Dispatches `count` workers over `hosts` hosts, and times `coordinators` sweeps of them all at once.
fn settle(database: Option<&Database>, count: usize, hosts: usize, coordinators: usize) -> f64 {
    let (hosts, dirs): (Vec<_>, Vec<_>) = (0..hosts).map(|_| Host::new()).unzip();
    let fleet = Fleet((0..).map(|n| HostName::new(format!("host{n}"))).zip(hosts).collect());
    let file = Database::sqlite(dirs[0].path().join("ledger"));
    let database = database.unwrap_or(&file);
    coordinate(database, &fleet, async |coordinator| {
        for (n, (name, host)) in fleet.0.iter().cycle().take(count).enumerate() {
            let order = Order::new(name.clone(), format!("w{n}").parse().unwrap());
            let made = coordinator.dispatch(order, |it| {
                host.run(it.id());
                async { Ok(Launch::Started) }
            });
            made.await.unwrap();
        }
    });

    let sweep = || coordinate(database, &fleet, async |it| it.sweep(drop).await.unwrap());
    let began = Instant::now();
    std::thread::scope(|scope| {
        let sweeps: Vec<_> = (0..coordinators).map(|_| scope.spawn(sweep)).collect();
        sweeps.into_iter().for_each(|it| assert_eq!(it.join().unwrap().deferred, 0));
    });
    let took = began.elapsed().as_secs_f64();
    assert_eq!(sweep(), Default::default(), "something was left");
    assert!(fleet.0.iter().all(|(_, host)| host.0.list().unwrap().is_empty()));
    took
}

fn without_ledger(count: usize) -> f64 {
    let (host, _dir) = Host::new();
    let id = |n| WorkerId::new(format!("w{n}").parse().unwrap(), Incarnation::mint().unwrap());
    let ids: Vec<_> = (0..count).map(id).inspect(|id| host.run(id)).collect();
    let began = Instant::now();
    assert!(
        ids.iter()
            .all(|id| host.0.inspect(id).verdict.ending().is_some() && host.0.consume(id).unwrap())
    );
    began.elapsed().as_secs_f64()
}

fn main() {
    let server = postgres::Server::running(&[]);
    let shared: Database = server.url().parse().unwrap();
    let cases: [Case; 5] = [
        ("no ledger", THOUSAND, &without_ledger),
        ("SQLite", THOUSAND, &|count| settle(None, count, 1, 1)),
        ("SQLite", 10 * THOUSAND, &|count| settle(None, count, 1, 1)),
        ("PostgreSQL, 4 hosts, 1 coordinator", 2 * THOUSAND, &|count| {
            settle(Some(&shared), count, 4, 1)
        }),
        ("PostgreSQL, 4 hosts, 4 coordinators", 2 * THOUSAND, &|count| {
            settle(Some(&shared), count, 4, 4)
        }),
    ];
    let mut rates = cases.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, count, run), rates) in cases.iter().zip(&mut rates) {
            rates.push(*count as f64 / run(*count));
        }
    }
    let rates = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });

    let heading = format!("median of {ROUNDS}");
    println!("{:<36} {:>7} {:>10} {:>8}", heading, "ended", "a second", "of peer");
    for ((name, count, _), rate) in cases.iter().zip(rates) {
        println!("{name:<36} {count:>7} {rate:>10.0} {:>8.2}", rate / rates[0]);
    }
    println!("ten times the dispatches take {:.1} times as long", 10.0 * rates[1] / rates[2]);
}

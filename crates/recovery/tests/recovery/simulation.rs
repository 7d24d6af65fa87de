//! Three coordinators in a world that loses replies, reuses names and evicts records, from a seed.
//!
//! `EXEUNT_SEED=N` replays one seed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use exeunt_exit_evidence::WorkerId;
use exeunt_recovery::{Dispatch, State};
use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::hosts::Host;
use crate::rig::{Rig, order};

const SEEDS: u64 = 150;
const HOSTS: [&str; 2] = ["near", "far"];

struct World {
    rig: Rig,
    rng: Arc<Mutex<Rng>>,
    /// The true hosts, whatever their names lead to at the moment.
    hosts: HashMap<&'static str, Host>,
    closed: Mutex<HashMap<WorkerId, State>>,
}

impl World {
    fn roll(&self, sides: usize) -> usize {
        self.rng.lock().usize(..sides)
    }

    fn pick<T: Clone>(&self, items: &[T]) -> Option<T> {
        self.rng.lock().choice(items).cloned()
    }

    /// Every step takes a while, so that the actors interleave, and one in fifteen fails.
    fn faulty(&self) -> Rig {
        let rng = self.rng.clone();
        self.rig.hooked(move |_| {
            let (millis, fate) = {
                let mut rng = rng.lock();
                (rng.u64(..5), rng.u8(..15))
            };
            async move {
                sleep(Duration::from_millis(millis)).await;
                fate != 0
            }
        })
    }

    async fn coordinate(&self) {
        let rig = self.faulty();
        for _ in 0..25 {
            let job = async {
                let (coordinator, chosen) = (rig.coordinator(), self.pick(&rig.all().await));
                // Any of these may fail. What matters is what the ledger says afterwards.
                match (self.roll(12), chosen) {
                    (0, Some(it)) => coordinator.stop(&it, Duration::ZERO).await.is_ok(),
                    (1, Some(it)) => coordinator.abandon(&it, "ann", None).await.is_ok(),
                    (2..=5, _) => coordinator.sweep(drop).await.is_ok(),
                    (6..=8, _) => rig.submit(self.order()).await.is_ok(),
                    _ => rig.submit(self.order().key(self.roll(6).to_string(), b"")).await.is_ok(),
                }
            };
            let crash_after = Duration::from_millis(self.roll(400) as u64);
            exeunt_detached::ignore(timeout(crash_after, job).await, "a timeout is the crash");
            self.check().await;
        }
    }

    fn order(&self) -> exeunt_recovery::Order {
        order(HOSTS[self.roll(2)], ["a", "b", "c"][self.roll(3)])
    }

    async fn change_world(&self) {
        for _ in 0..60 {
            sleep(Duration::from_millis(self.roll(40) as u64)).await;
            let mut host = self.hosts[HOSTS[self.roll(2)]].lock();
            let recent = host.processes.iter().rev().take(3).map(|(id, _)| id.clone());
            let Some(id) = self.pick(&Vec::from_iter(recent)) else { continue };
            match self.roll(8) {
                0 => host.evict(&id),
                _ => host.exit(&id, self.roll(256) as u8),
            }
        }
    }

    /// A host moves, and its old name leads to a machine that has never heard of anything.
    async fn misroute(&self) {
        sleep(Duration::from_millis(self.roll(1500) as u64)).await;
        self.rig.hosts.lock().insert("far".into(), self.hosts["stranger"].clone());
        self.rig.hosts.lock().insert("moved".into(), self.hosts["far"].clone());
    }

    /// What must hold at every moment.
    async fn check(&self) {
        let all = self.rig.all().await;
        let mut keys = HashSet::new();
        for dispatch in &all {
            let (id, state) = (dispatch.id(), dispatch.state());
            let host = self.host_of(dispatch).lock();
            assert!(host.runs(id) <= usize::from(state != State::NotStarted), "{dispatch:?}");
            assert!(dispatch.receipt().is_none_or(|it| Some(it) == host.exit_of(id)));
            if !state.is_open() {
                assert_eq!(*self.closed.lock().entry(id.clone()).or_insert(state), state);
            }
            if matches!(state, State::Exited | State::Stopped) {
                assert_eq!(dispatch.receipt().unwrap().stop_requested(), state == State::Stopped);
                assert_eq!(self.rig.panes.lock().settled.get(id), Some(&state));
            }
            assert!(
                !host.consumed.contains(id) || dispatch.receipt().is_some(),
                "a receipt is lost"
            );
            assert!(!host.stops.contains(id) || dispatch.stop_ordered_at().is_some());
            if let (Some(key), 1) = (dispatch.key(), host.runs(id)) {
                assert!(keys.insert(key), "a key ran twice");
            }
        }
        for host in self.hosts.values() {
            let is_known = |id| all.iter().any(|it| it.id() == id);
            assert!(host.lock().processes.iter().all(|(id, _)| is_known(id)));
        }
    }

    fn host_of(&self, dispatch: &Dispatch) -> &Host {
        &self.hosts[dispatch.host().identity.as_str()]
    }
}

async fn simulate(seed: u64) -> Vec<State> {
    let rig = Rig::in_memory().with_view();
    let mut hosts = HashMap::from(HOSTS.map(|name| (name, rig.host(name))));
    hosts.insert("stranger", Host::new("stranger"));
    let rng = Arc::new(Mutex::new(Rng::with_seed(seed)));
    let world = World { rig, rng, hosts, closed: Mutex::default() };
    tokio::join!(
        join_all((0..3).map(|_| world.coordinate())),
        world.change_world(),
        world.misroute()
    );

    // The faults stop, and every process ends. One sweep must now do all that can be done.
    for host in world.hosts.values() {
        let all: Vec<_> = host.lock().processes.iter().map(|(id, _)| id.clone()).collect();
        all.iter().for_each(|id| host.lock().exit(id, 0));
    }
    world.rig.sweep().await;
    world.check().await;
    let all = world.rig.all().await;
    for dispatch in all.iter().filter(|it| it.is_due()) {
        let was_evicted = world.host_of(dispatch).lock().runs(dispatch.id()) == 1;
        assert!(was_evicted && dispatch.receipt().is_none(), "{dispatch:?}");
    }
    assert!(world.hosts.values().all(|host| host.lock().records.is_empty()));
    all.iter().map(Dispatch::state).collect()
}

#[tokio::test(start_paused = true)]
async fn verdicts_match_the_truth_and_all_that_is_provable_settles() {
    if let Ok(seed) = std::env::var("EXEUNT_SEED") {
        simulate(seed.parse().unwrap()).await;
        return;
    }
    let mut seen = HashSet::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        seen.extend(simulate(seed).await);
    }
    assert_eq!(seen, State::ALL.into(), "the simulation has become too tame");
}

#[tokio::test(start_paused = true)]
async fn a_seed_replays_alike() {
    assert_eq!(simulate(7).await, simulate(7).await);
}

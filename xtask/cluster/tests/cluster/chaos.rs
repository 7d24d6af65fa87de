//! Two coordinators on one PostgreSQL ledger dispatch the same keys, while they, the pods and the API server are killed.
//!
//! Each job writes when it begins and ends to a file that outlasts its pod. The ledger is judged against those.

use std::collections::BTreeSet;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, ensure};
use exeunt_testbed::{Cluster, Part};
use serde_json::Value;

use crate::support::{Ran, Running, World, pod_of};

const JOBS: usize = 50;
const LANES: usize = 3;
const SEED: u64 = 1;
const LEDGER: &str = "postgres://test@127.0.0.1/postgres";
/// `$1` is the job's number, and its code.
const JOB: &str = r#"echo "begin $EXEUNT_WORKER_ID" >>/shared/$1; echo "output of $1"; sleep $((2 + $1 % 5)); echo end >>/shared/$1; exit $1"#;

struct Fleet<'a> {
    world: &'a World,
    homes: [PathBuf; 2],
    done: AtomicUsize,
}

/// The pods that were deleted or evicted, and those of which nothing was left.
#[derive(Default)]
struct Harmed {
    disrupted: BTreeSet<String>,
    erased: BTreeSet<String>,
    kills: usize,
    restarts: usize,
}

pub(crate) fn fifty_dispatches_run_once_each_whatever_is_killed(world: &World) {
    let _postgres = postgres(world);
    let homes = ["a", "b"].map(|it| world.home.join(it));
    homes.iter().for_each(|it| {
        world
            .cluster
            .add_pool(it, &world.namespace, &world.spec(), &["--start-timeout=60s"])
            .unwrap()
    });
    let fleet = Fleet { world, homes, done: AtomicUsize::new(0) };
    Cluster::until("the ledger", || {
        (fleet.run(0, "ledger ls", &[]).code == Some(0)).then_some(()).context("it fails")
    })
    .unwrap();

    let (next, killed) = (AtomicUsize::new(1), Mutex::new(0));
    let mut harmed = thread::scope(|scope| {
        let lanes = Vec::from_iter((0..LANES).map(|_| {
            scope.spawn(|| {
                while let job @ ..=JOBS = next.fetch_add(1, Ordering::Relaxed) {
                    let kills = fleet.dispatch(job);
                    *killed.lock().unwrap() += kills;
                }
            })
        }));
        fleet.havoc(|| lanes.iter().all(|lane| lane.is_finished()))
    });
    harmed.kills += killed.into_inner().unwrap();
    fleet.audit(&harmed);
}

impl Fleet<'_> {
    fn begin(&self, coordinator: usize, line: &str, rest: &[&str]) -> Running {
        let mut command = self.world.command(line, rest);
        command.env("EXEUNT_HOME", &self.homes[coordinator]).env("EXEUNT_LEDGER", LEDGER);
        self.world.spawn(command)
    }

    fn run(&self, coordinator: usize, line: &str, rest: &[&str]) -> Ran {
        self.begin(coordinator, line, rest).finish()
    }

    /// Both coordinators dispatch it, until one is told that it started. Gives how many were killed meanwhile.
    fn dispatch(&self, job: usize) -> usize {
        let (mut rng, line) = (
            fastrand::Rng::with_seed(SEED + job as u64),
            format!("dispatch --on pool --key job-{job} -- sh -c"),
        );
        let mut kills = 0;
        for _ in 0..30 {
            let mut both =
                Vec::from([0, 1].map(|it| self.begin(it, &line, &[JOB, "job", &job.to_string()])));
            if rng.bool() {
                thread::sleep(Duration::from_millis(rng.u64(..3000)));
                let victims = 1 + usize::from(rng.u8(..3) == 0);
                both.truncate(2 - victims);
                kills += victims;
            }
            let outcomes = Vec::from_iter(both.into_iter().map(Running::finish));
            // A start whose pod went before it was confirmed may stay in doubt for good.
            if outcomes
                .iter()
                .any(|it| it.code == Some(0) || it.code == Some(3) && it.err.contains("is gone"))
            {
                self.done.fetch_add(1, Ordering::Relaxed);
                return kills;
            }
            thread::sleep(Duration::from_secs(1));
        }
        panic!("job {job} cannot be dispatched");
    }

    fn havoc(&self, is_over: impl Fn() -> bool) -> Harmed {
        let (world, mut rng, mut harmed) =
            (self.world, fastrand::Rng::with_seed(SEED), Harmed::default());
        let watch = |coordinator| self.begin(coordinator, "recover --watch", &[]);
        let mut watchers = [0, 1].map(watch);
        while !is_over() {
            thread::sleep(Duration::from_millis(rng.u64(1000..4000)));
            if self.done.load(Ordering::Relaxed) >= 15 * (harmed.restarts + 1) {
                world.cluster.kill(Part::ApiServer).unwrap();
                world.cluster.launch(Part::ApiServer).unwrap();
                harmed.restarts += 1;
            }
            let pods = world.kubectl("get pods --output=jsonpath={.items[*].metadata.name}");
            let (action, pod) = (rng.u8(..12), rng.choice(Vec::from_iter(pods.split_whitespace())));
            let (Some(pod), ..5) = (pod, action) else {
                let coordinator = rng.usize(..2);
                watchers[coordinator] = watch(coordinator);
                harmed.kills += 1;
                continue;
            };
            harmed.disrupted.insert(pod.to_owned());
            let done = match action {
                0 | 1 => world.evict(pod),
                2 | 3 => world.try_kubectl(&format!("delete pod {pod} --wait=false")),
                _ => {
                    harmed.erased.insert(pod.to_owned());
                    world.erase(pod)
                }
            };
            assert!(
                done.as_ref().map_or_else(|it| it.to_string().contains("NotFound"), |_| true),
                "{done:?}"
            );
        }
        harmed
    }

    fn audit(&self, harmed: &Harmed) {
        let world = self.world;
        let is_harmed =
            |row: &Value| harmed.disrupted.contains(&pod_of(row["id"].as_str().unwrap()));
        let settle = || {
            let swept = self.run(0, "--json recover", &[]).lines();
            ensure!(swept.iter().all(|it| it["reason"] == "host_gone"), "{swept:?}");
            let held = self
                .run(0, "--json ledger ls", &[])
                .lines()
                .into_iter()
                .filter(|it| it["pinned"] == true);
            ensure!(held.count() == swept.len(), "some receipts are not released");
            Ok(swept)
        };
        let lost = Cluster::until("the dispatches to settle", settle).unwrap();
        assert!(lost.iter().all(is_harmed), "{lost:?}");

        let rows = self.run(1, "--json ledger ls", &[]).exits(0).lines();
        let (mut exits, mut stops) = (0, 0);
        for job in 1..=JOBS {
            let written = world.written(&job.to_string());
            let runs =
                Vec::from_iter(rows.iter().filter(|it| {
                    it["key"] == format!("job-{job}") && it["state"] != "not_started"
                }));
            let [row] = runs[..] else { panic!("job {job} has the rows {runs:?}") };
            let (id, story) =
                (row["id"].as_str().unwrap(), format!("job {job} wrote {written:?}, and is {row}"));
            let whole = [format!("begin {}", id.trim_start_matches("pool/")), "end".to_owned()];
            assert!(
                whole.starts_with(&written),
                "a double start, or a false `not_started`: {story}"
            );
            if row["exit"]["kind"] == "code" && row["state"] == "exited" {
                assert!(row["exit"]["code"] == job && written == whole, "a false exit: {story}");
                let has_log =
                    |it| self.run(it, "logs", &[id]).out.contains(&format!("output of {job}"));
                assert!(is_harmed(row) || has_log(0) || has_log(1), "a lost log: {story}");
                exits += 1;
            } else if row["exit"].is_object() {
                assert!(is_harmed(row) && row["ended_by"].is_string(), "a false exit: {story}");
                stops += 1;
            } else {
                let may_not_have_run = is_harmed(row) && written.is_empty();
                assert!(
                    harmed.erased.contains(&pod_of(id)) || may_not_have_run,
                    "a lost exit: {story}"
                );
                self.run(0, "ledger abandon", &[id]).exits(0);
                self.run(0, "rm --force", &[id]).exits(0);
            }
        }
        self.run(0, "prune --on pool", &[]).exits(0);
        world.until_empty(0);
        let Harmed { disrupted, erased, kills, restarts } = harmed;
        println!(
            "{exits} exited, {stops} were stopped, {} are unverifiable and {} starts were sealed; {} pods were disrupted, \
             {} of them erased; {kills} kills; {restarts} restarts",
            lost.len(),
            rows.len() - JOBS,
            disrupted.len(),
            erased.len()
        );
        assert!(exits > 0 && stops > 0 && *restarts > 0, "the havoc missed");
    }
}

fn postgres(world: &World) -> Running {
    // `initdb` needs a user who has a name.
    const USER: u32 = 65534;
    let data = world.cluster.dir.join("postgres");
    fs::create_dir(&data).unwrap();
    chown(&data, Some(USER), Some(USER)).unwrap();
    let as_user = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).arg(&data).uid(USER).gid(USER).stdin(Stdio::null());
        command
    };
    let init = r#""$(dirname "$(realpath "$(command -v postgres)")")/initdb" --auth=trust --username=test --no-sync "$0""#;
    world.spawn(as_user(init)).finish().exits(0);
    world.spawn(as_user(r#"exec postgres -D "$0" -k "" -h 127.0.0.1"#))
}

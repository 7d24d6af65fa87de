//! How soon a waiter wakes, and how the time to settle a tree grows with its size, all durably.
//!
//! The executor does nothing, so every figure is the protocol's own.
#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use exeunt_attach::{
    Answer, Assignment, Ending, Executor, Fault, Plan, Session, Spawn, TaskId, Tasks, Turn, Wait,
    async_trait,
};
use tempfile::TempDir;

/// An unoptimised build only shows that the benchmark runs.
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 3 };
const SIZES: [usize; 2] = if cfg!(debug_assertions) { [20, 200] } else { [100, 1000] };
const WAKES: u32 = if cfg!(debug_assertions) { 21 } else { 201 };

/// It says when each turn returns.
#[derive(Clone)]
struct Idle(Option<mpsc::Sender<Instant>>);

#[async_trait]
impl Executor for Idle {
    async fn open(&self, _: &Assignment) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Session for Idle {
    async fn run(&mut self, _: &Turn) -> Result<Answer, Fault> {
        if let Some(returned) = &self.0 {
            returned.send(Instant::now()).unwrap();
        }
        Ok(Answer::complete("done"))
    }
}

/// The temporary directory may be in memory, where a sync costs nothing.
fn on_disk() -> TempDir {
    tempfile::Builder::new().prefix("exeunt-bench").tempdir_in("/var/tmp").unwrap()
}

/// Shares nothing but the files with any other call of this, as if it were another process.
fn with_tasks<T>(home: &Path, executor: Idle, job: impl AsyncFnOnce(Tasks) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        job(Tasks::open(home).await.unwrap().with_executor("idle", executor)).await
    })
}

async fn spawn(tasks: &Tasks, workspace: &Path) -> TaskId {
    tasks.spawn(Spawn::new("go", Plan::new("idle"), workspace)).await.unwrap()
}

/// Gives the time on its terminal record, which is taken before that is written and synced.
async fn finish(tasks: &Tasks, id: TaskId, wait: Wait) -> SystemTime {
    let outcome = tasks.wait(id, wait).await.unwrap().done().unwrap();
    assert_eq!(outcome.ending, Ending::Succeeded);
    outcome.at
}

const SPANS: [&str; 3] = [
    "the terminal record, to a waiter",
    "the last turn's end, to a waiter",
    "the last turn's end, to its executor",
];

/// Milliseconds for each of the [`SPANS`]. The first holds one durable write, and the others three.
fn wakes() -> [Vec<f64>; 3] {
    let (home, mut samples) = (on_disk(), SPANS.map(|_| Vec::new()));
    let (ids, to_watch) = mpsc::channel();
    let ((woke, wakings), (returned, returns)) = (mpsc::channel(), mpsc::channel());
    std::thread::scope(|scope| {
        let home = home.path();
        scope.spawn(move || {
            with_tasks(home, Idle(None), async |tasks| {
                for id in to_watch {
                    let recorded = finish(&tasks, id, Wait::new().passive()).await;
                    woke.send((Instant::now(), recorded.elapsed().unwrap())).unwrap();
                }
            });
        });
        with_tasks(home, Idle(Some(returned)), async |tasks| {
            for round in 0..WAKES {
                let id = spawn(&tasks, home).await;
                ids.send(id).unwrap();
                // The waiter falls asleep, and its poll is in step with no turn's end.
                tokio::time::sleep(Duration::from_millis(10 + u64::from(round % 23))).await;
                finish(&tasks, id, Wait::new()).await;
                let (finished, began) = (Instant::now(), returns.recv().unwrap());
                let (woken, since_record) = wakings.recv().unwrap();
                let spans = [since_record, woken - began, finished - began];
                for (samples, span) in samples.iter_mut().zip(spans) {
                    samples.push(span.as_secs_f64() * 1000.0);
                }
            }
        });
        drop(ids);
    });
    samples
}

/// Seconds to spawn a tree in which each parent has `width` children, and to run and settle it.
fn tree(size: usize, width: usize) -> [f64; 2] {
    let home = on_disk();
    with_tasks(home.path(), Idle(None), async |tasks| {
        let began = Instant::now();
        let mut ids = vec![spawn(&tasks, home.path()).await];
        for index in 1..size {
            ids.push(spawn(&tasks.clone().inside(ids[(index - 1) / width]), home.path()).await);
        }
        let spawned = Instant::now();
        finish(&tasks, ids[0], Wait::new()).await;
        let took = [spawned - began, spawned.elapsed()].map(|took| took.as_secs_f64());
        let all = tasks.list().await.unwrap().tasks;
        assert_eq!(
            all.iter().filter(|task| task.outcome.is_some() && task.turns == 1).count(),
            size
        );
        took
    })
}

fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

fn judge(what: &str, figure: f64, most: f64) {
    let verdict = if figure <= most { "met" } else { "MISSED" };
    println!("  {what}: {figure:.2} (target at most {most}: {verdict})");
}

fn main() {
    let mut wakes = wakes();
    println!("{:<40} {:>8} {:>8}", "ms from", "median", "p99");
    for (span, samples) in SPANS.iter().zip(&mut wakes) {
        println!("{span:<40} {:>8.2} {:>8.2}", quantile(samples, 0.5), quantile(samples, 0.99));
    }
    judge("a waiter's wake at the median, in ms", quantile(&mut wakes[0], 0.5), 10.0);

    println!(
        "\n{:<32} {:>7} {:>8} {:>8}",
        format!("s, median of {ROUNDS}"),
        "tasks",
        "spawn",
        "settle"
    );
    for (shape, width) in [("all under the root", usize::MAX), ("three children each", 3)] {
        let [small, large] = SIZES.map(|size| {
            let runs: Vec<_> = (0..ROUNDS).map(|_| tree(size, width)).collect();
            let [spawn, settle] = [0, 1].map(|phase| {
                quantile(&mut runs.iter().map(|run| run[phase]).collect::<Vec<_>>(), 0.5)
            });
            println!("{shape:<32} {size:>7} {spawn:>8.3} {settle:>8.3}");
            settle / size as f64
        });
        judge("a task's share of the settling, large against small", large / small, 1.5);
    }
}

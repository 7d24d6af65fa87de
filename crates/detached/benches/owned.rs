//! What `run_owned` and a join cost, as a multiple of a bare `tokio::spawn` and join.
//!
//! The two take turns, and each ratio is the median of those turns, so that a busy machine slows
//! both alike. The owned side has all three handlers, each of which captures something.
#![expect(clippy::disallowed_methods, reason = "a bare spawn is the thing to compare with")]

use std::convert::Infallible;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use exeunt_detached::{Handlers, Owner};
use tokio::runtime::{Builder, Runtime};

const MAX_RATIO: f64 = 2.0;
const TURNS: usize = 101;
const TASKS_PER_TURN: u32 = 2_000;

fn main() -> Result<()> {
    let runtimes = [
        ("one thread", Builder::new_current_thread().enable_time().build()?),
        ("two workers", Builder::new_multi_thread().worker_threads(2).enable_time().build()?),
    ];
    println!("{:<12} {:>9} {:>9} {:>9} {:>6}", "runtime", "in flight", "bare", "owned", "ratio");
    let mut worst = 0.0_f64;
    for (name, runtime) in &runtimes {
        for in_flight in [1, 100] {
            let [bare, owned, ratio] = compare(runtime, in_flight)?;
            println!("{name:<12} {in_flight:>9} {bare:>6.0} ns {owned:>6.0} ns {ratio:>6.2}");
            worst = worst.max(ratio);
        }
    }
    ensure!(worst <= MAX_RATIO, "run_owned costs {worst:.2} bare spawns; the limit is {MAX_RATIO}");
    Ok(())
}

/// The medians of nanoseconds per bare task, nanoseconds per owned task, and their ratio.
fn compare(runtime: &Runtime, in_flight: u32) -> Result<[f64; 3]> {
    let per_task = |turn: Duration| turn.as_secs_f64() * 1e9 / f64::from(TASKS_PER_TURN);
    // Spawning from a task keeps the cost of waking the main thread out of both sides.
    let turns = runtime.block_on(runtime.spawn(async move {
        let mut turns = Vec::new();
        for _ in 0..TURNS {
            let (bare, owned) =
                (per_task(bare(in_flight).await?), per_task(owned(in_flight).await?));
            turns.push([bare, owned, owned / bare]);
        }
        anyhow::Ok(turns)
    }))??;
    Ok([0, 1, 2].map(|column| median(turns.iter().map(|turn| turn[column]).collect())))
}

async fn bare(in_flight: u32) -> Result<Duration> {
    let mut handles = Vec::new();
    let start = Instant::now();
    for _ in 0..TASKS_PER_TURN / in_flight {
        handles.extend((0..in_flight).map(|n| tokio::spawn(work(n))));
        for handle in handles.drain(..) {
            black_box(handle.await??);
        }
    }
    Ok(start.elapsed())
}

async fn owned(in_flight: u32) -> Result<Duration> {
    let owner = Owner::new("bench");
    let runner = owner.runner();
    let mut started = Vec::new();
    let start = Instant::now();
    for _ in 0..TASKS_PER_TURN / in_flight {
        started.extend((0..in_flight).map(|n| {
            let handlers = Handlers::on_result(move |value: u32| consume(n + value))
                .on_cancel(move || consume(n))
                .on_error(move |_| consume(n));
            runner.run_owned("work", |_| work(n), handlers)
        }));
        for work in started.drain(..) {
            work.finished().await;
        }
    }
    Ok(start.elapsed())
}

async fn work(n: u32) -> Result<u32, Infallible> {
    Ok(black_box(n))
}

fn consume(value: u32) {
    black_box(value);
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

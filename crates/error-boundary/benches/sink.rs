//! What the sink costs a short process that logs its start and its exit.
//!
//! A thousand such processes share one directory, so the figure includes their pruning. The peer
//! writes the same two lines to a new file by hand, and never prunes. The two take turns.

use std::io::Write;
use std::path::Path;
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use exeunt_error_boundary::Sink;

const PROCESSES: usize = 1_000;
const MAX_RATIO: f64 = 1.5;
const MAX_KIB: u64 = 32;

/// One process, as it saw itself and as its parent saw it.
struct Sample {
    logging: Duration,
    whole: Duration,
    /// The growth of its private memory. Zero where the system does not tell.
    kib: u64,
}

fn main() -> Result<()> {
    if let [_, role, directory] = &env::args().collect::<Vec<_>>()[..] {
        return child(role, Path::new(directory));
    }
    let root = tempfile::tempdir()?;
    let (mut by_hand, mut sink) = (Vec::new(), Vec::new());
    for _ in 0..PROCESSES {
        by_hand.push(sample("by-hand", root.path())?);
        sink.push(sample("sink", root.path())?);
    }

    println!(
        "{:<8} {:>15} {:>13} {:>15} {:>7} {:>6}",
        "", "logging, median", "logging, mean", "process, median", "memory", "files"
    );
    for (role, samples) in [("by-hand", &by_hand), ("sink", &sink)] {
        println!(
            "{role:<8} {:>12} us {:>10} us {:>12} us {:>3} KiB {:>6}",
            median(samples, |sample| sample.logging).as_micros(),
            mean_logging(samples).as_micros(),
            median(samples, |sample| sample.whole).as_micros(),
            median(samples, |sample| sample.kib),
            fs::read_dir(root.path().join(role))?.count(),
        );
    }

    // A median would hide the few processes that prune, so their time is shared out among all.
    let whole = |samples| median(samples, |sample| sample.whole - sample.logging);
    let ratio = (whole(&sink) + mean_logging(&sink))
        .div_duration_f64(whole(&by_hand) + mean_logging(&by_hand));
    println!("a process with the sink takes {ratio:.2} times as long, pruning included");
    ensure!(ratio <= MAX_RATIO, "the limit is {MAX_RATIO}");
    ensure!(median(&sink, |sample| sample.kib) <= MAX_KIB, "the limit is {MAX_KIB} KiB");
    Ok(())
}

fn sample(role: &str, root: &Path) -> Result<Sample> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(role).arg(root.join(role));
    let start = Instant::now();
    let output = command.output()?;
    let whole = start.elapsed();
    ensure!(output.status.success() && output.stderr.is_empty(), "{role} failed: {output:?}");
    let report = String::from_utf8(output.stdout)?;
    let (nanos, kib) = report.split_once(' ').context("no report")?;
    Ok(Sample { logging: Duration::from_nanos(nanos.parse()?), whole, kib: kib.trim().parse()? })
}

fn child(role: &str, directory: &Path) -> Result<()> {
    let before = private_kib();
    let start = Instant::now();
    if role == "sink" {
        Sink::new("bench").directory(directory).install()?;
        tracing::info!("started");
        tracing::info!(status = 0, "exited");
    } else {
        fs::create_dir_all(directory)?;
        let mut file = fs::File::create(directory.join(format!("bench-{}.log", process::id())))?;
        file.write_all(b"INFO started\n")?;
        file.write_all(b"INFO exited status=0\n")?;
    }
    let took = start.elapsed();
    println!("{} {}", took.as_nanos(), private_kib().saturating_sub(before));
    Ok(())
}

fn private_kib() -> u64 {
    let memory = fs::read_to_string("/proc/self/smaps_rollup").unwrap_or_default();
    let mut words = memory.split_whitespace().skip_while(|&word| word != "Anonymous:");
    words.nth(1).map_or(0, |kib| kib.parse().unwrap_or(0))
}

fn median<T: Ord + Copy>(samples: &[Sample], figure: impl Fn(&Sample) -> T) -> T {
    let mut figures: Vec<_> = samples.iter().map(figure).collect();
    figures.sort();
    figures[figures.len() / 2]
}

fn mean_logging(samples: &[Sample]) -> Duration {
    samples.iter().map(|sample| sample.logging).sum::<Duration>() / samples.len() as u32
}

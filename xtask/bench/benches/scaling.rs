//! Whether time and memory grow faster than the job, when that is made ten times as large.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result};
use exeunt_bench::corpus::{self, Corpus};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_bench::{Tool, Turn, family};

const REPEATS: usize = 21;
const VOLUME: usize = 64_000_000;
/// What is allowed for noise, over a cost for each unit of the job that does not grow at all.
const SLACK: f64 = 1.25;

/// Named costs, each for one unit of the job.
type Costs = Vec<(&'static str, f64)>;

fn main() -> Result<()> {
    compare("live workers", 100, live_workers)?;
    compare("receipts", 1000, receipts)?;
    compare("MB of output", VOLUME / 1_000_000, output)
}

fn compare(unit: &str, small: usize, measure: fn(usize) -> Result<Costs>) -> Result<()> {
    let (before, after) = (measure(small)?, measure(10 * small)?);
    println!("\nfrom {small} to {} {unit}", 10 * small);
    for ((what, before), (_, after)) in before.into_iter().zip(after) {
        AtMost(SLACK).judge(&format!("{what}, {before:.3} to {after:.3}"), after / before);
    }
    Ok(())
}

fn live_workers(count: usize) -> Result<Costs> {
    let turn = Turn::new(Tool::Exeunt)?;
    (0..count).try_for_each(|n| turn.start(&format!("w{n}"), "cue", None))?;
    family::wait_until_idle()?;
    let memory = family::memory()?.iter().sum::<f64>() / 1e6 / count as f64;
    Ok([("MB for each", memory)].into_iter().chain(verbs(&turn, count)?).collect())
}

fn receipts(count: usize) -> Result<Costs> {
    let turn = Turn::new(Tool::Exeunt)?;
    // The host is full, so each further exit also evicts one.
    fs::create_dir(turn.path().join("state"))?;
    fs::write(turn.path().join("state/config.toml"), format!("receipts = {count}"))?;
    for n in (0..count).rev() {
        turn.run(&["run", "--name", &format!("w{n}"), "--", "true"])?;
        family::reap()?;
    }
    verbs(&turn, count)
}

fn verbs(turn: &Turn, count: usize) -> Result<Costs> {
    let median = |args: &[&str]| {
        let mut times = Samples::default();
        for _ in 0..REPEATS {
            let began = Instant::now();
            turn.run(args)?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
        anyhow::Ok(times.median())
    };
    Ok(vec![
        ("ms of `ls` for each", median(&["ls"])? / count as f64),
        ("ms for one `status`", median(&["status", "w0"])?),
        ("ms for one more `run`", median(&["run", "--", "true"])?),
    ])
}

fn output(megabytes: usize) -> Result<Costs> {
    let (mut turn, corpus) = (Turn::new(Tool::Exeunt)?, Corpus::new(corpus::lines(), VOLUME)?);
    let times = megabytes * 1_000_000 / VOLUME;
    let script = format!(r#"call; cue; for _ in $(seq {times}); do cat "$1"; done; call; cue"#);
    turn.start("cat", &script, Some(&corpus))?;
    turn.wait_for_call()?;
    let began = Instant::now();
    turn.cue()?;
    turn.wait_for_call()?;
    let took = began.elapsed().as_secs_f64() * 1e3 / megabytes as f64;
    turn.check("cat", &corpus)?;
    let memory = family::memory()?.pop().context("the keeper has gone")? / 1e6;
    Ok(vec![("ms for each", took), ("MB of the keeper in all", memory)])
}

//! Whether time and memory grow faster than the job, when that is made much larger.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use exeunt_bench::corpus::{self, Corpus};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_bench::{Tool, Turn, family};

const REPEATS: usize = 21;
const RECEIPTS: [usize; 2] = [100, 100_000];
const RECEIPT_REPEATS: usize = 101;
const VOLUME: usize = 64_000_000;
/// What is allowed for noise, over a cost for each unit of the job that does not grow at all.
const SLACK: f64 = 1.25;

/// Named costs, each for one unit of the job.
type Costs = Vec<(&'static str, f64)>;

fn main() -> Result<()> {
    compare("live workers", 100, live_workers)?;
    receipts()?;
    compare("MB of output", VOLUME / 1_000_000, output)
}

fn compare(unit: &str, small: usize, measure: fn(usize) -> Result<Costs>) -> Result<()> {
    let (before, after) = (measure(small)?, measure(10 * small)?);
    println!("\nfrom {small} to {} {unit}", 10 * small);
    for ((what, before), (_, after)) in before.into_iter().zip(after) {
        judge(what, before, after);
    }
    Ok(())
}

fn judge(what: &str, before: f64, after: f64) {
    AtMost(SLACK).judge(&format!("{what}, {before:.3} to {after:.3}"), after / before);
}

fn live_workers(count: usize) -> Result<Costs> {
    let turn = Turn::new(Tool::Exeunt)?;
    (0..count).try_for_each(|n| turn.start(&format!("w{n}"), "cue", None))?;
    family::wait_until_idle()?;
    let memory = family::memory()?.iter().sum::<f64>() / 1e6 / count as f64;
    Ok([("MB for each", memory)].into_iter().chain(verbs(&turn, count)?).collect())
}

/// Two hosts take turns. Each is full, so every further exit also evicts one.
fn receipts() -> Result<()> {
    let turn = Turn::new(Tool::Exeunt)?;
    let time = |count: usize, args: &[&str]| {
        let mut command = turn.command(args)?;
        command.env("EXEUNT_HOME", turn.path().join(count.to_string())).stdout(Stdio::null());
        let began = Instant::now();
        ensure!(command.stderr(Stdio::null()).status()?.success(), "{args:?} failed");
        let took = began.elapsed().as_secs_f64() * 1e3;
        family::wait_until_idle().and_then(|()| family::reap()).map(|()| took)
    };
    for count in RECEIPTS {
        time(count, &["run", "--name", "w", "--", "true"])?;
        multiply(&turn.path().join(count.to_string()), count)?;
        let first = time(count, &["run", "--name", "w", "--", "true"])?;
        println!("the first exit to find {count} receipts and no index takes {first:.0} ms");
    }
    Command::new("sync").arg("-f").arg(turn.path()).status()?;

    println!("\nfrom {} to {} receipts", RECEIPTS[0], RECEIPTS[1]);
    let verbs: [(&str, &[&str]); 3] = [
        ("one more `run`", &["run", "--name", "w", "--", "true"]),
        ("one `wait`", &["wait", "w"]),
        ("one `status`", &["status", "w"]),
    ];
    for (what, args) in verbs {
        let mut times = RECEIPTS.map(|_| Samples::default());
        for _ in 0..RECEIPT_REPEATS {
            for (count, times) in RECEIPTS.into_iter().zip(&mut times) {
                times.push(time(count, args)?);
            }
        }
        judge(&format!("ms for {what}"), times[0].median(), times[1].median());
    }
    let [few, many] = RECEIPTS.map(|count| anyhow::Ok(time(count, &["ls"])? / count as f64));
    judge("ms of `ls` for each", few?, many?);
    Ok(())
}

/// Copies the one worker in `state` until there are `count`, since to run them all would take a
/// quarter of an hour. What is worked out from the records is removed, to be worked out again.
fn multiply(state: &Path, count: usize) -> Result<()> {
    fs::write(state.join("config.toml"), format!("receipts = {count}"))?;
    let first = fs::read_link(state.join("evidence/names/w"))?.display().to_string();
    let record = fs::read_to_string(state.join("evidence/records").join(&first))?;
    let record = record.replace("checksum", "ignored");
    for n in 1..count {
        let run = format!("{}{n:016}", &first[..10]);
        let id = format!("w{n}@{run}");
        let record = record.replace(&format!("w@{first}"), &id).replace(&first, &run);
        fs::write(state.join("evidence/records").join(&run), record)?;
        symlink(&run, state.join(format!("evidence/names/w{n}")))?;
        let log = state.join("workers").join(id);
        fs::create_dir(&log)?;
        for file in fs::read_dir(state.join(format!("workers/w@{first}")))? {
            let file = file?;
            fs::copy(file.path(), log.join(file.file_name()))?;
        }
    }
    fs::remove_dir_all(state.join("evidence/order"))?;
    Ok(fs::remove_file(state.join("workers/budget"))?)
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
    let memory = family::memory()?.iter().sum::<f64>() / 1e6;
    Ok(vec![("ms for each", took), ("MB of the keeper in all", memory)])
}

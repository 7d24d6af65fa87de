//! What a task adds to running a command: a turn, beside `run -d` and `wait` of the same program.
//!
//! A task of one turn also pays for its spawn and its settling, so a later turn is measured too.

use std::time::Instant;

use anyhow::{Result, ensure};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::AtMost;
use exeunt_bench::{Tool, Turn, family};

const ROUNDS: usize = 5;
const REPEATS: usize = 20;

fn main() -> Result<()> {
    let mut entries = ["run -d; wait", "task send; task wait --message", "task spawn; task wait"]
        .map(|title| (title, Samples::default()));
    for _ in 0..ROUNDS {
        let bench = Turn::new(Tool::Exeunt)?;
        let run = |args: &[&str]| Ok(String::from_utf8(bench.run(args)?)?.trim_end().to_owned());
        let answered = |result: Result<String>| {
            ensure!(result? == "hi", "a turn gave the wrong result");
            Ok(())
        };
        let spawn = || run(&["task", "spawn", "x", "--", "echo", "hi"]);
        let open = spawn()?;
        answered(run(&["task", "wait", &open, "--message", "m0"]))?;

        for _ in 0..REPEATS {
            let [(_, worker), (_, turn), (_, task)] = &mut entries;
            timed(worker, || {
                run(&["wait", &run(&["run", "-d", "--pipe", "--", "echo", "hi"])?]).map(drop)
            })?;
            timed(turn, || {
                let message = run(&["task", "send", &open, "x"])?;
                answered(run(&["task", "wait", &open, "--message", &message]))
            })?;
            timed(task, || answered(run(&["task", "wait", &spawn()?])))?;
        }
    }

    println!("\n`echo hi` to its end: ms, over {ROUNDS} rounds of {REPEATS}, interleaved");
    println!("{:30} {:>7} {:>7}", "", "median", "90%");
    for (title, times) in &entries {
        println!("{title:30} {:7.2} {:7.2}", times.median(), times.quantile(0.9));
    }
    let [worker, turn, task] = entries.map(|(_, times)| times.median());
    AtMost(2.0).judge("a turn / a worker", turn / worker);
    println!("  a whole task of one turn / a worker: {:.3}", task / worker);
    Ok(())
}

fn timed(times: &mut Samples, work: impl FnOnce() -> Result<()>) -> Result<()> {
    family::wait_until_idle()?;
    let began = Instant::now();
    work()?;
    times.push(began.elapsed().as_secs_f64() * 1e3);
    Ok(())
}

//! How long it takes to start a worker, to hear of its exit, and to list many.
//!
//! tmux's server is running before the clock starts, and it writes nothing to disk.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::{self, AtMost};
use exeunt_bench::{Tool, Turn, family};

const REPEATS: usize = 20;
const LISTED: usize = 500;

type Measure = fn(Tool, &mut Turn, &mut Samples) -> Result<()>;

fn main() -> Result<()> {
    compare("start `true` and get its status", start, 5, AtMost(1.0))?;
    compare("from an exit to its waiter's", exit, 5, AtMost(2.0))?;
    compare(&format!("list {LISTED} live workers"), list, 2, AtMost(1.0))
}

fn compare(title: &str, measure: Measure, rounds: usize, target: Target) -> Result<()> {
    let mut entries = [Tool::Exeunt, Tool::Tmux].map(|tool| (tool, Samples::default()));
    for _ in 0..rounds {
        for (tool, times) in &mut entries {
            measure(*tool, &mut Turn::new(*tool)?, times)?;
        }
    }
    println!("\n{title}: ms, over {rounds} interleaved rounds of {REPEATS}");
    println!("{:9} {:>7} {:>7}", "", "median", "90%");
    for (tool, times) in &entries {
        println!("{tool:9} {:7.2} {:7.2}", times.median(), times.quantile(0.9));
    }
    let [ours, theirs] = entries.map(|(_, times)| times.median());
    target.judge("median / tmux's", ours / theirs);
    Ok(())
}

fn start(tool: Tool, turn: &mut Turn, times: &mut Samples) -> Result<()> {
    turn.start("first", "cue", None)?;
    // With two words or more, tmux runs the command without a shell, as exeunt does.
    let (line, status) = match tool {
        Tool::Tmux => {
            ("new-session -d true x ; wait-for died ; display -p #{pane_dead_status}", "0\n")
        }
        _ => ("run --pty -- true x", ""),
    };
    let args: Vec<_> = line.split(' ').collect();
    for _ in 0..REPEATS {
        family::wait_until_idle()?;
        let printed = timed(times, || turn.run(&args))?;
        ensure!(printed == status.as_bytes(), "{tool} printed {}", printed.escape_ascii());
    }
    Ok(())
}

fn exit(tool: Tool, turn: &mut Turn, times: &mut Samples) -> Result<()> {
    for n in 0..REPEATS {
        let name = format!("w{n:04}");
        turn.start(&name, "call; cue", None)?;
        turn.wait_for_call()?;
        let wait = if tool == Tool::Tmux { ["wait-for", "died"] } else { ["wait", &name] };
        let mut waiter = turn.command(&wait)?.stdout(Stdio::null()).spawn()?;
        family::wait_until_idle()?;
        ensure!(waiter.try_wait()?.is_none(), "{tool} did not wait");
        let status = timed(times, || turn.cue().and_then(|()| Ok(waiter.wait()?)))?;
        ensure!(status.success(), "the waiter of {tool} ended with {status}");
    }
    Ok(())
}

fn list(tool: Tool, turn: &mut Turn, times: &mut Samples) -> Result<()> {
    for n in 0..LISTED {
        turn.start(&format!("listed{n:04}"), "cue", None)?;
    }
    family::wait_until_idle()?;
    for _ in 0..REPEATS {
        let printed = String::from_utf8(timed(times, || turn.run(&["ls"]))?)?;
        let count = printed.lines().filter(|line| line.contains("listed")).count();
        ensure!(count == LISTED, "{tool} listed {count} workers");
    }
    Ok(())
}

fn timed<T>(times: &mut Samples, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    let done = work()?;
    times.push(began.elapsed().as_secs_f64() * 1e3);
    Ok(done)
}

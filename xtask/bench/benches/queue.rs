//! A group's queue, beside pueue's: how fast it moves, what it costs at rest, and how a spawn scales.
//!
//! The jobs tell the benchmark of their ends themselves, since `pueue wait` polls.

use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use exeunt_bench::figures::Samples;
use exeunt_bench::figures::Target::{AtLeast, AtMost};
use exeunt_bench::{Tool, Turn, family};

const TOOLS: [Tool; 2] = [Tool::Exeunt, Tool::Pueue];
const GROUP: &str = "jobs";

const HANDOVERS: usize = 30;
const ROUNDS: usize = 3;
const SHORT_JOBS: usize = 200;
const QUEUED: usize = 1000;
const IDLE: Duration = Duration::from_secs(5);
/// With the spawns that are timed, the larger stays under a workspace's limit of 10,000.
const TASKS: [usize; 2] = [100, 9900];
const SPAWN_REPEATS: usize = 41;

/// As short as `true` is in the shell that pueue gives each job.
const CALL: &str = "echo >call";

fn main() -> Result<()> {
    handovers()?;
    short_jobs()?;
    at_rest()?;
    spawns()
}

fn handovers() -> Result<()> {
    println!("\nms from one job's end to the next one's start, {HANDOVERS} times, one at a time");
    println!("{:9} {:>7} {:>7}", "", "median", "90%");
    let mut medians = Vec::new();
    for tool in TOOLS {
        let gaps = gaps(tool)?;
        println!("{tool:9} {:7.1} {:7.1}", gaps.median(), gaps.quantile(0.9));
        medians.push(gaps.median());
    }
    AtMost(50.0).judge("ms to fill a freed slot", medians[0]);
    println!("  that / pueue's: {:.3}", medians[0] / medians[1]);
    Ok(())
}

fn gaps(tool: Tool) -> Result<Samples> {
    let mut queue = Queue::new(tool, 1)?;
    queue.pause()?;
    for n in 0..=HANDOVERS {
        // Their lengths differ, or each would end at the same point between two of a tool's polls.
        let (stamp, ms) = ("date +%s%N >>stamps", 50 + n * 300 / HANDOVERS);
        queue.add(&format!("{stamp}; sleep 0.{ms:03}; {stamp}; {CALL}"))?;
    }
    family::wait_until_idle()?;
    queue.resume()?;
    queue.wait_for_calls(HANDOVERS + 1)?;

    let stamps = fs::read_to_string(queue.turn.path().join("stamps"))?;
    let stamps = stamps.lines().map(str::parse).collect::<Result<Vec<i64>, _>>()?;
    ensure!(stamps.len() == 2 * (HANDOVERS + 1), "{tool} did not run each job once");
    let mut gaps = Samples::default();
    for end_and_start in stamps[1..].chunks_exact(2) {
        gaps.push((end_and_start[1] - end_and_start[0]) as f64 / 1e6);
    }
    Ok(gaps)
}

fn short_jobs() -> Result<()> {
    let mut entries = TOOLS.map(|tool| (tool, Samples::default()));
    for _ in 0..ROUNDS {
        for (tool, times) in &mut entries {
            let mut queue = Queue::new(*tool, 4)?;
            let began = Instant::now();
            (0..SHORT_JOBS).try_for_each(|_| queue.add(CALL))?;
            queue.wait_for_calls(SHORT_JOBS)?;
            times.push(began.elapsed().as_secs_f64());
        }
    }

    println!("\nseconds for {SHORT_JOBS} short jobs, four at a time, medians of {ROUNDS} rounds");
    for (tool, times) in &entries {
        println!("{tool:9} {:7.2}", times.median());
    }
    let [ours, pueue] = entries.map(|(_, times)| times.median());
    AtLeast(5.0).judge("pueue's / ours", pueue / ours);
    Ok(())
}

/// Counts every descendant, since the one waiter of a queue that is awake is a keeper's child.
fn at_rest() -> Result<()> {
    let megabytes = |sizes: Vec<f64>| sizes.iter().sum::<f64>() / 1e6 / QUEUED as f64;
    println!("\n{QUEUED} tasks in a paused group, over {IDLE:?}");
    println!("{:12} {:>9} {:>19}", "", "ms of CPU", "MB of PSS for each");
    let mut costs = Vec::new();
    for tool in TOOLS {
        let queue = Queue::new(tool, 1)?;
        queue.pause()?;
        (0..QUEUED).try_for_each(|_| queue.add("true"))?;
        family::wait_until_idle()?;
        let before = family::cpu_seconds_of_all()?;
        thread::sleep(IDLE);
        let cpu = (family::cpu_seconds_of_all()? - before) * 1e3;
        let memory = megabytes(family::memory_of_all()?);
        println!("{tool:12} {cpu:9.0} {memory:19.3}");
        costs.push((cpu, memory));
    }

    // There are as many of these, since processes divide the pages that they share.
    let turn = Turn::new(Tool::Exeunt)?;
    (0..QUEUED).try_for_each(|n| turn.start(&format!("w{n}"), "cue", None))?;
    family::wait_until_idle()?;
    let keeper = megabytes(family::memory()?);
    println!("{:12} {:9} {keeper:19.3}", "idle keeper", "");

    let (cpu, memory) = costs[0];
    // The kernel counts in ticks of 10 ms, so this allows for one.
    AtMost(10.0).judge("ms of CPU", cpu);
    AtMost(1.0).judge("memory / an idle keeper's", memory / keeper);
    println!("  memory / pueue's: {:.3}", memory / costs[1].1);
    Ok(())
}

/// Two state directories take turns. The tasks that fill them are unfinished, and have no process.
fn spawns() -> Result<()> {
    let turn = Turn::new(Tool::Exeunt)?;
    let time = |count: usize, args: &[&str]| {
        let mut command = turn.command(args)?;
        command.env("EXEUNT_HOME", turn.path().join(count.to_string())).stdout(Stdio::null());
        let began = Instant::now();
        let ran = command.output()?;
        ensure!(ran.status.success(), "{args:?}: {}", String::from_utf8_lossy(&ran.stderr));
        Ok(began.elapsed().as_secs_f64() * 1e3)
    };
    let plain: &[&str] = &["task", "spawn", "--", "true"];
    let queued: &[&str] = &["task", "spawn", "--group", GROUP, "--", "true"];
    for count in TASKS {
        time(count, &["group", "set", GROUP, "--parallel", "1"])?;
        time(count, &["group", "pause", GROUP])?;
        (0..count).try_for_each(|_| time(count, plain).map(drop))?;
    }

    println!("\nfrom {} to {} tasks in the workspace", TASKS[0], TASKS[1]);
    for (what, args) in [("`task spawn`", plain), ("`task spawn --group`", queued)] {
        let mut times = TASKS.map(|_| Samples::default());
        for _ in 0..SPAWN_REPEATS {
            for (count, times) in TASKS.into_iter().zip(&mut times) {
                family::wait_until_idle()?;
                times.push(time(count, args)?);
            }
        }
        let [few, many] = times.map(|times| times.median());
        AtMost(1.25).judge(&format!("ms for {what}, {few:.2} to {many:.2}"), many / few);
    }
    Ok(())
}

/// One group of exeunt's or pueue's, in a turn of its own.
struct Queue {
    tool: Tool,
    turn: Turn,
}

impl Queue {
    fn new(tool: Tool, parallel: usize) -> Result<Self> {
        let (turn, parallel) = (Turn::new(tool)?, parallel.to_string());
        let verb = if tool == Tool::Pueue { "add" } else { "set" };
        turn.run(&["group", verb, GROUP, "--parallel", &parallel])?;
        Ok(Self { tool, turn })
    }

    fn add(&self, script: &str) -> Result<()> {
        self.run(
            &["task", "spawn", "--group", GROUP, "--", "sh", "-c", script],
            &["add", "--group", GROUP, "--", script],
        )
    }

    fn pause(&self) -> Result<()> {
        self.run(&["group", "pause", GROUP], &["pause", "--group", GROUP])
    }

    fn resume(&self) -> Result<()> {
        self.run(&["group", "resume", GROUP], &["start", "--group", GROUP])
    }

    fn wait_for_calls(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.turn.wait_for_call())
    }

    fn run(&self, ours: &[&str], pueue: &[&str]) -> Result<()> {
        self.turn.run(if self.tool == Tool::Pueue { pueue } else { ours }).map(drop)
    }
}

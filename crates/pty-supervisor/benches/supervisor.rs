//! Spawning and reading against portable-pty in the same run, and the time that large stops take.

use std::io::Read;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use exeunt_detached::{Owner, Runner};
use exeunt_pty_supervisor::supervisor::{News, Restart};
use exeunt_pty_supervisor::{Event, Mode, Size, Spec, StopOptions, Supervisor, portable};
use portable_pty::{CommandBuilder, PtySize, PtySystem, native_pty_system};

const BUFFER: usize = 16 * 1024;
const FLOOD: usize = 16 << 20;
const CROWD: usize = 1000;
const GRACE: Duration = Duration::from_millis(500);
const ALLOWED_PAST_GRACE: Duration = Duration::from_secs(1);

/// Which of our interfaces is measured.
#[derive(Debug, Clone, Copy)]
enum Api {
    Async,
    Sync,
    Portable,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let owner = Owner::new("benchmark");
    let runner = owner.runner();
    let mut all_met = true;
    let mut show = |met: bool, line: String| {
        println!("{} {line}", if met { "ok    " } else { "MISSED" });
        all_met &= met;
    };

    for api in [Api::Async, Api::Sync, Api::Portable] {
        let (ours, theirs, ratio) = race(api, &runner, &["true"], 0, 1001).await?;
        let figures = format!("{ours:.2?} against portable-pty's {theirs:.2?}");
        let line = format!("spawn to exit, {api:?}: {figures}; {ratio:.2} of its time (at most 1)");
        show(ratio <= 1.0, line);
    }

    let flood = ["head", "-c", &FLOOD.to_string(), "/dev/zero"];
    let (ours, theirs, ratio) = race(Api::Async, &runner, &flood, FLOOD, 31).await?;
    let [ours, theirs] = [ours, theirs].map(|time| FLOOD as f64 / 1e6 / time.as_secs_f64());
    let (figures, rate) = (format!("{ours:.0} MB/s against a bare PTY's {theirs:.0}"), 1.0 / ratio);
    show(rate >= 0.9, format!("drain: {figures}; {rate:.2} of its rate (at least 0.9)"));

    for (what, took) in [
        ("processes in one tree", stop_a_tree(&runner, false).await?),
        ("processes in one adopted tree", stop_a_tree(&runner, true).await?),
        ("children of a supervisor", shut_down(&runner).await?),
    ] {
        let late = took.saturating_sub(GRACE);
        let line = format!("stop {CROWD} {what}: {late:.0?} past the grace");
        show(late <= ALLOWED_PAST_GRACE, format!("{line} (at most {ALLOWED_PAST_GRACE:?})"));
    }
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs a command both ways in turn. Returns the median of our time, of theirs, and of the ratio.
async fn race(
    api: Api,
    runner: &Runner,
    argv: &[&str],
    bytes: usize,
    rounds: usize,
) -> Result<(Duration, Duration, f64)> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        let began = Instant::now();
        let read = match api {
            Api::Async => run_async(runner, argv).await?,
            Api::Sync => run_sync(argv)?,
            Api::Portable => run_portable(&*portable::native_pty_system(), argv)?,
        };
        ensure!(read == bytes);
        let ours = began.elapsed();
        ensure!(run_portable(&*native_pty_system(), argv)? == bytes);
        times.push((ours.as_secs_f64(), (began.elapsed() - ours).as_secs_f64()));
    }
    let median = |of: fn(&(f64, f64)) -> f64| {
        let mut values: Vec<_> = times.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    let [ours, theirs] =
        [median(|pair| pair.0), median(|pair| pair.1)].map(Duration::from_secs_f64);
    Ok((ours, theirs, median(|(ours, theirs)| ours / theirs)))
}

fn spec_of(argv: &[&str]) -> Spec {
    Spec::new(argv[0]).args(&argv[1..]).pty(Size::default(), Mode::Canonical)
}

fn run_sync(argv: &[&str]) -> Result<usize> {
    let (mut process, mut buffer, mut total) = (spec_of(argv).spawn_sync()?, [0; BUFFER], 0);
    loop {
        match process.try_next(&mut buffer)? {
            Some(Event::Output { len, .. }) => total += len,
            Some(Event::Exited(exit)) => break ensure!(exit.status.success()),
            None => process.wait_until_ready(Duration::MAX)?,
        }
    }
    Ok(total)
}

async fn run_async(runner: &Runner, argv: &[&str]) -> Result<usize> {
    let (mut process, mut buffer, mut total) = (spec_of(argv).spawn(runner)?, [0; BUFFER], 0);
    while let Some(Event::Output { len, .. }) = process.next(&mut buffer).await? {
        total += len;
    }
    ensure!(process.reap().await?.success());
    Ok(total)
}

/// Its reader is a plain blocking `read` of the master.
fn run_portable(system: &dyn PtySystem, argv: &[&str]) -> Result<usize> {
    let pair = system.openpty(PtySize::default())?;
    let command = CommandBuilder::from_argv(argv.iter().map(Into::into).collect());
    let mut child = pair.slave.spawn_command(command)?;
    drop(pair.slave);
    let (mut reader, mut buffer, mut total) = (pair.master.try_clone_reader()?, [0; BUFFER], 0);
    while let len @ 1.. = reader.read(&mut buffer)? {
        total += len;
    }
    ensure!(child.wait()?.success());
    Ok(total)
}

/// Each process has a group of its own and has to be killed.
async fn stop_a_tree(runner: &Runner, adopted: bool) -> Result<Duration> {
    let script = format!(
        "set -m; trap '' TERM HUP; for _ in {{1..{CROWD}}}; do sleep 600 & done; echo; wait"
    );
    let spec = Spec::new("bash").args(["-c", &script]).pty(Size::default(), Mode::Canonical);
    let mut process = if adopted { spec.adopt_orphans() } else { spec }.spawn(runner)?;
    process.next(&mut [0; 64]).await?;
    ensure!(process.survivors(|_| false)?.len() == CROWD);

    let began = Instant::now();
    let report = process.control().stop(StopOptions::new().grace(GRACE))?.wait().await;
    let took = began.elapsed();
    ensure!(report.is_complete() && report.escalated, "{report}");
    process.reap().await?;
    Ok(took)
}

async fn shut_down(runner: &Runner) -> Result<Duration> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(4 * CROWD as u64), ..limit })?;

    let (supervisor, mut notices) = Supervisor::new(runner.clone());
    let spec = Spec::new("sh").args(["-c", "trap '' TERM; echo; exec sleep 600"]);
    for _ in 0..CROWD {
        supervisor.start(spec.clone(), Restart::NEVER)?;
        while !matches!(notices.next().await.context("no notice")?.news, News::Output { .. }) {}
    }
    drop(notices);
    let began = Instant::now();
    supervisor.shutdown(StopOptions::new().grace(GRACE)).await?;
    Ok(began.elapsed())
}
